package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const asking = `
  main:
    from: {kafka: main, topics: [@in]}
    to: {request: "ask.{key}", timeout: 20s}
    reply: {kafka: main, topic: @out}`

// serve answers each request in a goroutine of its own, unless answer returns nil.
func (s *site) serve(subject string, answer func(*nats.Msg) *nats.Msg) {
	must(s.nats.Conn.Subscribe(subject, func(m *nats.Msg) {
		go func() {
			if reply := answer(m); reply != nil {
				_ = m.RespondMsg(reply) // a lost reply shows as a timeout
			}
		}()
	}))(s.t)
	s.check(s.nats.Conn.Flush())
}

func echo(m *nats.Msg) *nats.Msg { return &nats.Msg{Data: m.Data} }

func headerOf(record *kgo.Record, name string) string {
	var values []string
	for _, header := range record.Headers {
		if header.Key == name {
			values = append(values, string(header.Value))
		}
	}
	return strings.Join(values, ",")
}

func TestEachRequestYieldsOneRecordWithItsOutcome(t *testing.T) {
	s := newSite(t)
	feed, late := s.topic("in", 1, 0), make(chan *nats.Msg, 1)
	s.topic("out", 1, 0, "max.message.bytes", "5000")
	s.serve("ask.ok", func(m *nats.Msg) *nats.Msg {
		m.Header.Set("Kanat-Outcome", "forged")
		return &nats.Msg{Header: m.Header, Data: append([]byte("re: "), m.Data...)}
	})
	s.serve("ask.no", func(*nats.Msg) *nats.Msg {
		return &nats.Msg{Header: nats.Header{"Nats-Service-Error": {"out of stock"}, "Nats-Service-Error-Code": {"409"}}}
	})
	s.serve("ask.late", func(m *nats.Msg) *nats.Msg { late <- m; return nil })
	s.serve("ask.huge", func(*nats.Msg) *nats.Msg { return &nats.Msg{Data: make([]byte, 4990)} })
	ask := func(kind string) {
		record := &kgo.Record{Topic: feed.Topic, Key: []byte("key " + kind), Value: []byte(kind), Headers: []kgo.RecordHeader{{Key: "cid", Value: []byte("id " + kind)}}}
		if kind != "bad" {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "kind", Value: []byte(kind)})
		}
		s.produce(record)
	}
	for _, kind := range []string{"ok", "no", "absent", "late", "skipped", "huge", "bad"} {
		ask(kind)
	}
	route := strings.NewReplacer("{key}", "{header.kind}", "20s", "3s", "@out", "@out, correlation_header: cid").Replace(asking) + "\n    filter: 'header.kind != \"skipped\"'"
	k := s.start(route)
	s.records(s.prefix+"out", 6)
	s.check((<-late).Respond([]byte("too late")))
	ask("ok")
	s.awaitCommitted("main", feed)
	var got []string
	for _, r := range s.records(s.prefix+"out", 7) {
		got = append(got, fmt.Sprintf("%s|%s|%s|%s|%s", r.Key, headerOf(r, "cid"), headerOf(r, "Kanat-Outcome"), headerOf(r, "Nats-Service-Error-Code"), r.Value))
	}
	s.check(want("replies", strings.Join(got, "\n"), `key ok|id ok|ok||re: ok
key no|id no|refused|409|
key absent|id absent|no_responder||
key late|id late|timeout||
key huge|id huge|refused|502|
key bad|id bad|refused|400|
key ok|id ok|ok||re: ok`))
	k.awaitMetric(3, "kanat_requests_total", `outcome="refused"`)
	k.awaitMetric(8, "kanat_messages_received_total")
	k.awaitMetric(8, "kanat_messages_settled_total")
	s.operate(strings.Replace(route, "{header.kind}", `{header.kind|\"ok\"}`, 1), "dead replay --all", 0, "1 delivered")
	s.check(want("the replay's reply", string(s.records(s.prefix+"out", 8)[7].Value), "re: bad"))
}

