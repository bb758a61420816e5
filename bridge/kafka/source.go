package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// Source reads a topic family as one member of the route's consumer group.
type Source struct {
	cluster *Cluster
	from    *routes.From
	enrol   bridge.Enrol
	monitor *bridge.Monitor
	member  *member
	lane    *lane
	// outOfRange tells the next lane, by cursor id, which offsets the brokers refused to the last.
	outOfRange map[string]bool
}

// NewSource returns a source that joins its group once [Cluster.Watch] finds a topic for it.
func (c *Cluster) NewSource(from *routes.From, enrol bridge.Enrol, monitor *bridge.Monitor) (*Source, error) {
	member, err := c.newMember(from.Group, kgo.CooperativeStickyBalancer(), monitor)
	if err != nil {
		return nil, err
	}
	s := &Source{cluster: c, from: from, enrol: enrol, monitor: monitor, member: member, outOfRange: map[string]bool{}}
	c.OnLayout(monitor, s.follow)
	return s, nil
}

// Acquire implements [bridge.Source].
func (s *Source) Acquire(ctx context.Context) (bridge.Lane, error) {
	term, err := s.member.nextTerm(ctx)
	if err != nil {
		return nil, err
	}
	s.lane = newLane(s, term)
	return s.lane, nil
}

// Close implements [bridge.Source].
func (s *Source) Close() { s.member.leave() }

// follow keeps the group's subscription equal to the family.
func (s *Source) follow(layout Layout, err error) {
	if err != nil {
		s.monitor.Report(bridge.Connection, err)
		return
	}
	family, notes := layout.Family(s.from), layout.halves(s.from)
	for _, name := range layout.missing(s.from) {
		if len(family) == 0 {
			err = cmp.Or(err, s.cluster.errNotFound(name))
		} else {
			notes = append(notes, "topic "+name+" does not exist; it is read once it appears")
		}
	}
	s.monitor.SetNotes(notes)
	s.monitor.Report(bridge.Connection, err)
	if !s.member.subscribe(family) {
		return
	}
	names := slices.Sorted(maps.Keys(family))
	s.monitor.Log.Info("topics found", "count", len(names), "first", names[:min(len(names), 10)])
	if len(family) == 0 {
		s.monitor.SetPhase(bridge.Standby)
	}
}
