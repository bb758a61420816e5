package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

// unlisted is a feed whose messages must not arrive.
func unlisted(feed *rig.Feed) *rig.Feed {
	other := *feed
	other.Ledger = rig.NewLedger(77)
	return &other
}

func TestBackRecreatedStreamIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{true, false} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			s := newSite(t)
			feed := s.back()
			route := strings.Replace(backRoute, "stream: IN", "stream: IN, start: latest", 1)
			s.natsSettings = ", create_streams: false"
			k := s.start(route)
			k.awaitState("main", bridge.Running)
			s.publish(feed, 300)
			s.expectBack()
			if !running {
				k.stop()
			}
			s.check(s.nats.JS.DeleteStream(s.ctx, "IN"))
			s.source()
			s.publish(feed, 100)
			if !running {
				k = s.start(route)
			}
			s.expectBack()
			k.awaitLog(`"ERROR"`, "stream IN was deleted and created again")
			k.awaitMetric(1, "kanat_source_gaps_total")
		})
	}
}

func TestBackRetentionRemovedUnreadMessages(t *testing.T) {
	t.Parallel()
	for filter, wording := range map[string]string{"in.>": "removed before they were read; going on", "in.*": "any of them under in.* are lost"} {
		t.Run(filter, func(t *testing.T) {
			s := newSite(t)
			feed := s.back(func(c *jetstream.StreamConfig) { c.MaxMsgs = 100 })
			route := strings.Replace(backRoute, "in.>", filter, 1)
			// What went before the route's first use is no gap.
			s.publish(unlisted(feed), 20)
			s.publish(feed, 100)
			k := s.start(route)
			s.expectBack()
			k.awaitMetric(0, "kanat_source_gaps_total")
			k.stop()

			s.publish(unlisted(feed), 30)
			s.publish(feed, 100)
			k = s.start(route)
			s.expectBack()
			k.awaitLog(`"ERROR"`, "30 messages in sequences 121 to 150 of stream IN", wording)
			k.awaitMetric(1, "kanat_source_gaps_total")
		})
	}
}

func TestBackIdleRouteCommitsNothingAndSeesNoGap(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	route := strings.Replace(backRoute, "in.>", "in.*", 1)
	s.publish(feed, 10)
	k := s.start(route)
	s.expectBack()

	var writes, heartbeats atomic.Int64
	s.kafkaLink.Filter(func(f rig.Frame) bool {
		if f.Op == "Produce" || f.Op == "EndTxn" || f.Op == "OffsetCommit" {
			writes.Add(1)
		}
		return true
	})
	others := &rig.Feed{Ledger: rig.NewLedger(50), Topic: "in.other", Partitions: 1, Keys: 1}
	s.publish(others, 100)
	s.natsLink.Filter(func(f rig.Frame) bool {
		if strings.Contains(string(f.Bytes), "Nats-Last-Stream: 110") {
			heartbeats.Add(1)
		}
		return true
	})
	s.until(func() error { return want("two heartbeats passed", heartbeats.Load() >= 2, true) })
	k.stop()
	s.check(want("writes to Kafka", writes.Load(), 0))

	s.check(must(s.nats.JS.Stream(s.ctx, "IN"))(t).Purge(s.ctx))
	s.publish(feed, 10)
	k = s.start(route)
	s.expectBack()
	k.awaitMetric(0, "kanat_source_gaps_total")
}

func TestBackFilterHoldsWhenTheStreamGainsSubjects(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	s.start(backRoute).awaitState("main", bridge.Running)
	s.source(func(c *jetstream.StreamConfig) { c.Subjects = append(c.Subjects, "more") })
	s.publishMsg(&nats.Msg{Subject: "more"})
	s.publish(feed, 10)
	s.expectBack()
}

func TestBackChangedFilterSkipsNothingAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			s := newSite(t)
			s.back(func(c *jetstream.StreamConfig) { c.Retention = retention })
			feeds := map[string]*rig.Feed{}
			for _, name := range []string{"a", "b", "c"} {
				feeds[name] = &rig.Feed{Ledger: s.ledger, Topic: "in." + name, Partitions: 1, Keys: 3}
			}
			for step, each := range []struct {
				filter  string
				carried int
			}{{"in.a.>", 30}, {"in.b.>", 90}, {"in.a.>", 150}, {"in.*.key-0", 220}, {"in.>", 450}, {"in.c.>", 480}, {"in.>", 630}} {
				for _, feed := range feeds {
					s.publish(feed, 30)
				}
				k := s.start(strings.Replace(backRoute, "in.>", each.filter, 1))
				if k.awaitState("main", bridge.Running); step > 0 {
					k.awaitLog("the subject filter has changed")
				}
				s.awaitAcked("IN", "main")
				s.records(s.prefix+"out", each.carried)
				k.awaitMetric(0, "kanat_source_gaps_total")
				k.stop()
			}
			s.expectBack()
		})
	}
}

