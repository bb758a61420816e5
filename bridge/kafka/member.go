package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
)

const (
	leaveTimeout = 2 * time.Second
	// closeTime is well above what a lane takes to close. With franz-go's own minute, a join whose
	// answer is lost would stall the route for that long.
	closeTime = 10 * time.Second
)

// member is this instance's place in a route's consumer group. It decides who owns what and reads
// nothing, so a held route keeps its place and a slow one never blocks the heartbeats.
type member struct {
	client  *client
	group   string
	session time.Duration
	monitor *bridge.Monitor
	polling sync.WaitGroup
	changed chan struct{}
	// topics is the subscription. Only the cluster's watcher touches it.
	topics map[string]Topic

	mu    sync.Mutex
	id    string
	owned map[string][]int32
	term  *term
}

func (c *Cluster) newMember(group string, balancer kgo.GroupBalancer, monitor *bridge.Monitor) (*member, error) {
	m := &member{
		group: group, session: c.config.SessionTimeout.Duration, monitor: monitor,
		changed: make(chan struct{}, 1), owned: map[string][]int32{},
	}
	var err error
	m.client, err = c.newClient(
		kgo.ConsumerGroup(group),
		kgo.ClientID(c.bridge+"-"+c.instance),
		kgo.Balancers(balancer),
		kgo.SessionTimeout(m.session),
		kgo.HeartbeatInterval(m.session/7), // it is also how soon others hear that an instance has left
		kgo.RebalanceTimeout(m.session+closeTime),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(m.assigned),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
			m.remove(gone, context.Canceled)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
			m.remove(gone, bridge.ErrLost)
		}),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
	)
	if err != nil {
		return nil, err
	}
	m.polling.Go(m.reportErrors)
	return m, nil
}

// subscribe makes these the group's topics, and reports whether they differ from the last.
func (m *member) subscribe(topics map[string]Topic) (changed bool) {
	if m.topics != nil && maps.Equal(topics, m.topics) {
		return false
	}
	var gone []string
	for name, was := range m.topics {
		if topics[name].ID != was.ID {
			gone = append(gone, name)
		}
	}
	if m.topics = topics; len(gone) > 0 {
		// franz-go reads a recreated topic only after it has forgotten the old one.
		m.client.PurgeTopicsFromClient(gone...)
		m.endTerm(context.Canceled)
	}
	m.client.AddConsumeTopics(slices.Collect(maps.Keys(topics))...)
	m.client.ForceMetadataRefresh()
	return true
}

// reportErrors polls because that is how franz-go hands over group errors.
func (m *member) reportErrors() {
	for ctx := m.client.Context(); ; {
		fetches := m.client.PollFetches(ctx)
		if ctx.Err() != nil || fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(topic string, _ int32, err error) {
			if topic == "" {
				m.monitor.Report(bridge.Membership, fmt.Errorf("consumer group %s: %w", m.group, err))
			}
		})
	}
}

func (m *member) assigned(_ context.Context, client *kgo.Client, added map[string][]int32) {
	m.monitor.Report(bridge.Membership, nil)
	id, _ := client.GroupMetadata()
	m.mu.Lock()
	// Under a new member id, others may have owned even the partitions that seem to have stayed.
	renewed := id != m.id
	m.id = id
	for topic, partitions := range added {
		m.owned[topic] = append(m.owned[topic], partitions...)
	}
	m.mu.Unlock()
	if renewed || len(added) > 0 {
		m.endTerm(context.Canceled)
	}
}

// remove returns only when the lane is closed, since franz-go hands the partitions on after it.
func (m *member) remove(gone map[string][]int32, cause error) {
	if len(gone) == 0 {
		return
	}
	m.mu.Lock()
	for topic, partitions := range gone {
		m.owned[topic] = slices.DeleteFunc(m.owned[topic], func(p int32) bool { return slices.Contains(partitions, p) })
		if len(m.owned[topic]) == 0 {
			delete(m.owned, topic)
		}
	}
	m.mu.Unlock()
	if ended := m.endTerm(cause); ended != nil {
		<-ended.released
	}
}

func (m *member) endTerm(cause error) *term {
	m.mu.Lock()
	defer m.mu.Unlock()
	bridge.Notify(m.changed)
	if m.term != nil {
		m.term.end(cause)
	}
	return m.term
}

// forfeit ends a term whose member id the coordinator has dropped. No term begins until the group
// has been joined again.
func (m *member) forfeit(lost *term) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lost.end(bridge.ErrLost)
	if m.id == lost.memberID {
		m.id = ""
	}
}

// nextTerm blocks until this instance owns something.
func (m *member) nextTerm(ctx context.Context) (*term, error) {
	for ctx.Err() == nil {
		if next := m.beginTerm(); next != nil {
			return next, nil
		}
		select {
		case <-m.changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (m *member) beginTerm() *term {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.id == "" {
		return nil
	}
	if len(m.owned) == 0 {
		m.monitor.SetPhase(bridge.Standby)
		return nil
	}
	m.monitor.SetPhase(bridge.Starting)
	m.term = &term{member: m, memberID: m.id, owned: map[string][]int32{}, released: make(chan struct{})}
	m.term.ctx, m.term.end = context.WithCancelCause(context.Background())
	for topic, partitions := range m.owned {
		m.term.owned[topic] = slices.Compact(slices.Sorted(slices.Values(partitions)))
	}
	return m.term
}

// leave hands the partitions to the other instances at once, instead of after the session timeout.
func (m *member) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := m.client.LeaveGroupContext(ctx); err != nil {
		m.monitor.Log.Warn("could not leave the consumer group; others take over after the session timeout", "cause", err.Error())
	}
	m.client.abort()
	m.polling.Wait()
}
