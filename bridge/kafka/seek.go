package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"kanat/bridge"
	"kanat/routes"
)

func (p *partition) place() string { return p.topicID.String() + "/" + strconv.Itoa(int(p.Partition)) }

func (p *partition) setEpoch(group string, epoch int64) {
	p.Seek = epoch
	p.ID = p.Scope(group, p.topicID.String(), strconv.Itoa(int(p.Partition)))
}

// seek leaves alone an offset that another program has committed since.
func (p *partition) seek(group string, seek bridge.Seek) {
	if seek.Epoch <= p.Seek {
		return
	}
	if p.setEpoch(group, seek.Epoch); p.foreign {
		return
	}
	if p.moveTo(seek.Next); p.saved {
		p.Target, p.Dead = bridge.Floor{}, bridge.Floor{} // nothing of the new epoch is stored yet
	}
}

// Seek implements [bridge.Seeker].
func (l *lane) Seek(seeks bridge.Seeks) {
	for _, p := range l.partitions {
		p.seek(l.source.from.Group, seeks[p.place()])
	}
}

// PlanSeek says what a seek would do to each partition that it concerns.
func (c *Cluster) PlanSeek(ctx context.Context, from *routes.From, earlier bridge.Seeks, target bridge.Target) (moves []bridge.Move, _ error) {
	layout, err := c.Layout(ctx)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(slices.Sorted(maps.Keys(layout.Family(from))), func(name string) bool { return target.Topic != "" && name != target.Topic })
	committed, committedErr := c.committed(ctx, from.Group)
	starts, startsErr := listOffsets(ctx, c.admin.ListStartOffsets, topics)
	ends, endsErr := listOffsets(ctx, c.admin.ListCommittedOffsets, topics)
	wanted, wantedErr := c.offsetsAt(ctx, target.Start, topics)
	if err := cmp.Or(committedErr, startsErr, endsErr, wantedErr); err != nil {
		return nil, err
	}
	for _, topic := range topics {
		for index := range int32(layout.Topics[topic].Partitions) {
			if target.Partition != nil && index != *target.Partition {
				continue
			}
			p, start, end := c.newPartition(layout, from.Group, topic, index), starts[topic][index].Offset, ends[topic][index].Offset
			offset, _ := committed.Lookup(topic, index)
			if _, err := p.resume(from.Group, offset); err != nil {
				return nil, fmt.Errorf("read the position of %s: %w", &p.Cursor, err)
			} else if p.foreign {
				return nil, &bridge.RequestError{Reason: fmt.Sprintf("another program has set the offset of %s; let the route run from there first", &p.Cursor)}
			}
			p.seek(from.Group, earlier[p.place()])
			move := bridge.Move{Source: p.String(), Place: p.place(), From: max(p.next.Load(), start), To: max(wanted[topic][index].Offset, start)}
			if target.Position != nil {
				if move.To = *target.Position; move.To < start || move.To > end {
					return nil, &bridge.RequestError{Reason: fmt.Sprintf("%s can be read from offset %d to %d, not from %d", move.Source, start, end, move.To)}
				}
			}
			move.Replays, move.Skips = max(move.From-move.To, 0), max(move.To-move.From, 0)
			moves = append(moves, move)
		}
	}
	switch {
	case len(moves) == 0:
		return nil, &bridge.RequestError{Reason: "the route reads no such topic or partition; it reads " + from.Family()}
	case len(moves) > 1 && target.Position != nil:
		return nil, &bridge.RequestError{Reason: "an offset belongs to one partition; name its topic and partition"}
	}
	return moves, nil
}
