package e2e

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
	"kanat/test/rig"
)

func TestBackKilledAtEachStep(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		for _, step := range []struct {
			link *rig.Proxy
			lost func(rig.Frame) bool
		}{
			{s.kafkaLink, isRequest("EndTxn")},  // before the commit
			{s.kafkaLink, isResponse("EndTxn")}, // after it
			{s.natsLink, isConsumerAck},         // before the acknowledgement
		} {
			k := s.start(backRoute)
			k.awaitState("main", bridge.Running)
			s.awaitAcked("IN", "main")
			lose, lostOne := drop(step.lost)
			step.link.Filter(lose)
			s.publish(feed, 500)
			s.await(lostOne)
			k.Kill()
			step.link.Filter(nil)
			s.publish(feed, 100)
		}
		k := s.start(backRoute)
		s.expectBack()
		k.awaitMetric(0, "kanat_source_gaps_total")
	})
}

func TestBackCommitWhoseReplyIsLost(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]func(rig.Frame) bool{"reply": isResponse("EndTxn"), "request": isRequest("EndTxn")} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			feed := s.back()
			s.publish(feed, 500)
			lose, _ := drop(lost)
			s.kafkaLink.Filter(lose)
			k := s.start(backRoute)
			k.awaitLog("write to kafka cluster main")
			s.kafkaLink.Filter(nil)
			s.expectBack()
			k.awaitMetric(500, "kanat_messages_settled_total", `outcome="delivered"`)
			k.awaitMetric(500, "kanat_messages_received_total")
		})
	}
}

func TestBackKafkaDownPastAckWait(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		k := s.start(backRoute)
		k.awaitState("main", bridge.Running)
		stall := func() {
			config := s.awaitAcked("IN", "main").Config
			config.AckWait = 100 * time.Millisecond
			must(s.nats.JS.UpdateConsumer(s.ctx, "IN", config))(s.t)
			lose, _ := drop(isRequest("Produce"))
			s.kafkaLink.Filter(lose)
			s.publish(feed, 50)
			s.until(func() error {
				info, err := s.consumer("IN", "main")
				if err != nil {
					return err
				}
				return errors.Join(want("redelivered", info.NumRedelivered, 50), want("unacknowledged", info.NumAckPending, 50))
			})
			s.kafkaLink.Cut()
			s.kafkaLink.Filter(nil)
		}
		stall()
		s.check(s.kafkaLink.Open())
		s.expectBack()

		stall()
		k.Kill()
		s.check(s.kafkaLink.Open())
		s.start(backRoute)
		s.expectBack()
	})
}

func TestBackDeliveryLostInTransit(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		k := s.start(backRoute)
		k.awaitState("main", bridge.Running)
		// Nothing follows the last message, so only a heartbeat can tell that it is missing.
		for _, lost := range []int64{500, 1000} {
			var seen atomic.Int64
			s.natsLink.Filter(func(f rig.Frame) bool { return !isDelivery(f) || seen.Add(1) != lost })
			s.publish(feed, 1000)
			s.expectBack()
		}
		k.awaitLog("delivery 501 came where 500 was due")
		k.awaitState("main", bridge.Running)
		k.awaitMetric(0, "kanat_source_gaps_total")
	})
}

func TestBackCleanStopKeepsTheConsumerAndReplaysNothing(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		k := s.start(backRoute)
		k.awaitState("main", bridge.Running)
		s.publish(feed, 300)
		before := s.awaitAcked("IN", "main")
		k.stop()
		s.publish(feed, 100)
		k = s.start(backRoute)
		s.expectBack()
		s.check(want("the consumer's name", s.awaitAcked("IN", "main").Name, before.Name))
		k.awaitMetric(100, "kanat_messages_received_total")
	})
}