// The server comes back with an older copy of its storage, and new messages take used sequences.
func TestBackStreamThatLostItsEndSkipsNothingNew(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		node, backup := s.nats.Nodes[0], filepath.Join(s.dir, "backup")
		k := s.start(backRoute)
		k.awaitState("main", bridge.Running)
		s.publish(feed, 100)
		s.expectBack()
		restart := func(meanwhile func() error) {
			node.Stop()
			s.check(errors.Join(meanwhile(), node.Start()))
			s.until(func() error { _, err := s.nats.State(s.ctx, "IN"); return err })
		}
		restart(func() error { return os.CopyFS(backup, os.DirFS(node.Dir)) })
		s.publish(feed, 100)
		s.expectBack()
		k.stop()

		restart(func() error { return errors.Join(os.RemoveAll(node.Dir), os.Rename(backup, node.Dir)) })
		s.publish(feed, 150)
		k = s.start(backRoute)
		s.expectBack()
		k.awaitLog("stream IN has lost its messages past sequence 100, after it was read to 200")
	})
}

func TestStartAtATimeOrTheEnd(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"time", "latest"} {
		t.Run(start, func(t *testing.T) {
			s := newSite(t)
			back := s.back()
			forth := s.topic("in", 2, 10)
			forth.Ledger = rig.NewLedger(100)
			s.publish(unlisted(back), 50)
			s.send(unlisted(forth), 50)
			written, moment := start, time.Now().Truncate(time.Millisecond).Add(2*time.Millisecond)
			s.until(func() error { return want("the moment has passed", time.Now().After(moment), true) })
			if start == "time" {
				written = moment.In(time.FixedZone("", 3*3600)).Format(time.RFC3339Nano)
				s.publish(back, 50)
				s.send(forth, 50)
			}
			config := strings.ReplaceAll(backRoute+strings.Replace(plainRoute, "main:", "forth:", 1), "from: {", `from: {start: "`+written+`", `)
			k := s.start(config)
			k.awaitState("main", bridge.Running)
			k.awaitState("forth", bridge.Running)
			k.stop()

			s.publish(back, 50)
			s.send(forth, 50)
			s.start(config)
			s.expectBack()
			s.awaitCommitted("forth", forth)
			s.expectClean(forth.Ledger, "OUT")
		})
	}
}

func TestBackRenamedRouteReplaysNothingUnasked(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	s.publish(feed, 100)
	k := s.start(backRoute)
	s.expectBack()
	k.stop()
	renamed := strings.Replace(backRoute, "  main:\n", "  renamed:\n", 1)
	s.publish(feed, 100)
	k = s.start(renamed)
	k.awaitState("renamed", bridge.Held, "id: main")
	k.stop()
	s.start(renamed + "\n    id: main")
	s.expectBack()
}

func TestBackLagRisesWhileKafkaIsDownAndMemoryDoesNot(t *testing.T) {
	s := newSite(t)
	s.ledger = rig.NewLedger(4096)
	feed := s.back(func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour })
	s.publish(feed, 100)
	s.kafkaLink.Cut()
	k := s.start(backRoute)
	k.awaitState("main", bridge.Held, "kafka cluster main", "connection refused")
	k.awaitMetric(100, "kanat_consumer_lag_messages", `stream="IN"`)
	s.check(s.kafkaLink.Open())
	s.expectBack()

	lose, _ := drop(isRequest("Produce"))
	s.kafkaLink.Filter(lose)
	began := time.Now()
	const backlog = 25_000 // 100 MB
	s.publish(feed, backlog)
	k.awaitMetric(backlog, "kanat_consumer_lag_messages")
	k.awaitMetrics(func(m rig.Metrics) error {
		age, headroom := m.Sum("kanat_consumer_lag_seconds"), m.Sum("kanat_retention_headroom_seconds")
		if age < 2 || age > time.Since(began).Seconds() || headroom > 3598 || headroom < 3600-patience.Seconds() {
			return fmt.Errorf("lag is %.1f s and headroom %.0f s", age, headroom)
		}
		return nil
	})
	if heap := must(rig.Scrape(s.ctx, k.addr))(t).Sum("go_memstats_heap_inuse_bytes"); heap == 0 || heap > 60<<20 {
		t.Errorf("the heap holds %.0f MiB", heap/(1<<20))
	}
	s.kafkaLink.Filter(nil)
	s.expectBack()
	k.awaitMetric(0, "kanat_consumer_lag_messages")
	k.awaitMetric(0, "kanat_consumer_lag_seconds")
}

func TestBackCreatesItsStreamAndWaitsForItsTopic(t *testing.T) {
	s := newSite(t)
	output, code := s.command("kanat", "check", "--connect", "-c", s.config("127.0.0.1:0", backRoute))
	s.check(errors.Join(want("exit code", code, 1), contains(output, "read_committed", "create_topics: true", "will create it for in.>")))
	k := s.start(backRoute)
	k.awaitState("main", bridge.Held, "topic "+s.prefix+"out does not exist")
	s.publish(&rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 3}, 10)
	s.topic("out", 1, 0)
	s.expectBack()
}

func TestBackWithinTheServersLimits(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Config: "max_payload: 8MB\njetstream {store_dir: " + strconv.Quote(t.TempDir()) + ", limits {max_ack_pending: 50, max_request_batch: 20}}"})
	s.topic("out", 1, 0, "max.message.bytes", "8000000")
	s.source()
	big := &nats.Msg{Subject: "in.big", Data: make([]byte, 6<<20)}
	s.publish(&rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 3}, 300)
	s.publishMsg(big)
	k := s.start(backRoute)
	s.check(want("size of the last record", len(s.records(s.prefix+"out", 301)[300].Value), len(big.Data)))
	s.check(want("held", strings.Contains(k.Output(), "route held"), false))
}
