package bridge

import (
	"context"
	"fmt"
	"time"
)

const (
	// stampEvery is how often idle partitions get a fresh floor, which keeps tail scans short.
	stampEvery = 5 * time.Second
	// maxOutputBytes splits a batch whose payloads grow as they are converted.
	maxOutputBytes = 12 << 20
	// joinedOverhead is what one more message costs in memory beside its payload.
	joinedOverhead = 600
)

// laneRun is a route at work on one lane.
type laneRun struct {
	*Route
	lane    Lane
	cursors []*Cursor
	moved   []*Cursor
	joined  []Message
	stamped time.Time
	// listed is true while one of the cursors is, or is about to be, in the route's list of holds.
	listed   bool
	reviewed time.Time
}

// open makes the floors durable before anything is sent above them.
func (r *laneRun) open(ctx context.Context, replaced func()) (order Order, _ error) {
	ordered := false
	err := r.retry(ctx, func() (err error) {
		if r.cursors, err = r.lane.Cursors(ctx); err != nil {
			return err
		}
		if !ordered {
			if order, err = r.Orders(ctx, replaced); err != nil {
				return err
			}
			ordered = true
		}
		if seeker, ok := r.lane.(Seeker); ok {
			seeker.Seek(order.Seeks)
		}
		if order.PausedBy != "" {
			return nil
		}
		if err := r.Sink.Resume(ctx, r.cursors, r.lane.Owned); err != nil {
			return err
		}
		if err := r.Dead.Resume(ctx, r.cursors, r.lane.Owned); err != nil {
			return fmt.Errorf("dead letters: %w", err)
		}
		if r.Memory != nil {
			if err := r.Memory.Resume(ctx, r.cursors, r.lane.Owned); err != nil {
				return err
			}
		}
		if err := r.reviewHolds(ctx); err != nil {
			return err
		}
		r.stamp(r.cursors)
		return r.lane.Start(ctx)
	})
	return order, err
}

// carry takes a batch to its end, in parts if need be. Only a write may outlast wanted.
func (r *laneRun) carry(wanted, draining context.Context, batch []Message) error {
	for fetched := time.Now(); ; {
		var part []Message
		if err := r.retry(wanted, func() (err error) { part, batch, err = r.process(wanted, batch); return err }); err != nil {
			return err
		}
		if err := r.retry(wanted, func() error { return r.settle(draining, part) }); err != nil {
			return err
		}
		r.Monitor.settled(part, time.Since(fetched))
		if r.Trace != nil {
			r.Trace(part, fetched)
		}
		r.advance(part)
		if len(batch) == 0 || wanted.Err() != nil {
			return context.Cause(wanted)
		}
	}
}

// process sees to as much of the batch's start as it can, and returns what that has become and the
// rest of the batch. It fails only if it could see to nothing.
func (r *laneRun) process(ctx context.Context, batch []Message) (part, rest []Message, err error) {
	for _, stage := range r.Stages {
		if idler, ok := stage.(Idler); ok && len(batch) == 0 {
			idler.Idle()
		}
	}
	r.joined = Reuse(r.joined, len(r.joined))
	done, received, suspect := 0, 0, false
	for size := 0; done < len(batch) && size < maxOutputBytes && !suspect; done++ {
		m, first := &batch[done], len(r.joined)
		if m.Cursor.hold != nil {
			m.Outcome = Withheld
		}
		pending := m.Outcome == Pending
		if r.Join != nil {
			r.joined, err = r.expand(ctx, m, r.joined)
		} else if pending {
			err = r.pass(ctx, m)
		}
		if err != nil && done == 0 {
			return nil, batch, err
		} else if err != nil {
			break
		}
		if size += len(m.Out.Value); pending {
			received++
		}
		for i := first; i < len(r.joined); i++ {
			// A join that keeps state must not see what lies behind a message that may turn out a hold.
			made := &r.joined[i]
			size, suspect = size+joinedOverhead+len(made.Out.Value), suspect || made.Fault != nil && !made.Fault.Routine
		}
	}
	r.Monitor.received.Add(float64(received))
	if r.Join == nil {
		return batch[:done], batch[done:], nil
	}
	if done == len(batch) && !suspect {
		r.joined = r.Join.Tick(r.cursors[0], r.joined)
	}
	return r.joined, batch[done:], nil
}

// settle writes dead letters first. A later message of the same key in the stream then proves that
// the letter was stored too.
func (r *laneRun) settle(ctx context.Context, batch []Message) error {
	for i := 0; r.Memory != nil && i < len(batch); i++ {
		// What a message repeats may have turned out bad since.
		if m := &batch[i]; m.Screened && m.Outcome != Withheld {
			m.Outcome, m.Screened = Pending, false
		}
	}
	if err := r.Sink.Prepare(ctx, batch); err != nil {
		return err
	}
	r.Expire(batch)
	if err := r.Dead.Prepare(ctx, batch); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	r.holdBadRuns(batch)
	if r.Memory != nil {
		if err := r.Memory.Screen(ctx, batch); err != nil {
			return err
		}
	}
	if err := r.Dead.Write(ctx, batch); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	if saver, ok := r.lane.(Saver); ok && r.SaveFirst {
		r.move(batch)
		if err := saver.Save(ctx); err != nil {
			return err
		}
	}
	return r.Sink.Write(ctx, batch)
}

func (r *laneRun) advance(batch []Message) {
	if r.Memory != nil {
		r.Memory.Keep()
	}
	for i := range batch {
		if m := &batch[i]; m.Outcome != Withheld {
			m.Cursor.badRun = extendRun(m.Cursor.badRun, m)
		}
	}
	r.move(batch)
}

func (r *laneRun) move(batch []Message) {
	r.moved = r.moved[:0]
	for i := range batch {
		m := &batch[i]
		if m.Outcome == Withheld {
			continue
		}
		if m.Position.Left == 0 {
			m.Cursor.Settled = m.Position
		}
		if !m.Cursor.moved {
			m.Cursor.moved = true
			r.moved = append(r.moved, m.Cursor)
		}
	}
	cursors := r.moved
	if time.Since(r.stamped) > stampEvery {
		cursors, r.stamped = r.cursors, time.Now()
	}
	r.stamp(cursors)
	r.lane.Advance(cursors)
}

func (r *laneRun) stamp(cursors []*Cursor) {
	for _, cursor := range cursors {
		cursor.moved = false
		r.Sink.Stamp(cursor)
		// Letters may have been written behind a hold, and the next owner must find them.
		if cursor.hold == nil {
			r.Dead.Stamp(cursor)
		}
	}
}