func TestBackAtLeastOnceLosesNothingAndKeepsOrder(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	var transactions atomic.Int64
	lose, lostOne := drop(func(f rig.Frame) bool {
		if f.Op == "EndTxn" {
			transactions.Add(1)
		}
		return isResponse("Produce")(f)
	})
	s.kafkaLink.Filter(lose)
	s.publish(feed, 1000)
	k := s.start(backRoute + atLeastOnce)
	s.await(lostOne)
	k.Kill()
	s.kafkaLink.Filter(nil)
	s.publish(feed, 1000)
	k = s.start(backRoute + atLeastOnce)
	tally := s.tallyBack()
	s.check(errors.Join(want("out of order or altered", tally.OutOfOrder+tally.Altered, 0), want("repeats seen", tally.Doubled > 0, true)))
	k.stop()

	// The two kinds of delivery share one position.
	s.publish(feed, 100)
	s.start(backRoute)
	s.check(errors.Join(want("repeats", s.tallyBack().Doubled, tally.Doubled), want("transactions", transactions.Load(), 0)))
}

func TestBackCheckpointBehindAnotherOpenTransaction(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	k := s.start(backRoute)
	k.awaitState("main", bridge.Running)
	other := must(kafka.NewClient(kgo.TransactionalID(s.prefix+"other"), kgo.TransactionTimeout(5*time.Minute)))(t)
	defer other.Close()
	bury := func() {
		records := make([]*kgo.Record, 1000)
		for i := range records {
			records[i] = &kgo.Record{Topic: routes.CheckpointTopic, Key: []byte("other"), Value: []byte("{}")}
		}
		s.check(other.ProduceSync(s.ctx, records...).FirstErr())
	}
	s.check(other.BeginTransaction())
	bury()
	// Without its copy in JetStream, the route has only the checkpoint to go by.
	lose, _ := drop(func(f rig.Frame) bool { return strings.HasPrefix(f.Subject, "$KV.") })
	s.natsLink.Filter(lose)
	s.publish(feed, 200)
	s.expectBack()
	k.Kill()
	s.natsLink.Filter(nil)
	bury()

	s.publish(feed, 100)
	s.start(backRoute)
	s.expectBack()
	s.check(other.EndTransaction(s.ctx, kgo.TryAbort))
}

func TestBackVanishedCheckpointDoesNotFallBackToStart(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	s.publish(feed, 200)
	k := s.start(backRoute)
	s.expectBack()
	k.stop()
	s.produce(&kgo.Record{Topic: routes.CheckpointTopic, Key: []byte(s.prefix + ".main")})
	s.publish(feed, 100)
	k = s.start(backRoute)
	s.expectBack()
	k.stop()

	// Or the other copy goes, with start pointing past unread messages.
	s.check(s.nats.JS.DeleteKeyValue(s.ctx, routes.StateBucket))
	s.publish(feed, 100)
	s.start(strings.Replace(backRoute, "stream: IN", "stream: IN, start: latest", 1))
	s.expectBack()
}

func TestBackStreamLosesItsLeader(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Nodes: 3})
	feed := s.back()
	s.publish(feed, 5000)
	lose, lostOne := drop(isResponse("EndTxn"))
	s.kafkaLink.Filter(lose)
	s.start(backRoute)
	s.await(lostOne)
	leader := must(s.consumer("IN", "main"))(t).Cluster.Leader
	for _, node := range s.nats.Nodes {
		if node.Name == leader {
			node.Stop()
		}
	}
	s.kafkaLink.Filter(nil)
	s.expectBack()
}

func TestBackStopsInTimeWhileBothBrokersHang(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	lose, lostOne := drop(isResponse("Produce"))
	s.kafkaLink.Filter(lose)
	s.publish(feed, 1000)
	k := s.start(backRoute)
	s.await(lostOne)
	nothing := func(rig.Frame) bool { return false }
	s.natsLink.Filter(nothing)
	s.kafkaLink.Filter(nothing)
	k.stop()

	s.natsLink.Filter(nil)
	s.kafkaLink.Filter(nil)
	s.start(backRoute)
	s.expectBack()
}
