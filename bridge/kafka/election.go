package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
	"kanat/routes"
)

// Election makes one instance a route's owner: the one that the route's group gives the first
// partition of the checkpoint topic.
type Election struct {
	cluster *Cluster
	member  *member
}

// NewElection returns an election that begins once [Cluster.Watch] finds the checkpoint topic.
// The turn is the route's place among those that have an owner.
func (c *Cluster) NewElection(group string, turn int, monitor *bridge.Monitor) (*Election, error) {
	member, err := c.newMember(group, ownerBalancer{kgo.CooperativeStickyBalancer(), turn}, monitor)
	if err != nil {
		return nil, err
	}
	e := &Election{c, member}
	c.addWatcher(watcher{route: monitor, tell: e.follow, elects: true})
	return e, nil
}

// Win implements [bridge.Election].
func (e *Election) Win(ctx context.Context) (bridge.Term, error) { return e.member.nextTerm(ctx) }

// Close implements [bridge.Election].
func (e *Election) Close() { e.member.leave() }

func (e *Election) follow(layout Layout, err error) {
	if topic, found := layout.Topics[routes.CheckpointTopic]; found {
		e.member.subscribe(map[string]Topic{routes.CheckpointTopic: topic})
	} else if err == nil {
		err = e.cluster.noCheckpoints
	}
	e.member.monitor.Report(bridge.Connection, err)
}

// ownerBalancer deals the routes out to the instances in turn. Each route has a group of its own,
// and the groups agree because a member's id starts with its instance's name.
type ownerBalancer struct {
	kgo.GroupBalancer
	turn int
}

func (ownerBalancer) ProtocolName() string { return "kanat-owner" }

func (o ownerBalancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(o, members)
	if err != nil {
		return nil, nil, err
	}
	return balancer, balancer.MemberTopics(), nil
}

func (o ownerBalancer) Balance(balancer *kgo.ConsumerBalancer, _ map[string]int32) kgo.IntoSyncAssignment {
	members := slices.SortedFunc(slices.Values(balancer.Members()), func(a, b kmsg.JoinGroupResponseMember) int {
		return strings.Compare(a.MemberID, b.MemberID)
	})
	plan := balancer.NewPlan()
	plan.AddPartition(&members[o.turn%len(members)], routes.CheckpointTopic, 0)
	plan.AdjustCooperative(balancer)
	return plan
}
