package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// drainTime is how long a write in progress may go on once its lane is to be given up.
const drainTime = 3 * time.Second

// Route moves messages from a source through stages to a sink.
type Route struct {
	Source Source
	// Join is nil unless the route makes other messages than it reads.
	Join   Join
	Stages []Stage
	// Memory is nil unless the route itself deduplicates.
	Memory Memory
	Sink   Sink
	Dead   Sink
	// Holds is nil for a route that never holds.
	Holds   Holds
	Orders  Orders
	Monitor *Monitor
	// Trace is nil unless settled messages are to be traced.
	Trace func(batch []Message, fetched time.Time)
	// HoldAfter is the number of bad messages in a row that holds a partition; 0 means never.
	HoldAfter int
	// MaxAge is the age at which a message is too old to deliver; 0 means never.
	MaxAge time.Duration
	// SaveFirst moves the source before each write, so that nothing is sent twice. Its lanes are [Saver]s.
	SaveFirst bool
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
		r.Monitor.owns.Store(true)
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

func (r *Route) drive(ctx context.Context, lane Lane) error {
	wanted, giveUp := context.WithCancelCause(lane.Context())
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() { giveUp(ctx.Err()) })()
	draining, cancel := withDrain(wanted)
	defer cancel()

	run := &laneRun{Route: r, lane: lane}
	order, err := run.open(wanted, func() { giveUp(fmt.Errorf("an operator has given a new order: %w", ErrReopen)) })
	if err != nil {
		return err
	} else if order.PausedBy != "" {
		r.Monitor.Pause(order.PausedBy)
		<-wanted.Done()
		return context.Cause(wanted)
	}
	r.Monitor.SetPhase(Running)
	drainer, drains := lane.(Drainer)
	patience := wanted
	if drains {
		patience = draining
	}
	for wanted.Err() == nil {
		batch, err := lane.Fetch(wanted)
		if err != nil {
			giveUp(err)
			break
		}
		if err := run.carry(patience, draining, batch); err != nil {
			return err
		}
		if err := run.reviewIfDue(wanted); err != nil {
			return err
		}
	}
	if drains && !errors.Is(context.Cause(wanted), ErrLost) {
		return errors.Join(context.Cause(wanted), run.carry(draining, draining, drainer.Drain(draining)))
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

// Process takes messages through the join and the stages, and returns what they have become.
func (r *Route) Process(ctx context.Context, batch []Message) (out []Message, err error) {
	for i := 0; i < len(batch) && err == nil; i++ {
		if r.Join != nil {
			out, err = r.expand(ctx, &batch[i], out)
		} else {
			out, err = batch, r.pass(ctx, &batch[i])
		}
	}
	return out, err
}

func (r *Route) expand(ctx context.Context, m *Message, out []Message) ([]Message, error) {
	if !m.Deliverable() {
		return append(out, *m), nil
	}
	made, err := r.Join.Expand(ctx, m, out)
	for i := len(out); i < len(made) && err == nil; i++ {
		err = r.stage(ctx, &made[i])
	}
	if err != nil {
		return out, err
	}
	return made, nil
}

func (r *Route) pass(ctx context.Context, m *Message) error {
	m.Out = Output{Value: m.Value, Headers: m.Headers}
	return r.stage(ctx, m)
}

func (r *Route) stage(ctx context.Context, m *Message) error {
	for _, stage := range r.Stages {
		if !m.Deliverable() {
			break
		}
		if err := stage.Process(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// Expire comes before each attempt to write, since a message also ages while the sink is down.
func (r *Route) Expire(batch []Message) {
	if r.MaxAge == 0 {
		return
	}
	now := time.Now()
	for i := range batch {
		r.expire(&batch[i], now)
	}
}

func (r *Route) expire(m *Message, now time.Time) {
	if age := now.Sub(m.Time); m.Deliverable() && r.MaxAge > 0 && age > r.MaxAge {
		reason := fmt.Errorf("the message is %s old, past from.max_age of %s", age.Round(time.Millisecond), r.MaxAge)
		m.Fault = &Fault{Stage: "max_age", Reason: reason, Routine: true}
	}
}
