package e2e

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const familyRoute = `
  main:
    from: {kafka: main, topics: ["@cam_*"], topic_regex: "@re[0-9]", exclude: ["*_debug"]}
    to: {stream: OUT, subject: "out.{topic}.{key}"}`

func TestFamilyGainsAndLosesTopics(t *testing.T) {
	s := newSite(t)
	k := s.start(familyRoute)
	k.awaitState("main", bridge.Standby)
	for _, stranger := range []string{"cam_debug", "re12", "other"} {
		feed := s.topic(stranger, 1, 1)
		feed.Ledger = rig.NewLedger(50)
		s.send(feed, 5)
	}
	first := s.topic("cam_a", 2, 10)
	s.send(first, 100)
	s.expectExact(first)

	second, third := s.topic("cam_b.x", 3, 10), s.topic("re1", 1, 10)
	s.send(second, 100)
	s.send(third, 100)
	s.expectExact(first, second, third)
	k.awaitPartitions(6)

	s.check(kafka.DeleteTopic(s.ctx, first.Topic))
	k.awaitPartitions(4)
	s.check(must(kafka.Admin.UpdatePartitions(s.ctx, 3, third.Topic))(t).Error())
	k.awaitPartitions(6)
	grown := &rig.Feed{Ledger: s.ledger, Topic: third.Topic, Partitions: 3}
	client := must(kafka.NewClient())(t)
	defer client.Close()
	s.check(grown.Produce(s.ctx, client, 90))
	s.expectExact(second, third)
	k.awaitState("main", bridge.Running)

	// No busy loop.
	var requests, heartbeats atomic.Int64
	s.kafkaLink.Filter(func(f rig.Frame) bool {
		if f.ToServer && f.Op == "Heartbeat" {
			heartbeats.Add(1)
		} else if f.ToServer {
			requests.Add(1)
		}
		return true
	})
	s.until(func() error { return want("ten heartbeats passed", heartbeats.Load() >= 10, true) })
	if requests.Load() > 30 {
		t.Errorf("%d requests during ten heartbeats of an idle route", requests.Load())
	}
}

func TestTopicDeletedAndRecreated(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{true, false} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			s := newSite(t)
			feed := s.topic("in", 3, 10)
			s.send(feed, 100)
			k := s.start(plainRoute)
			s.expectExact(feed)
			if !running {
				k.stop()
			}
			s.check(kafka.DeleteTopic(s.ctx, feed.Topic))
			feed = s.topic("in", 2, 10)
			s.send(feed, 300)
			if !running {
				s.start(plainRoute)
			}
			s.awaitStored(400)
			s.expectExact(feed)
		})
	}
}

func TestMissingNamedTopicHolds(t *testing.T) {
	s := newSite(t)
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Held, s.prefix+"in does not exist")
	feed := s.topic("in", 1, 1)
	s.send(feed, 10)
	s.expectExact(feed)
	k.awaitState("main", bridge.Running)
}

func TestOnlyCommittedRecordsArriveAndLagEndsAtZero(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 10)
	aborted := &rig.Feed{Ledger: rig.NewLedger(50), Topic: feed.Topic, Partitions: 2}
	k := s.start(plainRoute)
	client := must(kafka.NewClient(kgo.TransactionalID(s.prefix)))(t)
	defer client.Close()
	for _, commit := range []bool{true, false, true, false} {
		from := map[bool]*rig.Feed{true: feed, false: aborted}[commit]
		s.check(errors.Join(client.BeginTransaction(), from.Produce(s.ctx, client, 50), client.EndTransaction(s.ctx, kgo.TransactionEndTry(commit))))
	}
	s.until(func() error { return want("committed past the last marker", s.committed("main", feed), 208) })
	s.expectExact(feed)
	k.awaitMetric(100, "kanat_messages_received_total")

	// An open transaction is not lag: nobody may read it yet.
	s.check(errors.Join(client.BeginTransaction(), aborted.Produce(s.ctx, client, 10)))
	var listings atomic.Int64
	s.kafkaLink.Filter(func(f rig.Frame) bool {
		if isRequest("ListOffsets")(f) {
			listings.Add(1)
		}
		return true
	})
	s.until(func() error { return want("lag was measured again", listings.Load() >= 2, true) })
	metrics := must(rig.Scrape(s.ctx, k.addr))(t)
	if lag := metrics.Select("kanat_consumer_lag_messages"); !slices.Equal(lag, []float64{0, 0}) {
		t.Errorf("lag is %v", lag)
	}
}
