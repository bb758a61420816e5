package e2e

import (
	"slices"
	"testing"
	"time"

	"kanat/bridge"
	"kanat/test/rig"
)

// leader returns the node that leads OUT, and the others.
func (s *site) leader() (leader *rig.NATSNode, followers []*rig.NATSNode) {
	s.t.Helper()
	s.until(func() error {
		stream, err := s.nats.JS.Stream(s.ctx, "OUT")
		if err != nil {
			return err
		}
		cluster := stream.CachedInfo().Cluster
		i := slices.IndexFunc(s.nats.Nodes, func(n *rig.NATSNode) bool { return n.Name == cluster.Leader })
		if i >= 0 {
			leader, followers = s.nats.Nodes[i], slices.Delete(slices.Clone(s.nats.Nodes), i, i+1)
		}
		return want("OUT has a leader", i >= 0, true)
	})
	return leader, followers
}

func TestStreamLosesItsLeader(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{Nodes: 3}, time.Minute, func(s *site) {
		feed := s.topic("in", 3, 30)
		s.send(feed, 10_000)
		s.start(plainRoute)
		stop := s.trickle(feed)
		s.awaitStored(1000)
		leader, _ := s.leader()
		leader.Stop()
		s.awaitStored(s.ledger.Sent() + 100)
		s.check(leader.Start())
		stop()
		s.expectExact(feed)
	})
}

// A leader without quorum counts proposed ids as stored duplicates, so a resent batch is
// acknowledged whole. Committing on that would lose it when the leader's log is discarded.
func TestStreamLosesItsQuorum(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{Nodes: 3}, time.Minute, func(s *site) {
		feed := s.topic("in", 1, 30)
		leader, followers := s.leader()
		link := must(rig.ProxyNATS(leader.Addr))(s.t)
		s.t.Cleanup(link.Close)
		s.natsURLs = []string{link.Addr}
		k := s.start(plainRoute)
		s.send(feed, 500)
		s.expectExact(feed)

		for _, follower := range followers {
			follower.Stop()
		}
		s.send(feed, 500)
		k.awaitMetrics(func(m rig.Metrics) error { return want("tried twice", m.Sum("kanat_retries_total") >= 2, true) })
		k.awaitState("main", bridge.Held)
		s.check(want("committed without a quorum", s.committed("main", feed), 500))

		leader.Stop()
		for _, follower := range followers {
			s.check(follower.Start())
		}
		s.leader()
		s.check(leader.Start())
		s.expectExact(feed)
	})
}

func TestCreatesThreeReplicasInACluster(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Nodes: 3})
	feed := s.topic("in", 1, 5)
	s.send(feed, 100)
	s.start(plainRoute)
	s.expectExact(feed)
	for _, name := range []string{"OUT", "KANAT_DEAD", "KV_KANAT_STATE"} {
		s.check(want("replicas of "+name, must(s.nats.JS.Stream(s.ctx, name))(t).CachedInfo().Config.Replicas, 3))
	}
}
