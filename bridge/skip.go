package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const reviewEvery = time.Second

// Hold is a partition or stream that stands at a bad message. Its JSON names are a released format.
type Hold struct {
	Cursor    string   `json:"cursor"`
	Topic     string   `json:"topic,omitempty"`
	Partition int32    `json:"partition"`
	Position  Position `json:"position"`
	Reason    string   `json:"reason"`
	// SkipBelow is set by kanat skip to the source's end at that moment. The run of bad messages may
	// then become dead letters, but no further than that.
	SkipBelow int64 `json:"skip_below,omitempty"`
}

// Holds changes a route's list of holds, which its instances and its operator share, and returns
// the list as it then is.
type Holds func(ctx context.Context, change func([]Hold) []Hold) ([]Hold, error)

// reviewHolds lists this lane's holds, strikes those that it has passed, and takes up skips.
func (r *laneRun) reviewHolds(ctx context.Context) error {
	if r.Holds == nil {
		return nil
	}
	type place struct {
		topic     string
		partition int32
	}
	own, places := map[string]*Cursor{}, map[place]bool{}
	for _, cursor := range r.cursors {
		own[cursor.ID], places[place{cursor.Topic, cursor.Partition}] = cursor, true
	}
	r.reviewed = time.Now()
	holds, err := r.Holds(ctx, func(holds []Hold) []Hold {
		holds = slices.DeleteFunc(holds, func(h Hold) bool {
			c := own[h.Cursor]
			if c == nil {
				return places[place{h.Topic, h.Partition}] // it is from before a seek, or from a deleted namesake
			}
			return c.Settled.Compare(h.Position) >= 0 || c.hold != nil && c.hold.Position != h.Position
		})
		for _, c := range r.cursors {
			if c.hold != nil && !slices.ContainsFunc(holds, func(h Hold) bool { return h.Cursor == c.ID }) {
				holds = append(holds, *c.hold)
			}
		}
		return holds
	})
	if err != nil {
		return err
	}
	r.listed = false
	for _, h := range holds {
		c := own[h.Cursor]
		if r.listed = r.listed || c != nil; c == nil || h.SkipBelow == 0 {
			continue
		}
		if c.skip = &h; c.hold != nil {
			r.Monitor.Log.Warn("skipping bad messages, as asked", "source", c.String(), c.Unit(), h.Position.Offset)
			return fmt.Errorf("a hold was released: %w", ErrReopen)
		}
	}
	return nil
}

// reviewIfDue costs a lane with no holds nothing. A review that fails waits for the next.
func (r *laneRun) reviewIfDue(ctx context.Context) error {
	if !r.listed || time.Since(r.reviewed) < reviewEvery {
		return nil
	}
	if err := r.reviewHolds(ctx); errors.Is(err, ErrReopen) {
		return err
	}
	return nil
}

// excuse keeps the run of bad messages that the operator has skipped from holding its partition again.
func (r *laneRun) excuse(batch []Message) {
	for i := range batch {
		m := &batch[i]
		switch skip := m.Cursor.skip; {
		case skip == nil || m.Outcome == Marker || m.Position.Offset < skip.Position.Offset:
		case m.Fault != nil && m.Position.Offset < skip.SkipBelow:
			m.Fault.Routine = true
		case m.Position.Offset != skip.Position.Offset: // a sink may yet refuse the held message itself
			skip.SkipBelow = min(skip.SkipBelow, m.Position.Offset)
		}
	}
}
