package bridge

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Ask sends a message as a request, and returns its reply or rejects it. After an error the request
// has reached no one. Many goroutines call it at once.
type Ask func(ctx context.Context, m *Message) (*Reply, error)

const (
	// callsPerSlot is how far the reading may be ahead of the asking, so that a busy key leaves room for others.
	callsPerSlot = 16
	maxCallBytes = 32 << 20
	askingIdle   = 4 * time.Second
)

// AskFirst makes the route ask about each message as soon as it is read, and carry it on with its
// reply once all before it in its partition have theirs. A slow request thus delays no other.
func (r *Route) AskFirst(ask Ask, concurrency int) {
	r.Source = &askingSource{r.Source, Route{Stages: r.Stages, MaxAge: r.MaxAge, Monitor: r.Monitor}, ask, concurrency}
	r.Stages, r.MaxAge = nil, 0
}

type askingSource struct {
	Source
	front       Route
	ask         Ask
	concurrency int
}

func (s *askingSource) Acquire(ctx context.Context) (Lane, error) {
	inner, err := s.Source.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	l := &askingLane{Lane: inner, source: s, calls: newCalls(s.concurrency), news: make(chan struct{}, 1), room: make(chan struct{}, 1)}
	l.asking, l.stopAsking = context.WithCancel(context.Background())
	l.reading, l.stopReading = context.WithCancelCause(l.asking)
	return l, nil
}

type askingLane struct {
	Lane
	source *askingSource
	batch  []Message

	asking, reading context.Context
	stopAsking      context.CancelFunc
	stopReading     context.CancelCauseFunc
	reader, askers  sync.WaitGroup
	news, room      chan struct{}

	mu    sync.Mutex
	calls *calls
}

func (l *askingLane) Seek(seeks Seeks) {
	if seeker, ok := l.Lane.(Seeker); ok {
		seeker.Seek(seeks)
	}
}

func (l *askingLane) Start(ctx context.Context) error {
	if err := l.Lane.Start(ctx); err != nil {
		return err
	}
	l.reader.Go(func() { l.stopReading(l.read(l.reading)) })
	return nil
}

func (l *askingLane) read(ctx context.Context) error {
	front := &l.source.front
	for {
		batch, err := l.Lane.Fetch(ctx)
		if err != nil {
			return err
		}
		for i := range batch {
			c := &call{Message: batch[i]}
			if c.Headers = slices.Clone(c.Headers); c.Deliverable() {
				if err := front.Monitor.retry(ctx, Asking, func() error { return front.pass(ctx, &c.Message) }); err != nil {
					return err
				}
			}
			if c.Outcome == Filtered {
				front.Monitor.received.Inc() // the route loop counts only what is still pending
			}
			for full := l.change(func() { l.calls.add(c) }); full; full = l.change(func() {}) {
				select {
				case <-l.room:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
	}
}

// change then starts the calls that may start, and reports whether no more should be added.
func (l *askingLane) change(apply func()) (full bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	for c := range l.calls.startable {
		l.askers.Go(func() { l.make(c) })
	}
	if l.calls.hasAnswered() {
		Notify(l.news)
	}
	return l.calls.isFull()
}

func (l *askingLane) make(c *call) {
	front := &l.source.front
	err := front.Monitor.retry(l.asking, Asking, func() (err error) {
		if front.expire(&c.Message, time.Now()); c.Deliverable() {
			c.Reply, err = l.source.ask(l.asking, &c.Message)
		}
		return err
	})
	if err == nil {
		l.change(func() { l.calls.finish(c) })
	}
}

func (l *askingLane) Fetch(ctx context.Context) ([]Message, error) {
	select {
	case <-l.news:
	case <-time.After(askingIdle):
	case <-l.reading.Done():
		return nil, context.Cause(l.reading)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return l.take(), nil
}

func (l *askingLane) take() []Message {
	clear(l.batch)
	l.change(func() { l.batch = l.calls.takeAnswered(l.batch[:0]) })
	Notify(l.room)
	return l.batch
}

// Drain waits a while for the requests that are under way, so that the next owner need not repeat them.
func (l *askingLane) Drain(ctx context.Context) []Message {
	l.stopReading(nil)
	l.reader.Wait()
	l.change(l.calls.dropUnstarted)
	waiting, cancel := context.WithTimeout(ctx, drainTime*2/3)
	defer cancel()
	defer context.AfterFunc(waiting, l.stopAsking)()
	l.askers.Wait()
	return l.take()
}

func (l *askingLane) Close() {
	l.stopAsking()
	l.reader.Wait()
	l.askers.Wait()
	l.Lane.Close()
}
