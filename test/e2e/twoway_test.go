package e2e

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestThereAndBackRestoresAnyRecord(t *testing.T) {
	s := newSite(t)
	in, copied := s.topic("in", 1, 0).Topic, s.topic("in_copy", 1, 0).Topic
	random := rand.New(rand.NewPCG(7, 8))
	pieces := strings.Split("a|b|B| |\t|\r\n|:|.|*|>|%41|=?null|null|Nats-Msg-Id|Nats-|Kafka-Key|Kafka-Source|Kanat-|Status|Я|\xff|\x00", "|")
	text := func() []byte {
		if random.IntN(6) == 0 {
			return nil
		}
		made := []byte{}
		for range random.IntN(4) {
			made = append(made, pieces[random.IntN(len(pieces))]...)
		}
		return made
	}
	records := make([]*kgo.Record, 3000)
	for i := range records {
		records[i] = &kgo.Record{Topic: in, Key: text(), Value: text(), Timestamp: time.UnixMilli(time.Now().UnixMilli() - random.Int64N(1e8))}
		for range random.IntN(5) {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: string(text()), Value: text()})
		}
	}
	s.produce(records...)
	s.start(plainRoute + `
  back: {from: {stream: OUT}, to: {kafka: direct, topic: "{topic}_copy"}}`)

	byKey := func(all []*kgo.Record, added int) map[string][]string {
		lanes := map[string][]string{}
		for _, r := range all {
			key, own := fmt.Sprintf("%#v", r.Key), append([]kgo.RecordHeader{}, r.Headers[:len(r.Headers)-added]...)
			lanes[key] = append(lanes[key], fmt.Sprintf("%#v %d %#v", r.Value, r.Timestamp.UnixMilli(), own))
		}
		return lanes
	}
	arrived := s.records(copied, len(records))
	for _, record := range arrived {
		s.check(want("the one added header", record.Headers[len(record.Headers)-1].Key, bridge.PathHeader))
	}
	got := byKey(arrived, 1)
	for key, sent := range byKey(records, 0) {
		if !reflect.DeepEqual(got[key], sent) {
			t.Fatalf("key %s:\n got %s\nwant %s", key, got[key], sent)
		}
	}
}

func TestTwoWayRoutesCarryEachMessageOnce(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string]struct{ subject, key string }{
		"one subject":       {"out.key-0", ""},
		"the default key":   {"out.{key}", ""},
		"a subject per key": {"out.{key}", `, key: "{subject.2}"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			records := s.topic("in", 1, 1)
			messages := &rig.Feed{Ledger: s.ledger, Topic: "out", Partitions: 1, Keys: 1}
			k := s.start(strings.Replace(plainRoute, "out.{key}", ends.subject, 1) + `
  back: {from: {stream: OUT}, to: {kafka: main, topic: @in` + ends.key + `}}`)
			k.awaitState("back", bridge.Running)
			s.send(records, 200)
			s.publish(messages, 300)
			k.awaitMetric(300, "kanat_messages_settled_total", `route="main"`, `outcome="looped"`)
			k.awaitMetric(200, "kanat_messages_settled_total", `route="back"`, `outcome="looped"`)
			s.awaitAcked("OUT", "back")
			s.expectExact(records)
			tally := must(s.ledger.AuditTopic(s.ctx, kafka, records.Topic))(t)
			s.check(want(tally.String(), tally.Clean(), true))

			// A service that answers with the headers of the request is no loop.
			request := s.records(records.Topic, 500)[499]
			other := s.topic("other", 1, 1)
			k.stop()
			s.start(strings.NewReplacer("out.{key}", ends.subject, "[@in]", "[@in, @other]").Replace(plainRoute))
			answer := other.Record()
			answer.Headers = request.Headers
			s.check(want("the copied header", request.Headers[0].Key, bridge.PathHeader))
			s.produce(answer)
			s.expectExact(other)
		})
	}
}

// Both clusters have a topic of one name, mirrored each way through the one stream.
func TestChainsBetweenClusters(t *testing.T) {
	s := newSite(t)
	far := must(rig.StartFakeKafka(s.ctx, rig.FreeAddress()))(t)
	defer far.Close()
	s.moreClusters = fmt.Sprintf("\n  far: {brokers: [%q], session_timeout: 4s}", far.Addr)
	here := s.topic("in", 1, 5)
	s.check(far.CreateTopic(s.ctx, here.Topic, 1))
	for range 300 {
		s.check(far.Client.ProduceSync(s.ctx, &kgo.Record{Topic: here.Topic, Value: s.ledger.Issue("there")}).FirstErr())
	}
	s.send(here, 200)
	k := s.start(`
  from_here: {from: {kafka: main, topics: [@in]}, to: {stream: OUT, subject: out.here}}
  to_there: {from: {stream: OUT, subject: out.here}, to: {kafka: far, topic: @in}}
  from_there: {from: {kafka: far, topics: [@in]}, to: {stream: OUT, subject: out.there}}
  to_here: {from: {stream: OUT, subject: out.there}, to: {kafka: main, topic: @in}}`)
	k.awaitMetric(500, "kanat_messages_settled_total", `outcome="looped"`)
	for _, cluster := range []*rig.Kafka{kafka, far} {
		tally := must(s.ledger.AuditTopic(s.ctx, cluster, here.Topic))(t)
		s.check(want(tally.String(), tally.Clean(), true))
	}
}
