//go:build unix

package e2e

import (
	"errors"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestInstancesShareARouteThroughStopsAndKills(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, time.Minute, func(s *site) {
		feed := s.topic("in", 6, 60)
		stop := s.trickle(feed)
		a, b, c := s.start(plainRoute), s.start(plainRoute), s.start(plainRoute)
		for _, k := range []*instance{a, b, c} {
			k.awaitPartitions(2)
		}
		a.stop()
		b.awaitPartitions(3)
		b.Kill()
		c.awaitPartitions(6)
		stop()
		s.expectExact(feed)
	})
}

func TestSpareInstanceStandsBy(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 5)
	owner := s.start(plainRoute)
	owner.awaitState("main", bridge.Running)
	spare := s.start(plainRoute)
	spare.awaitState("main", bridge.Standby)
	s.send(feed, 100)
	owner.stop()
	spare.awaitState("main", bridge.Running)
	s.expectExact(feed)
}

// The frozen owner wakes with an ack in hand and more records in its buffer, long after the
// duplicate window.
func TestAckArrivesAfterThePartitionWasLost(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 1, 1)
		old := s.start(plainRoute)
		old.awaitState("main", bridge.Running)
		ackWaiting, release := make(chan struct{}), make(chan struct{})
		noteAck := sync.OnceFunc(func() { close(ackWaiting) })
		s.natsLink.Filter(func(f rig.Frame) bool {
			if isAck(f) {
				noteAck()
				select {
				case <-release:
				case <-s.ctx.Done():
				}
			}
			return true
		})
		s.send(feed, 1)
		s.await(ackWaiting)
		s.send(feed, 300)
		old.Signal(syscall.SIGSTOP)

		s.natsURLs = s.nats.URLs()
		heir := s.start(plainRoute)
		s.expectExact(feed)
		s.awaitWindow()
		heir.stop()

		close(release)
		old.Signal(syscall.SIGCONT)
		lowest := s.committed("main", feed)
		s.until(func() error {
			lowest = min(lowest, s.committed("main", feed))
			return contains(old.Output(), bridge.ErrLost.Error())
		})
		s.check(want("the lowest committed offset", lowest, 301))
		s.send(feed, 10)
		s.expectExact(feed)
	})
}

// The owner is cut off from Kafka alone, with a batch that NATS will take again at any moment.
func TestOwnerThatCannotProveOwnershipStopsPublishing(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	feed := s.topic("in", 1, 1)
	old := s.start(plainRoute)
	old.awaitState("main", bridge.Running)
	lose, lostOne := drop(isPublish)
	s.natsLink.Filter(lose)
	s.send(feed, 100)
	s.await(lostOne)
	s.kafkaLink.Filter(func(rig.Frame) bool { return false })
	s.until(func() error {
		groups, err := kafka.Admin.DescribeGroups(s.ctx, s.prefix+".main")
		return errors.Join(err, want("members", len(groups[s.prefix+".main"].Members), 0))
	})
	s.natsLink.Filter(nil)
	retries := must(rig.Scrape(s.ctx, old.addr))(t).Sum("kanat_retries_total")
	old.awaitMetrics(func(m rig.Metrics) error {
		gaveUp := contains(old.Output(), bridge.ErrLost.Error()) == nil
		return want("tried twice more or gave up", gaveUp || m.Sum("kanat_retries_total") >= retries+2, true)
	})
	s.check(want("stored by an instance that is out of its group", s.stored("OUT"), 0))

	s.kafkaLink.Filter(nil)
	s.kafkaLink.Cut()
	s.check(s.kafkaLink.Open())
	s.expectExact(feed)
}
