package rig

import (
	"bytes"
	"context"
	"io"
	"time"
)

// Delay makes what crosses a new connection take this long each way.
func (p *Proxy) Delay(delay time.Duration) { p.delay.Store(int64(delay)) }

// delayLine passes on each write later, without holding up the next.
type delayLine struct {
	ctx    context.Context
	delay  time.Duration
	chunks chan chunk
}

type chunk struct {
	due   time.Time
	bytes []byte
}

func (p *Proxy) delayed(ctx context.Context, to io.Writer) io.Writer {
	line := delayLine{ctx, time.Duration(p.delay.Load()), make(chan chunk, 1024)}
	if line.delay == 0 {
		return to
	}
	p.work.Go(func() {
		for {
			select {
			case next := <-line.chunks:
				time.Sleep(time.Until(next.due))
				_, _ = to.Write(next.bytes) // the other direction notices a close
			case <-ctx.Done():
				return
			}
		}
	})
	return line
}

func (l delayLine) Write(text []byte) (int, error) {
	select {
	case l.chunks <- chunk{time.Now().Add(l.delay), bytes.Clone(text)}:
		return len(text), nil
	case <-l.ctx.Done():
		return 0, l.ctx.Err()
	}
}
