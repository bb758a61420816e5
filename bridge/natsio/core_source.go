package natsio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
	"kanat/routes"
)

const (
	// coreOverhead is what a message costs in memory beside its bytes, on all its way to Kafka.
	coreOverhead = 1 << 10
	maxCoreBatch = 8192
	coreIdle     = 4 * time.Second
)

// CoreSource reads subjects as one member of a queue group.
type CoreSource struct {
	conn    *Conn
	from    *routes.From
	monitor *bridge.Monitor
	// responder is nil unless the messages are requests. Without one, nothing is ever answered.
	responder *Responder
}

// NewCoreSource returns the source for one route.
func (c *Conn) NewCoreSource(route *routes.Route, responder *Responder, monitor *bridge.Monitor) *CoreSource {
	return &CoreSource{c, &route.From, monitor, responder}
}

// Acquire implements [bridge.Source].
func (s *CoreSource) Acquire(ctx context.Context) (bridge.Lane, error) {
	return &coreLane{CoreSource: s, cursor: &bridge.Cursor{ID: bridge.CursorID(rand.Text()), Stream: "core"}, wake: make(chan struct{}, 1)}, ctx.Err()
}

// Close implements [bridge.Source].
func (s *CoreSource) Close() {
	if s.responder != nil {
		s.responder.close()
	}
}

// coreLane is one subscription, on one connection.
type coreLane struct {
	*CoreSource
	cursor     *bridge.Cursor
	link       *link
	sub        *nats.Subscription
	stopDenial func()
	batch      []bridge.Message
	keys       bridge.Arena
	count      int64
	wake       chan struct{}

	mu      sync.Mutex
	arrived []arrival
	// bytes is the cost of what has arrived and of the batch in hand, which is inHand of it.
	bytes, inHand int64
	denied        error
}

type arrival struct {
	*nats.Msg
	at time.Time
	// id is a request's correlation id.
	id []byte
}

func cost(msg *nats.Msg) int64 { return int64(msg.Size()) + coreOverhead }

func (l *coreLane) Context() context.Context        { return context.Background() }
func (l *coreLane) Owned(ctx context.Context) error { return ctx.Err() }
func (l *coreLane) Cursors(context.Context) ([]*bridge.Cursor, error) {
	return []*bridge.Cursor{l.cursor}, nil
}
func (l *coreLane) Pause(*bridge.Cursor)     {}
func (l *coreLane) Advance([]*bridge.Cursor) {}

// Start comes once Kafka is ready, so that until then the other instances get the messages.
func (l *coreLane) Start(ctx context.Context) (err error) {
	if l.responder != nil {
		if err := l.responder.await(ctx); err != nil {
			return err
		}
	}
	if l.link, err = l.conn.link(ctx); err != nil {
		return err
	}
	l.unsubscribe()
	l.denied = nil
	l.stopDenial = l.conn.denials.listeners.add(func(d denial) {
		if !d.publish && d.subject == l.from.Subject {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.denied = errDenied(d.cause)
			bridge.Notify(l.wake)
		}
	})
	if l.sub, err = l.link.QueueSubscribe(l.from.Subject, l.from.Queue, l.arrive); err != nil {
		return err
	}
	// The callback never waits, so the only buffer that fills is the lane's.
	err = errors.Join(l.sub.SetPendingLimits(-1, -1), l.conn.flush(ctx, l.link))
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.denied, err)
}

func (l *coreLane) arrive(msg *nats.Msg) {
	if l.isOwn(msg) && strings.HasSuffix(msg.Reply, probeToken) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A message larger than the whole buffer passes while that is empty.
	next, full := arrival{Msg: msg, at: time.Now()}, l.bytes > 0 && l.bytes+cost(msg) > l.from.Buffer.Bytes
	var err error
	if l.responder != nil {
		next.id, err = l.responder.admit(msg.Reply, full)
	} else if full {
		err = errBufferFull
	}
	if err != nil {
		l.monitor.Drop(1, err.Error())
		return
	}
	if l.arrived, l.bytes = append(l.arrived, next), l.bytes+cost(msg); len(l.arrived) == 1 {
		bridge.Notify(l.wake)
	}
}

var errBufferFull = errors.New("from.buffer is full, since Kafka takes the messages more slowly than they come")

// isOwn knows what this bridge has published to a stream, which a subscriber sees too.
func (l *coreLane) isOwn(msg *nats.Msg) bool {
	return msg.Reply != "" && strings.HasPrefix(msg.Reply, l.conn.config().InboxPrefix()+".")
}

func (l *coreLane) Fetch(ctx context.Context) ([]bridge.Message, error) {
	if l.take(maxCoreBatch); len(l.batch) > 0 {
		return l.batch, nil
	}
	select {
	case <-l.wake:
	case <-time.After(coreIdle):
	case <-l.link.closed:
		return nil, errors.Join(l.link.errClosed(), bridge.ErrReopen)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	l.mu.Lock()
	denied := l.denied
	l.mu.Unlock()
	if denied != nil {
		return nil, errors.Join(denied, bridge.ErrReopen)
	}
	l.take(maxCoreBatch)
	return l.batch, nil
}

func (l *coreLane) take(limit int) {
	l.mu.Lock()
	taken := l.arrived[:min(len(l.arrived), limit)]
	l.arrived, l.bytes, l.inHand = l.arrived[len(taken):], l.bytes-l.inHand, 0
	l.mu.Unlock()
	clear(l.batch)
	l.batch = slices.Grow(l.batch[:0], len(taken))[:len(taken)]
	for i, next := range taken {
		l.count, l.inHand = l.count+1, l.inHand+cost(next.Msg)
		m, read := &l.batch[i], l.conn.readEndpoint(next.Subject)
		m.Cursor, m.Position.Offset, m.Time, m.Path = l.cursor, l.count, next.at, arrivedAt(read, next.Msg)
		if l.isOwn(next.Msg) {
			m.Path = bridge.Path(bridge.Adopt(next.Header.Get(bridge.PathHeader)).AppendNext(nil, read))
		}
		if restore(m, next.Subject, next.Header, next.Data, &l.keys); next.id != nil {
			m.Time, m.Headers = next.at, bridge.WithHeader(m.Headers, l.responder.correlation, next.id)
		}
	}
	clear(taken)
}

// Drain implements [bridge.Drainer]: it takes what the server has sent by the time it hears of the end.
func (l *coreLane) Drain(ctx context.Context) []bridge.Message {
	ended := l.sub.StatusChanged(nats.SubscriptionClosed)
	if l.sub.Drain() == nil {
		select {
		case <-ended:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	l.take(math.MaxInt)
	return l.batch
}

func (l *coreLane) unsubscribe() {
	if l.sub != nil {
		_ = l.sub.Unsubscribe() // fails only if it is closed already
	}
	if l.stopDenial != nil {
		l.stopDenial()
	}
}

func (l *coreLane) Close() {
	l.unsubscribe()
	l.mu.Lock()
	defer l.mu.Unlock()
	left := len(l.arrived)
	for i := range l.batch {
		if l.batch[i].Outcome == bridge.Pending {
			left++
		}
	}
	if left > 0 {
		l.monitor.Log.Warn("the route stopped before Kafka had taken all its messages", "dropped", left)
		l.monitor.Drop(left, "the route stopped")
	}
}
