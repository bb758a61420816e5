package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const (
	toCore   = "\n  main: {from: {kafka: main, topics: [@in]}, to: {core: 'live.{key}'}}"
	fromCore = "\n  main: {from: {core: 'in.>'}, to: {kafka: main, topic: @out}}"
)

// listener keeps what a subscription gets.
type listener struct {
	mu  sync.Mutex
	got []*nats.Msg
}

func (s *site) listen(subject string) *listener {
	l := &listener{}
	must(s.nats.Conn.Subscribe(subject, func(m *nats.Msg) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.got = append(l.got, m)
	}))(s.t)
	s.check(s.nats.Conn.Flush())
	return l
}

func (l *listener) messages() []*nats.Msg {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.got)
}

func (s *site) heard(l *listener) rig.Tally {
	audit := s.ledger.Audit()
	for _, m := range l.messages() {
		audit.Observe(m.Data)
	}
	return audit.Tally
}

func (s *site) shout(feed *rig.Feed, count int) {
	for range count {
		s.check(s.nats.Conn.PublishMsg(feed.Message()))
	}
	s.check(s.nats.Conn.Flush())
}

func (s *site) coreFeed() *rig.Feed {
	s.topic("out", 3, 0)
	return &rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 20}
}

func (s *site) awaitExactTopic() {
	s.t.Helper()
	s.until(func() error {
		tally, err := s.ledger.AuditTopic(s.ctx, kafka, s.prefix+"out")
		return errors.Join(err, want(tally.String(), tally.Clean(), true))
	})
}

func TestRecordsForCoreWaitOutAnOutageAndNeverComeTwice(t *testing.T) {
	s := newSite(t)
	feed, live := s.topic("in", 3, 20), s.listen("live.>")
	s.natsLink.Cut()
	s.send(feed, 1000)
	k := s.start(toCore)
	k.awaitState("main", bridge.Held, "NATS (")
	s.check(s.natsLink.Open())
	s.until(func() error { return want("clean", s.heard(live).Clean(), true) })
	s.check(contains(live.messages()[0].Header.Get("Kafka-Source"), "main/"+feed.Topic))

	// With its commits stuck, an instance publishes nothing that the next would publish again.
	commits, stuck := drop(isRequest("OffsetCommit"))
	s.kafkaLink.Filter(commits)
	s.send(feed, 1000)
	s.await(stuck)
	k.Kill()
	s.kafkaLink.Filter(nil)
	k = s.start(toCore)
	s.until(func() error { return want("clean", s.heard(live).Clean(), true) })

	// What NATS never confirms is counted, and not sent again.
	s.natsLink.Filter(func(f rig.Frame) bool {
		if strings.HasPrefix(f.Subject, "live.") {
			s.natsLink.Cut()
		}
		return true
	})
	s.send(feed, 1)
	k.awaitMetric(1, "kanat_messages_settled_total", `outcome="dropped"`)
	s.natsLink.Filter(nil)
	s.check(s.natsLink.Open())
	s.send(feed, 100)
	s.until(func() error { return want("tally", s.heard(live), rig.Tally{Sent: 2101, Stored: 2100, Lost: 1}) })
}

func TestThreeInstancesCarryEachCoreMessageOnceAndAnswerNone(t *testing.T) {
	s := newSite(t)
	feed, answers := s.coreFeed(), s.listen("answers")
	instances := []*instance{s.start(fromCore), s.start(fromCore), s.start(fromCore)}
	for _, k := range instances {
		k.awaitState("main", bridge.Running)
	}
	stop := s.keepUp(func() error {
		m := feed.Message()
		m.Reply = "answers"
		return s.nats.Conn.PublishMsg(m)
	})
	s.shout(&rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 20}, 3000)
	instances[0].stop()
	stop()
	s.until(func() error {
		tally, err := s.ledger.AuditTopic(s.ctx, kafka, s.prefix+"out")
		return errors.Join(err, want(tally.String(), tally.Lost+tally.Doubled+tally.Altered, 0))
	})
	s.check(want("answers", len(answers.messages()), 0))
}

func TestCoreSourceComesBackAfterAReconnect(t *testing.T) {
	s := newSite(t)
	feed, k := s.coreFeed(), s.start(fromCore)
	k.awaitState("main", bridge.Running)
	s.shout(feed, 500)
	s.awaitExactTopic()
	s.natsLink.Cut()
	k.awaitState("main", bridge.Held, "NATS (")
	s.check(s.natsLink.Open())
	k.awaitState("main", bridge.Running)
	s.shout(feed, 500)
	s.awaitExactTopic()
}

