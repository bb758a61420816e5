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
	var pause backoff
	for {
		err := attempt()
		switch {
		case err == nil:
			r.Monitor.Report(Delivery, nil)
			return nil
		case errors.Is(err, ErrLost), errors.Is(err, ErrReopen):
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrRefused):
			continue
		}
		if !errors.Is(err, ErrWaiting) || pause.last == maxBackoff {
			r.Monitor.Report(Delivery, err)
			r.Monitor.retries.Inc()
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