func TestRequestsRunSideBySideAcrossKeysAndInOrderWithinOne(t *testing.T) {
	s := newSite(t)
	feed, release := s.topic("in", 2, 10), make(chan struct{})
	s.topic("out", 2, 0)
	var mu sync.Mutex
	var asked [][]byte
	busy := map[string]bool{}
	s.serve("ask.*", func(m *nats.Msg) *nats.Msg {
		mu.Lock()
		if asked = append(asked, m.Data); busy[m.Subject] {
			t.Errorf("two requests at once on %s", m.Subject)
		}
		busy[m.Subject] = true
		mu.Unlock()
		if m.Subject == "ask.key-0" {
			<-release
		}
		mu.Lock()
		defer mu.Unlock()
		delete(busy, m.Subject)
		return echo(m)
	})
	awaitAsked := func(count int) {
		s.until(func() error { mu.Lock(); defer mu.Unlock(); return want("requests", len(asked), count) })
	}
	k := s.start(strings.Replace(asking, "20s", "2m", 1))
	s.send(feed, 10)
	awaitAsked(10)
	// While one key waits, all others go on, and the other partition gets its replies.
	s.send(feed, 190)
	awaitAsked(181)
	s.records(s.prefix+"out", 100)
	close(release)
	s.awaitExactTopic()

	// A clean stop under load asks nothing twice.
	stop := s.trickle(feed)
	s.until(func() error { return want("moving", s.committed("main", feed) > 400, true) })
	k.stop()
	stop()
	s.start(asking)
	s.awaitExactTopic()
	audit := s.ledger.Audit()
	awaitAsked(s.ledger.Sent())
	for _, payload := range asked {
		audit.Observe(payload)
	}
	s.check(want(audit.String(), audit.Clean(), true))
}

func TestAReplyAndItsOffsetCommitTogether(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault func(rig.Frame) bool
		kill  bool
	}{
		"killed before the offsets": {isRequest("TxnOffsetCommit"), true},
		"killed before the commit":  {isRequest("EndTxn"), true},
		"killed after the commit":   {isResponse("EndTxn"), true},
		"the commit is lost":        {isRequest("EndTxn"), false},
		"its reply is lost":         {isResponse("EndTxn"), false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			feed := s.topic("in", 2, 10)
			s.topic("out", 2, 0)
			s.serve("ask.*", echo)
			k := s.start(asking)
			s.send(feed, 100)
			s.awaitExactTopic()
			filter, fired := drop(c.fault)
			s.kafkaLink.Filter(filter)
			s.send(feed, 300)
			if s.await(fired); c.kill {
				k.Kill()
				k = s.start(asking)
			} else {
				k.awaitState("main", bridge.Held, "write to kafka")
			}
			s.kafkaLink.Filter(nil)
			s.send(feed, 100)
			s.awaitCommitted("main", feed)
			k.awaitMetric(0, "kanat_consumer_lag_messages")
			s.awaitExactTopic()
		})
	}
}

func TestRequestsWaitWhileNATSIsDownAndRepliesReachAnotherCluster(t *testing.T) {
	s := newSite(t)
	feed, k := s.topic("in", 2, 10), s.start(strings.Replace(asking, "reply: {kafka: main", "reply: {kafka: direct", 1))
	s.topic("out", 2, 0)
	s.serve("ask.*", echo)
	k.awaitState("main", bridge.Running)
	s.natsLink.Cut()
	k.awaitMetric(0, "kanat_connection_up", `system="nats"`)
	s.send(feed, 200)
	k.awaitState("main", bridge.Held, "NATS (")
	s.check(s.natsLink.Open())
	s.awaitCommitted("main", feed)
	s.awaitExactTopic()

	s.stream(func(c *jetstream.StreamConfig) { c.Subjects = []string{"ask.>"} })
	s.operate(asking, "check --connect", 1, "would pass for a reply")
}
