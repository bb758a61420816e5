package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const answering = `
  main:
    from: {request: stock.*, timeout: 20s}
    to: {kafka: main, topic: @requests}
    reply: {kafka: main, topic: @replies}`

// serveKafka answers each record of the topic "requests" with any number in "replies".
func (s *site) serveKafka(answer func(request *kgo.Record) []*kgo.Record) {
	s.topic("requests", 2, 0)
	s.topic("replies", 2, 0)
	client := must(kafka.Follow(s.prefix + "requests"))(s.t)
	var serving sync.WaitGroup
	s.t.Cleanup(func() { serving.Wait(); client.Close() })
	serving.Go(func() {
		for s.ctx.Err() == nil {
			client.PollFetches(s.ctx).EachRecord(func(request *kgo.Record) {
				for _, reply := range answer(request) {
					reply.Topic, reply.Partition = s.prefix+"replies", request.Partition
					client.Produce(s.ctx, reply, func(_ *kgo.Record, err error) {
						if err != nil { // the partition is new, and the asker will try again
							client.ForceMetadataRefresh()
						}
					})
				}
			})
		}
	})
}

func echoRecord(request *kgo.Record) *kgo.Record {
	return &kgo.Record{Value: request.Value, Headers: slices.Clone(request.Headers)}
}

// request asks with an inbox of its own, which goes on listening.
func (s *site) request(inbox, payload string) {
	s.check(s.nats.Conn.PublishRequest("stock.a", inbox, []byte(payload)))
}

func (s *site) awaitAnswers(l *listener, count int) map[string]*nats.Msg {
	s.t.Helper()
	s.until(func() error { return want("answers", len(l.messages()), count) })
	answers := map[string]*nats.Msg{}
	for _, m := range l.messages() {
		answers[m.Subject] = m
	}
	s.check(want("inboxes answered", len(answers), count))
	return answers
}

func TestThreeInstancesGiveOneAnswer(t *testing.T) {
	s := newSite(t)
	s.serveKafka(func(r *kgo.Record) []*kgo.Record { return []*kgo.Record{echoRecord(r), echoRecord(r)} })
	instances, inboxes := []*instance{s.start(answering), s.start(answering), s.start(answering)}, s.listen("inbox.*")
	for _, k := range instances {
		k.awaitState("main", bridge.Running)
	}
	for i := range 600 {
		if s.request(fmt.Sprint("inbox.", i), fmt.Sprint("inbox.", i)); i == 300 {
			instances[0].Signal(syscall.SIGTERM)
		}
	}
	s.records(s.prefix+"replies", 1200)
	s.until(func() error { return want("the first is running", instances[0].Running(), false) })
	for _, k := range instances {
		k.stop()
	}
	for inbox, answer := range s.awaitAnswers(inboxes, 600) {
		s.check(want("answer", string(answer.Data), inbox))
	}
	s.records(s.prefix+"requests", 600)
}

func TestAskersLearnOfTimeoutOverloadAndRefusal(t *testing.T) {
	s := newSite(t)
	unanswered := make(chan *kgo.Record, 2)
	s.serveKafka(func(r *kgo.Record) []*kgo.Record {
		reply := echoRecord(r)
		switch string(r.Value) {
		case `"silent"`:
			unanswered <- reply
			return nil
		case `"no"`:
			reply.Headers = append(reply.Headers, kgo.RecordHeader{Key: "Nats-Service-Error", Value: []byte("no\r\nNats-Rollup: all")},
				kgo.RecordHeader{Key: "Nats-Service-Error-Code", Value: []byte("409")}, kgo.RecordHeader{Key: "Nats-Rollup", Value: []byte("all")})
		}
		// Neither a subject for an id nor an unknown id gets anything published.
		return []*kgo.Record{{Headers: []kgo.RecordHeader{{Key: "cid", Value: []byte("inbox.forged")}}}, {}, reply}
	})
	route := strings.NewReplacer("20s", "4s, max_pending: 2", "@replies", "@replies, correlation_header: cid").Replace(answering) + "\n    decode: json"
	k, inboxes := s.start(route), s.listen("inbox.*")
	k.awaitState("main", bridge.Running)
	s.request("inbox.no", `"no"`)
	s.request("inbox.bad", "{")
	s.awaitAnswers(inboxes, 2)
	s.request("inbox.first", `"silent"`)
	s.request("inbox.second", `"silent"`)
	s.request("inbox.third", `"hello"`)
	s.awaitAnswers(inboxes, 5)
	late := <-unanswered
	late.Topic = s.prefix + "replies"
	s.produce(late)
	s.request("$JS.API.STREAM.PURGE.KANAT_DEAD", `"hello"`)
	s.check(s.nats.Conn.Publish("stock.a", []byte(`"hello"`)))
	s.check(s.nats.Conn.PublishMsg(&nats.Msg{Subject: "stock.a", Reply: "inbox.last", Header: nats.Header{"cid": {"mine"}}, Data: []byte(`"hello"`)}))
	answers := s.awaitAnswers(inboxes, 6)
	for inbox, code := range map[string]string{"no": "409", "bad": "400", "first": "504", "second": "504", "third": "429", "last": ""} {
		header := answers["inbox."+inbox].Header
		s.check(errors.Join(want(inbox, header.Get("Nats-Service-Error-Code"), code), want("an order to the server", header.Get("Nats-Rollup"), "")))
	}
	for _, request := range s.records(s.prefix+"requests", 4) {
		s.check(want("Kafka sees an inbox", strings.Contains(fmt.Sprintf("%s", request.Headers), "inbox"), false))
	}
	k.awaitMetric(2, "kanat_requests_total", `outcome="timeout"`)
	k.awaitMetric(1, "kanat_requests_total", `outcome="overloaded"`)
}

func TestAnswersGoOnAfterBothSidesReconnectAndTheTopicGrows(t *testing.T) {
	s := newSite(t)
	var partition atomic.Int32
	s.serveKafka(func(r *kgo.Record) []*kgo.Record {
		r.Partition = partition.Load()
		return []*kgo.Record{echoRecord(r)}
	})
	k := s.start(strings.Replace(answering, "20s", "3s", 1))
	answered := func() {
		s.until(func() error {
			answer, err := s.nats.Conn.Request("stock.a", []byte("hello"), 5*time.Second)
			if err != nil {
				return err
			}
			return want("answer", string(answer.Data), "hello")
		})
	}
	answered()
	for link, cause := range map[*rig.Proxy]string{s.natsLink: "NATS (", s.kafkaLink: "kafka cluster main"} {
		link.Cut()
		k.awaitState("main", bridge.Held, cause)
		s.check(link.Open())
		answered()
	}
	s.check(must(kafka.Admin.UpdatePartitions(s.ctx, 3, s.prefix+"replies"))(t).Error())
	partition.Store(2)
	answered()
}
