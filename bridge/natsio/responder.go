package natsio

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"kanat/bridge"
	"kanat/routes"
)

// lastRepliesFor is how long a stopping instance waits for the replies that it still owes.
const lastRepliesFor = 3 * time.Second

// Tail reads a topic from its end until it fails, and calls placed once it can miss nothing new.
type Tail func(ctx context.Context, visit func([]bridge.Message) error, placed func(time.Time)) error

// Responder answers the requests that a route writes to Kafka, each once. Only it knows their reply
// subjects; Kafka sees a random id. It is also where the route's bad messages go.
type Responder struct {
	conn        *Conn
	from        *routes.From
	correlation string
	monitor     *bridge.Monitor
	counters    map[bridge.ReplyOutcome]prometheus.Counter

	placed chan struct{}
	stop   context.CancelFunc
	tasks  sync.WaitGroup

	mu      sync.Mutex
	pending map[string]pending
}

type pending struct {
	subject  string
	deadline *time.Timer
}

// NewResponder starts to read the replies. Every instance reads them all, and picks out its own.
func (c *Conn) NewResponder(route *routes.Route, replies Tail, monitor *bridge.Monitor) *Responder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Responder{
		conn: c, from: &route.From, correlation: route.Reply.CorrelationHeader, monitor: monitor,
		counters: monitor.Requests(bridge.OK, bridge.Refused, bridge.Timeout, bridge.Overloaded),
		placed:   make(chan struct{}), stop: stop, pending: map[string]pending{},
	}
	placed := sync.OnceFunc(func() { close(r.placed) })
	r.tasks.Go(func() {
		for ok := true; ok; ok = bridge.Sleep(ctx, watchEvery) {
			err := replies(ctx, r.match, func(time.Time) { placed(); monitor.Report(bridge.Joining, nil) })
			if ctx.Err() == nil {
				monitor.Report(bridge.Joining, fmt.Errorf("read the replies: %w", err))
			}
		}
	})
	return r
}

func (r *Responder) await(ctx context.Context) error {
	select {
	case <-r.placed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var (
	errNoReplySubject = errors.New("a message has no reply subject that Kanat may answer, so it is no request")
	errOverloaded     = errors.New("too many requests are waiting")
)

// admit returns a request's correlation id, and starts its deadline.
func (r *Responder) admit(subject string, full bool) ([]byte, error) {
	if !r.mayAnswer(subject) {
		return nil, errNoReplySubject
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if full || len(r.pending) >= r.from.MaxPending {
		r.send(subject, bridge.Overloaded, refusal(bridge.CodeOverloaded, errOverloaded.Error()))
		return nil, errOverloaded
	}
	id := rand.Text()
	r.pending[id] = pending{subject, time.AfterFunc(r.from.Timeout.Duration, func() { r.expire(id) })}
	return []byte(id), nil
}

// mayAnswer keeps an asker from using Kanat's rights: on JetStream's API, its state or its streams.
func (r *Responder) mayAnswer(subject string) bool {
	for _, stream := range r.conn.config().Streams {
		if routes.OverlapsAny(subject, stream.Subjects) {
			return false
		}
	}
	return subject != "" && subject[0] != '$' && !routes.Covers(routes.JournalSubjects, subject)
}

func (r *Responder) expire(id string) {
	r.answer(id, bridge.Timeout, func() *nats.Msg { return refusal(bridge.CodeTimeout, "no reply from Kafka in time") })
}

func (r *Responder) match(records []bridge.Message) error {
	var e envelope
	for i := range records {
		m, outcome := &records[i], bridge.OK
		if m.Header(bridge.ErrorHeader) != nil {
			outcome = bridge.Refused
		}
		r.answer(string(m.Header(r.correlation)), outcome, func() *nats.Msg {
			msg := &nats.Msg{Header: e.wrap(m, &bridge.Output{Headers: m.Headers}, bridge.Endpoint{}), Data: m.Value}
			for _, name := range []string{nats.MsgIdHdr, bridge.PathHeader, escapeName(bridge.ErrorHeader), escapeName(bridge.ErrorCodeHeader)} {
				delete(msg.Header, name)
			}
			return withError(msg, m)
		})
	}
	return nil
}

// withError adds the only headers of NATS's own that data may set.
func withError(msg *nats.Msg, from *bridge.Message) *nats.Msg {
	for _, name := range []string{bridge.ErrorHeader, bridge.ErrorCodeHeader} {
		if value := from.Header(name); value != nil {
			msg.Header.Set(name, string(appendValue(nil, value)))
		}
	}
	return msg
}

func refusal(code, reason string) *nats.Msg {
	return withError(nats.NewMsg(""), &bridge.Message{Headers: bridge.Refusal(code, reason).Headers})
}

// answer does nothing for a request that is not this instance's, or has had its answer.
func (r *Responder) answer(id string, outcome bridge.ReplyOutcome, build func() *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request, waits := r.pending[id]; waits {
		delete(r.pending, id)
		request.deadline.Stop()
		r.send(request.subject, outcome, build())
	}
}

// send leaves the asker to its own timeout if NATS is down.
func (r *Responder) send(subject string, outcome bridge.ReplyOutcome, msg *nats.Msg) {
	if l := r.conn.open(); l != nil {
		if msg.Subject = subject; errors.Is(l.PublishMsg(msg), nats.ErrMaxPayload) {
			r.send(subject, bridge.Refused, refusal(bridge.CodeBadReply, "the reply is over the server's max_payload"))
			return
		}
	}
	r.counters[outcome].Inc()
}

func (r *Responder) waiting() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.pending))
}

func (r *Responder) close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastRepliesFor)
	defer cancel()
	for len(r.waiting()) > 0 && bridge.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	r.stop()
	r.tasks.Wait()
	for _, id := range r.waiting() {
		r.expire(id)
	}
	if l := r.conn.open(); l != nil {
		_ = l.FlushTimeout(time.Second) // the askers have timeouts of their own
	}
}

// Write implements [bridge.Sink]: a bad request is refused, and needs no dead letter.
func (r *Responder) Write(_ context.Context, batch []bridge.Message) error {
	for i := range batch {
		if m := &batch[i]; m.Bad() {
			if m.Outcome = bridge.Dropped; !m.Fault.Routine { // one that is too old has its deadline
				r.answer(string(m.Header(r.correlation)), bridge.Refused, func() *nats.Msg { return refusal(bridge.CodeBadRequest, m.Fault.String()) })
			}
		}
	}
	return nil
}

// Resume implements [bridge.Sink].
func (r *Responder) Resume(context.Context, []*bridge.Cursor, bridge.Guard) error { return nil }

// Prepare implements [bridge.Sink].
func (r *Responder) Prepare(context.Context, []bridge.Message) error { return nil }

// Stamp implements [bridge.Sink].
func (r *Responder) Stamp(*bridge.Cursor) {}

// Release implements [bridge.Sink].
func (r *Responder) Release() {}
