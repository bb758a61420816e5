package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// drainTime is how long a write in progress may go on once its lane is to be given up.
	drainTime = 3 * time.Second
	// stampEvery is how often idle partitions get a fresh floor, which keeps tail scans short.
	stampEvery = 5 * time.Second
)

// Route moves messages from a source through stages to a sink.
type Route struct {
	Source  Source
	Stages  []Stage
	Sink    Sink
	Dead    Sink
	Monitor *Monitor
	// HoldAfter is the number of bad messages in a row that holds a partition; 0 means never.
	HoldAfter int
	// MaxAge is the age at which a message is too old to deliver; 0 means never.
	MaxAge time.Duration
}

// Run carries messages until the context ends, then drains. It outlasts every failure.
func (r *Route) Run(ctx context.Context) {
	defer r.Source.Close()
	var pause backoff
	for {
		lane, err := r.Source.Acquire(ctx)
		if err != nil {
			return
		}
		began := time.Now()
		err = r.drive(ctx, lane)
		r.Sink.Release()
		r.Dead.Release()
		lane.Close()
		r.Monitor.endLane()
		r.Monitor.Log.Debug("lane ended", "cause", err)
		if time.Since(began) > maxBackoff {
			pause.reset()
		}
		if errors.Is(err, ErrReopen) {
			pause.wait(ctx)
		}
	}
}

// laneRun is a route at work on one lane.
type laneRun struct {
	*Route
	lane    Lane
	cursors []*Cursor
	moved   []*Cursor
	stamped time.Time
}

func (r *Route) drive(ctx context.Context, lane Lane) error {
	wanted, giveUp := context.WithCancelCause(lane.Context())
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() { giveUp(ctx.Err()) })()
	draining, cancel := withDrain(wanted)
	defer cancel()

	run := &laneRun{Route: r, lane: lane}
	if err := run.open(wanted); err != nil {
		return err
	}
	r.Monitor.SetPhase(Running)
	for wanted.Err() == nil {
		batch, err := lane.Fetch(wanted)
		if err != nil {
			return err
		}
		fetched := time.Now()
		run.process(batch)
		if err := r.retry(wanted, func() error { return run.settle(draining, batch) }); err != nil {
			return err
		}
		r.Monitor.settled(batch, time.Since(fetched))
		run.advance(batch)
	}
	return context.Cause(wanted)
}

// withDrain returns a context that outlives wanted by drainTime, unless the lane is lost.
func withDrain(wanted context.Context) (context.Context, context.CancelFunc) {
	draining, cancel := context.WithCancel(context.WithoutCancel(wanted))
	context.AfterFunc(wanted, func() {
		if errors.Is(context.Cause(wanted), ErrLost) {
			cancel()
			return
		}
		time.AfterFunc(drainTime, cancel)
	})
	return draining, cancel
}

// open makes the floors durable before anything is sent above them.
func (r *laneRun) open(ctx context.Context) error {
	return r.retry(ctx, func() (err error) {
		if r.cursors, err = r.lane.Cursors(ctx); err != nil {
			return err
		}
		if err := r.Sink.Resume(ctx, r.cursors, r.lane.Owned); err != nil {
			return err
		}
		if err := r.Dead.Resume(ctx, r.cursors, r.lane.Owned); err != nil {
			return fmt.Errorf("dead letters: %w", err)
		}
		r.stamp(r.cursors)
		return r.lane.Start(ctx)
	})
}

func (r *laneRun) process(batch []Message) {
	received := 0
	for i := range batch {
		m := &batch[i]
		if m.Cursor.held {
			m.Outcome = Withheld
		}
		if m.Outcome == Pending {
			received++
		}
		for _, stage := range r.Stages {
			if m.Deliverable() {
				stage.Process(m)
			}
		}
	}
	r.Monitor.received.Add(float64(received))
}

// settle writes dead letters first. A later message of the same key in the stream then proves that
// the letter was stored too.
func (r *laneRun) settle(ctx context.Context, batch []Message) error {
	if err := r.Sink.Prepare(ctx, batch); err != nil {
		return err
	}
	if err := r.Dead.Prepare(ctx, batch); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	r.expire(batch)
	r.holdBadRuns(batch)
	if err := r.Dead.Write(ctx, batch); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	return r.Sink.Write(ctx, batch)
}

// expire runs before each attempt to write, since a message also ages while the sink is down.
func (r *laneRun) expire(batch []Message) {
	if r.MaxAge == 0 {
		return
	}
	now := time.Now()
	for i := range batch {
		if m := &batch[i]; m.Deliverable() && now.Sub(m.Time) > r.MaxAge {
			reason := fmt.Errorf("the message is %s old, past from.max_age of %s", now.Sub(m.Time).Round(time.Millisecond), r.MaxAge)
			m.Fault = &Fault{Stage: "max_age", Reason: reason, Routine: true}
		}
	}
}

func (r *laneRun) advance(batch []Message) {
	r.moved = r.moved[:0]
	for i := range batch {
		m := &batch[i]
		if m.Outcome == Withheld {
			continue
		}
		m.Cursor.Settled, m.Cursor.badRun = m.Position, extendRun(m.Cursor.badRun, m)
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
		if !cursor.held {
			r.Dead.Stamp(cursor)
		}
	}
}
