package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestNATSDownAtStartAndMidStream(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 3, 20)
	s.send(feed, 500)
	s.natsLink.Cut()
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Held, "NATS", s.natsLink.Addr, "connection refused")
	k.awaitMetric(0, "kanat_connection_up", `system="nats"`)
	k.awaitMetric(500, "kanat_consumer_lag_messages")
	for path, wanted := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		status, _, err := rig.Get(s.ctx, "http://"+k.addr+path)
		s.check(errors.Join(err, want(path, status, wanted)))
	}
	k.awaitMetrics(func(m rig.Metrics) error { return want("retried 8 times", m.Sum("kanat_retries_total") >= 8, true) })
	s.check(want("log lines about the outage", strings.Count(k.Output(), `"route held"`), 1))

	s.check(s.natsLink.Open())
	s.awaitStored(500)
	stop := s.trickle(feed)
	s.awaitStored(1000)
	s.nats.Nodes[0].Stop()
	k.awaitState("main", bridge.Held)
	s.check(s.nats.Nodes[0].Start())
	k.awaitState("main", bridge.Running)
	stop()
	s.expectExact(feed)
	k.awaitMetric(1, "kanat_connection_up", `system="nats"`)
	k.awaitMetric(s.ledger.Sent(), "kanat_messages_settled_total")
}

func TestKafkaDownHoldsOnlyItsOwnRoutes(t *testing.T) {
	s := newSite(t)
	feed, other := s.topic("in", 3, 20), s.topic("other", 1, 5)
	other.Ledger = rig.NewLedger(100)
	s.send(feed, 500)
	s.kafkaLink.Cut()
	k := s.start(plainRoute + `
  other:
    from: {kafka: direct, topics: [@other]}
    to: {stream: OTHER, subject: other}`)
	for range 2 {
		k.awaitState("main", bridge.Held, "kafka cluster main", s.kafkaLink.Addr, "connection refused")
		k.awaitMetric(0, "kanat_connection_up", `name="main"`)
		s.send(feed, 500)
		s.send(other, 100)
		s.awaitCommitted("other", other)
		k.awaitState("other", bridge.Running)

		s.check(s.kafkaLink.Open())
		k.awaitState("main", bridge.Running)
		s.expectExact(feed)
		s.send(feed, 500)
		s.kafkaLink.Cut()
	}
	k.stop()
	s.expectClean(other.Ledger, "OTHER")
}

func TestOnePublishFailsOnce(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 1, 1)
		s.send(feed, 10_000)
		var seen atomic.Int64
		s.natsLink.Filter(func(f rig.Frame) bool { return !isPublish(f) || seen.Add(1) != 500 })
		k := s.start(plainRoute)
		s.expectExact(feed)
		k.awaitMetric(10_000, "kanat_messages_settled_total", `outcome="delivered"`)
		k.awaitMetrics(func(m rig.Metrics) error { return want("retried", m.Sum("kanat_retries_total") > 0, true) })
	})
}

func TestSwallowedAcks(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 2, 10)
		k := s.start(plainRoute)
		k.awaitState("main", bridge.Running)
		swallow, _ := drop(isAck)
		s.natsLink.Filter(swallow)
		s.send(feed, 3000)
		k.awaitMetrics(func(m rig.Metrics) error { return want("timed out", m.Sum("kanat_retries_total") > 0, true) })
		k.awaitLog("no acknowledgement")
		s.natsLink.Filter(nil)
		s.expectExact(feed)
	})
}

func TestAckLostAndNATSDownPastTheWindow(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 2, 50)
		k := s.start(plainRoute)
		k.awaitState("main", bridge.Running)
		swallow, swallowed := drop(isAck)
		s.natsLink.Filter(swallow)
		s.send(feed, 400)
		s.await(swallowed)
		s.awaitStored(20)
		s.natsLink.Cut()
		k.awaitState("main", bridge.Held, "NATS")
		s.awaitWindow()
		s.natsLink.Filter(nil)
		s.check(s.natsLink.Open())
		s.expectExact(feed)
	})
}

func TestFullStreamHoldsAndLosesNothing(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		limit := func(bytes int64) {
			config := must(s.nats.JS.Stream(s.ctx, "OUT"))(s.t).CachedInfo().Config
			config.Discard, config.MaxBytes = jetstream.DiscardNew, bytes
			must(s.nats.JS.UpdateStream(s.ctx, config))(s.t)
		}
		limit(100_000)
		feed := s.topic("in", 2, 10)
		s.send(feed, 2000)
		k := s.start(plainRoute)
		k.awaitState("main", bridge.Held, "maximum bytes exceeded")
		k.awaitMetrics(func(m rig.Metrics) error {
			return want("nearly full", m.Sum("kanat_stream_fill_ratio", `stream="OUT"`) > 0.95, true)
		})
		limit(10 << 20)
		s.expectExact(feed)
		s.check(want("dead letters", s.stored("KANAT_DEAD"), 0))
	})
}

func TestLagRisesWhileNATSIsBlockedAndMemoryDoesNot(t *testing.T) {
	s := newSite(t)
	s.ledger = rig.NewLedger(4096)
	feed := s.topic("in", 4, 100, "retention.ms", "86400000")
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Running)
	s.natsLink.Cut()
	old := feed.Record()
	old.Timestamp = time.Now().Add(-time.Hour)
	s.produce(old)
	const backlog = 30_000 // 120 MB
	s.send(feed, backlog-1)
	k.awaitMetric(backlog, "kanat_consumer_lag_messages")
	k.awaitMetrics(func(m rig.Metrics) error {
		age, headroom := slices.Max(m.Select("kanat_consumer_lag_seconds")), m.Sum("kanat_retention_headroom_seconds")
		if age < 3600 || age > 3600+patience.Seconds() || headroom > 23*3600 || headroom < 23*3600-patience.Seconds() {
			return fmt.Errorf("lag is %.0f s and headroom %.0f s, for a record of an hour ago kept for a day", age, headroom)
		}
		return nil
	})
	if heap := must(rig.Scrape(s.ctx, k.addr))(t).Sum("go_memstats_heap_inuse_bytes"); heap == 0 || heap > 60<<20 {
		t.Errorf("the heap holds %.0f MiB", heap/(1<<20))
	}
	s.check(s.natsLink.Open())
	s.expectExact(feed)
	k.awaitMetric(0, "kanat_consumer_lag_messages")
	k.awaitMetric(0, "kanat_consumer_lag_seconds")
}

func TestStopsInTimeWhileBothBrokersHang(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 10)
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Running)
	swallow, swallowed := drop(isAck)
	s.natsLink.Filter(swallow)
	s.send(feed, 1000)
	s.await(swallowed)
	nothing := func(rig.Frame) bool { return false }
	s.natsLink.Filter(nothing)
	s.kafkaLink.Filter(nothing)
	k.stop()

	s.natsLink.Filter(nil)
	s.kafkaLink.Filter(nil)
	s.start(plainRoute)
	s.expectExact(feed)
}

func TestPermissionViolationIsNamed(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Config: `no_auth_user: all
		authorization {users: [{user: all, password: all}, {user: kanat, password: hunter2, permissions: {publish: {deny: "out.>"}}}]}`})
	s.natsURLs = []string{"nats://kanat:hunter2@" + s.natsLink.Addr}
	s.send(s.topic("in", 1, 1), 1)
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Held, "Permissions Violation", "out.key-0")
	s.natsLink.Cut()
	k.awaitState("main", bridge.Held, "connection refused")
	status := must(k.status("main"))(t)
	s.check(want("the password is shown", strings.Contains(k.Output()+status.Cause, "hunter2"), false))
}
