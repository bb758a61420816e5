package e2e

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

// blockCommits lets the route commit its first floor and nothing after it.
func (s *site) blockCommits(k *instance, routes ...string) {
	for _, route := range routes {
		k.awaitState(route, bridge.Running)
	}
	block, _ := drop(isRequest("OffsetCommit"))
	s.kafkaLink.Filter(block)
}

func (s *site) killAndOutwaitWindow(k *instance) {
	k.Kill()
	s.awaitWindow()
	s.kafkaLink.Filter(nil)
	s.natsLink.Filter(nil)
}

func TestKilledBetweenStoringAndCommitting(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 3, 40)
		k := s.start(plainRoute)
		s.blockCommits(k, "main")
		s.send(feed, 2000)
		s.awaitStored(500)
		s.killAndOutwaitWindow(k)
		s.check(want("committed", s.committed("main", feed), 0))
		before := s.stored("OUT")

		s.send(feed, 500)
		k = s.start(plainRoute)
		s.expectExact(feed)
		k.awaitMetric(before, "kanat_messages_settled_total", `outcome="duplicate"`)
	})
}

// A request for each message would take minutes after a busy route's crash.
func TestALongTailIsReadThroughAConsumerIfTheStreamAllowsOne(t *testing.T) {
	t.Parallel()
	for name, allowed := range map[string]bool{"allowed": true, "refused": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.stream(func(c *jetstream.StreamConfig) {
				if c.Duplicates = shortWindow; !allowed {
					c.MaxConsumers = 1
				}
			})
			must(s.nats.JS.CreateConsumer(s.ctx, "OUT", jetstream.ConsumerConfig{Durable: "other"}))(t)
			feed, k := s.topic("in", 3, 40), s.start(plainRoute)
			s.blockCommits(k, "main")
			s.send(feed, 3000)
			s.awaitStored(3000)
			s.killAndOutwaitWindow(k)
			var requests atomic.Int32
			s.natsLink.Filter(func(f rig.Frame) bool {
				if strings.HasSuffix(f.Subject, "MSG.GET.OUT") {
					requests.Add(1)
				}
				return true
			})
			s.start(plainRoute).awaitMetric(3000, "kanat_messages_settled_total", `outcome="duplicate"`)
			s.check(want("few requests", requests.Load() < 100, allowed))
			s.check(s.nats.JS.DeleteConsumer(s.ctx, "OUT", "other"))
			s.expectExact(feed)
		})
	}
}

// One key's first message is lost while other keys go on, so the highest offset in the stream says
// nothing about it. The second crash comes while the inherited floor is still needed.
func TestKilledTwiceWithAHoleInThePartition(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.AllowBatchPublish, c.Duplicates = false, shortWindow })
	feed := s.topic("in", 1, 10)
	s.send(feed, 100)
	for range 2 {
		hole, holed := drop(func(f rig.Frame) bool { return isPublish(f) && f.Subject == "out.key-3" })
		s.natsLink.Filter(hole)
		k := s.start(plainRoute)
		s.await(holed)
		s.awaitStored(90)
		s.killAndOutwaitWindow(k)
	}
	s.start(plainRoute)
	s.expectExact(feed)
}

// The second owner commits part of what it found stored, and is killed before it reaches the rest.
func TestInheritedFloorOutlivesAPartialCommit(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	s.ledger = rig.NewLedger(100_000) // the first fetch takes only one such batch
	feed := s.topic("in", 1, 1)
	k := s.start(plainRoute)
	s.blockCommits(k, "main")
	for range 5 {
		s.send(feed, 1)
	}
	s.awaitStored(5)
	s.killAndOutwaitWindow(k)

	oneFetch, _ := drop(func(f rig.Frame) bool {
		return !f.ToServer && f.Op == "Fetch" && bytes.Contains(f.Bytes, []byte(`{"n":1,`)) && len(f.Bytes) > 100_000
	})
	s.kafkaLink.Filter(oneFetch)
	k = s.start(plainRoute)
	s.until(func() error { return want("committed", s.committed("main", feed), 1) })
	s.killAndOutwaitWindow(k)

	s.start(plainRoute)
	s.expectExact(feed)
}

func TestTwoRoutesIntoOneStreamKilled(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	const routes = `
  a: {from: {kafka: main, topics: [@in]}, to: {stream: OUT, subject: "out.{key}.a"}}
  b: {from: {kafka: main, topics: [@in]}, to: {stream: OUT, subject: "out.{key}.b"}}`
	feed := s.topic("in", 2, 10)
	k := s.start(routes)
	s.blockCommits(k, "a", "b")
	// Route b falls behind, so that a's positions would cover b's if the two were confused.
	var published atomic.Int64
	s.natsLink.Filter(func(f rig.Frame) bool {
		return !isPublish(f) || strings.HasSuffix(f.Subject, ".a") || published.Add(1) < 100
	})
	s.send(feed, 1000)
	s.awaitStored(1000)
	s.killAndOutwaitWindow(k)

	s.start(routes)
	s.awaitCommitted("a", feed)
	s.awaitCommitted("b", feed)
	audits := map[byte]*rig.Audit{'a': s.ledger.Audit(), 'b': s.ledger.Audit()}
	for _, m := range s.messages("OUT") {
		audits[m.Subject[len(m.Subject)-1]].Observe(m.Data)
	}
	for route, audit := range audits {
		if !audit.Clean() {
			t.Errorf("route %c: %s", route, audit.Tally)
		}
	}
}

func TestCleanStopCommitsAndReplaysNothing(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 3, 100)
	s.send(feed, 20_000)
	k := s.start(plainRoute)
	s.awaitStored(1)
	k.stop()
	carried := s.stored("OUT")
	s.check(want("committed at the stop", int(s.committed("main", feed)), carried))

	s.send(feed, 100)
	k = s.start(plainRoute)
	s.expectExact(feed)
	k.awaitMetric(s.ledger.Sent()-carried, "kanat_messages_received_total")
}

func TestKilledWithAWorkQueueOrATransform(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*jetstream.StreamConfig){
		"work queue": func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy },
		"transform": func(c *jetstream.StreamConfig) {
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: "out.k.*", Destination: "moved.{{wildcard(1)}}"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow; change(c) })
			route := strings.Replace(plainRoute, "out.{key}", "out.k.{key}", 1)
			feed := s.topic("in", 1, 5)
			k := s.start(route)
			s.blockCommits(k, "main")
			s.send(feed, 200)
			s.awaitStored(200)
			s.killAndOutwaitWindow(k)
			s.start(route)
			s.awaitCommitted("main", feed)
			s.check(want("stored", s.stored("OUT"), 200))
		})
	}
}
