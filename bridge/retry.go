package bridge

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// retry repeats an attempt until it succeeds or the lane ends, and shows why the route waits.
func (r *Route) retry(ctx context.Context, attempt func() error) error {
	return r.Monitor.retry(ctx, Delivery, attempt)
}

func (m *Monitor) retry(ctx context.Context, aspect Aspect, attempt func() error) error {
	var pause backoff
	for {
		err := attempt()
		switch {
		case err == nil:
			if pause.last > 0 {
				m.Report(aspect, nil)
			}
			return nil
		case errors.Is(err, ErrLost), errors.Is(err, ErrReopen):
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrRefused):
			continue
		}
		if !errors.Is(err, ErrWaiting) || pause.last == maxBackoff {
			m.Report(aspect, err)
			m.retries.Inc()
		}
		if !pause.wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// backoff doubles a wait up to maxBackoff, with jitter so that routes do not retry in step.
type backoff struct{ last time.Duration }

func (b *backoff) reset() { b.last = 0 }

func (b *backoff) wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, minBackoff), maxBackoff)
	return Sleep(ctx, b.last/2+rand.N(b.last/2))
}

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// UntilTick returns the time to the clock's next multiple of a period. Routes that wake together cost
// a process much less than the same number one by one.
func UntilTick(period time.Duration) time.Duration {
	return time.Until(time.Now().Truncate(period).Add(period))
}

// Notify wakes whoever waits, now or next, on a channel with room for one.
func Notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