func TestEveryCoreDropIsCountedWhileKafkaPauses(t *testing.T) {
	s := newSite(t)
	feed, k := s.coreFeed(), s.start(strings.Replace(fromCore, "'in.>'", "'in.>', buffer: 1MiB", 1))
	k.awaitState("main", bridge.Running)
	resume := make(chan struct{})
	s.kafkaLink.Filter(func(f rig.Frame) bool {
		if f.Op == "Produce" {
			select {
			case <-resume:
			case <-s.ctx.Done():
			}
		}
		return true
	})
	const sent, mostBuffered = 30_000, 1 << 10
	s.shout(feed, sent)
	k.awaitMetrics(func(m rig.Metrics) error {
		return want("all but a buffer's worth is dropped", m.Sum("kanat_messages_settled_total", `outcome="dropped"`) >= sent-mostBuffered, true)
	})
	close(resume)
	k.awaitMetric(sent, "kanat_messages_settled_total")
	k.awaitMetric(sent, "kanat_messages_received_total")
	tally := must(s.ledger.AuditTopic(s.ctx, kafka, s.prefix+"out"))(t)
	k.awaitMetric(tally.Lost, "kanat_messages_settled_total", `outcome="dropped"`)
	s.check(errors.Join(want(tally.String(), tally.Stored > 0 && tally.Doubled+tally.OutOfOrder == 0, true), contains(k.Output(), "from.buffer is full")))
}

func TestBadCoreMessagesAreDeadLettersThatReplay(t *testing.T) {
	s := newSite(t)
	const routes = `
  up: {from: {core: 'in.>'}, to: {kafka: main, topic: @out, key: '{header.k}'}}
  down: {from: {kafka: main, topics: [@in]}, to: {core: 'live.{header.k}'}}`
	feed, live := s.topic("in", 1, 1), s.listen("live.>")
	s.topic("out", 1, 0, "max.message.bytes", "2000")
	s.start(routes).awaitState("up", bridge.Running)
	s.send(feed, 1)
	for _, m := range []*nats.Msg{{}, {Header: nats.Header{"k": {"a"}}, Data: make([]byte, 1990)}, {Header: nats.Header{"k": {"b"}}}} {
		m.Subject = "in.x"
		s.check(s.nats.Conn.PublishMsg(m))
	}
	s.check(want("key", string(s.records(s.prefix+"out", 1)[0].Key), "b"))
	s.until(func() error { return want("dead letters", s.stored("KANAT_DEAD"), 3) })
	s.operate(strings.ReplaceAll(routes, "{header.k}", `{header.k|"none"}`), "dead replay --reason header.k", 0, "2 delivered")
	s.records(s.prefix+"out", 2)
	s.until(func() error { return want("clean", s.heard(live).Clean(), true) })
}

func TestCoreRoutesNeedNoJetStream(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Config: "accounts {A {jetstream: enabled, users: [{user: rig, password: rig}]}, B {users: [{user: plain, password: plain}]}}",
		Client: []nats.Option{nats.UserInfo("rig", "rig")}})
	s.nats.Conn.Close()
	s.nats.Conn, s.natsSettings = must(nats.Connect(s.nats.URLs()[0], nats.UserInfo("plain", "plain")))(t), ", user: plain, password: plain"
	const routes = `
  up: {from: {core: 'in.>'}, decode: json, to: {kafka: main, topic: @out}}
  down: {from: {kafka: main, topics: [@out]}, to: {core: 'live.{key}'}}`
	feed, live := s.coreFeed(), s.listen("live.>")
	s.operate(routes, "check --connect", 0, "NATS has no JetStream")
	k := s.start(routes)
	k.awaitState("up", bridge.Running)
	s.check(s.nats.Conn.Publish("in.x", []byte("{")))
	s.shout(feed, 200)
	s.until(func() error { return want("clean", s.heard(live).Clean(), true) })
	k.awaitMetric(1, "kanat_messages_settled_total", `outcome="dropped"`)
	k.awaitLog("decode: not JSON")
}

func TestCoreRoutesBothWaysNeverLoop(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string][2]string{
		"core":        {"core: 'both.{key}'", "core: 'both.*'"},
		"from stream": {"core: 'both.{key}'", "stream: BOTH, subject: 'both.*'"},
		"to stream":   {"stream: BOTH, subject: 'both.{key}'", "core: 'both.*'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.topic("both", 1, 0)
			routes := fmt.Sprintf("\n  down: {from: {kafka: main, topics: [@both]}, to: {%s}}\n  up: {from: {%s}, to: {kafka: main, topic: @both, key: '{subject.2}'}}", ends[0], ends[1])
			k := s.start(routes)
			k.awaitState("up", bridge.Running)
			s.produce(&kgo.Record{Topic: s.prefix + "both", Key: []byte("a"), Value: []byte("from kafka")})
			k.awaitMetric(1, "kanat_messages_settled_total", `route="up"`, `outcome="looped"`)
			if s.records(s.prefix+"both", 1); name != "core" {
				s.operate(routes, "check --connect", 0, "stream BOTH captures some of both.")
				return
			}
			s.check(s.nats.Conn.Publish("both.b", []byte("from nats")))
			k.awaitMetric(1, "kanat_messages_settled_total", `route="down"`, `outcome="looped"`)
			s.records(s.prefix+"both", 2)
		})
	}
}
