package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"kanat/bridge"
	"kanat/routes"
)

// placement is what Kafka says about where a lane's partitions stand.
type placement struct {
	family       map[string]Topic
	starts, ends kadm.ListedOffsets
	// begins is where from.start points, unless that is the earliest or the route has a position.
	begins kadm.ListedOffsets
	// positioned is false if the group has no offsets at all: it is new, or they have vanished.
	positioned  bool
	uncommitted map[*partition]bool
}

// Cursors implements [bridge.Lane]. Lag is measured as soon as Kafka has answered, so it shows even
// while NATS, which holds the route's first use, is down.
func (l *lane) Cursors(ctx context.Context) ([]*bridge.Cursor, error) {
	if l.partitions == nil {
		if err := l.load(ctx); err != nil {
			return nil, err
		}
		l.tasks.Go(func() { newLagMeter(l).run(l.background) })
	}
	if found := l.unplaced; found != nil {
		first, err := l.source.enrol(ctx, found.firstUse(), found.positioned)
		if err != nil {
			return nil, err
		}
		for _, p := range l.partitions {
			l.place(p, first, found)
			l.cursors = append(l.cursors, &p.Cursor)
		}
		l.unplaced = nil
		clear(l.source.outOfRange)
	}
	return l.cursors, nil
}

func (l *lane) load(ctx context.Context) error {
	cluster, from := l.source.cluster, l.source.from
	layout, err := cluster.Layout(ctx)
	if err != nil {
		return err
	}
	committed, err := cluster.committed(ctx, from.Group)
	if err != nil {
		return err
	}
	found := &placement{family: layout.Family(from), positioned: len(committed) > 0, uncommitted: map[*partition]bool{}}
	// A partition without a leader fails here. That matters only if it is new to the route.
	topics := slices.Collect(maps.Keys(found.family))
	var startsErr, endsErr error
	found.starts, startsErr = listOffsets(ctx, cluster.admin.ListStartOffsets, topics)
	found.ends, endsErr = listOffsets(ctx, cluster.admin.ListEndOffsets, topics)
	if !found.positioned {
		if found.begins, err = cluster.offsetsAt(ctx, from.Start, topics); err != nil {
			return err
		}
	}

	partitions := map[partitionKey]*partition{}
	for topic, indexes := range l.owned {
		for _, index := range indexes {
			if int(index) >= found.family[topic].Partitions {
				return fmt.Errorf("partition %d of topic %s is assigned but does not exist", index, topic)
			}
			p := cluster.newPartition(layout, from.Group, topic, index)
			offset, _ := committed.Lookup(topic, index)
			if resumed, err := p.resume(from.Group, offset); err != nil {
				return fmt.Errorf("read the position of %s: %w", &p.Cursor, err)
			} else if !resumed {
				start, listed := lookup(found.starts, p)
				if !listed {
					return fmt.Errorf("find the start of %s: %w", &p.Cursor, errors.Join(startsErr, endsErr, errNoLeader))
				}
				p.moveTo(start)
				found.uncommitted[p] = true
			}
			partitions[partitionKey{topic, index}] = p
		}
	}
	l.partitions, l.unplaced = partitions, found
	return nil
}

var errNoLeader = errors.New("its leader did not answer")

func (c *Cluster) newPartition(layout Layout, group, topic string, index int32) *partition {
	p := &partition{
		Cursor:  bridge.Cursor{Cluster: c.name, Topic: topic, Partition: index},
		topicID: layout.Topics[topic].ID, path: bridge.NewEndpoint(layout.ClusterID, topic).Path(),
	}
	p.setEpoch(group, 0)
	return p
}

// resume takes up a committed offset, unless there is none or it belongs to a deleted namesake.
func (p *partition) resume(group string, committed kadm.OffsetResponse) (bool, error) {
	saved, err := parseCheckpoint(committed.Metadata)
	if err != nil || committed.Topic == "" || committed.At < 0 || saved.Version != 0 && saved.TopicID != p.topicID.String() {
		return false, err
	}
	p.moveTo(committed.At)
	p.Settled.Epoch, p.Target, p.Dead, p.Forget = committed.LeaderEpoch, saved.Target, saved.Dead, saved.Version == 0
	p.saved, p.foreign = true, saved.Version == 0
	p.setEpoch(group, saved.Seek)
	return true, nil
}

func (found *placement) firstUse() bridge.FirstUse {
	use := bridge.FirstUse{Offsets: map[string][]int64{}}
	for name, topic := range found.family {
		id := topic.ID.String()
		use.Sources = append(use.Sources, id)
		if found.begins != nil {
			for index := range int32(topic.Partitions) {
				use.Offsets[id] = append(use.Offsets[id], found.begins[name][index].Offset)
			}
		}
	}
	slices.Sort(use.Sources)
	return use
}

// place settles where a partition goes on, and reports what the log has lost since.
func (l *lane) place(p *partition, first bridge.FirstUse, found *placement) {
	start, listed := lookup(found.starts, p)
	begin := start
	if offsets := first.Offsets[p.topicID.String()]; int(p.Partition) < len(offsets) {
		begin = max(start, offsets[p.Partition])
	}
	p.First = bridge.Position{Epoch: -1, Offset: begin - 1}
	next := p.Settled.Offset + 1
	end, ended := lookup(found.ends, p)
	switch {
	case found.uncommitted[p]:
		p.moveTo(begin)
		if !found.positioned {
			// If the group's offsets have vanished, the streams tell what was carried before.
			p.Target, p.Dead = first.Floor, bridge.Floor{Stream: routes.DeadStream}
		}
	case listed && next < start:
		l.source.monitor.Gap(fmt.Errorf("offsets %d to %d of %s were removed before they were read; going on from %d",
			next, start-1, &p.Cursor, start))
		p.moveTo(start)
	case listed && ended && next > end && l.source.outOfRange[p.ID]:
		// The last resort: franz-go has tried, and failed, to find the truncation by leader epoch.
		l.source.monitor.Gap(fmt.Errorf("%s ends at %d, below the saved offset %d; reading it again", &p.Cursor, end, next))
		p.First.Offset = start - 1
		p.Rewind()
	}
}
