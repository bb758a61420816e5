package natsio

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

// coreEndpoint ends the path of what Kanat publishes on Core NATS. Such a subject has no identity,
// so this only tells a reader that the path is the message's own.
func coreEndpoint(subject string) bridge.Endpoint { return bridge.NewEndpoint("core", subject) }

// readEndpoint says that this bridge has read a message on a subject. Another bridge may serve
// another NATS, where the same subject is a new place.
func (c *Conn) readEndpoint(subject string) bridge.Endpoint {
	return bridge.NewEndpoint(c.config().Name, subject)
}

// arrivedAt returns the path of a message that was read at an endpoint.
func arrivedAt(at bridge.Endpoint, msg *nats.Msg) bridge.Path {
	carried := msg.Header.Get(bridge.PathHeader)
	path := at.Path().Resume(carried)
	if carried != "" && !path.IsLong() {
		if published := coreEndpoint(msg.Subject).Path().Resume(carried); published.IsLong() {
			return bridge.Path(published.AppendNext(nil, at))
		}
	}
	return path
}

// coreMessage returns what to publish for a message, with headers that are valid until the envelope's next use.
func coreMessage(e *envelope, m *bridge.Message) nats.Msg {
	return nats.Msg{Subject: m.Out.Target, Header: e.wrap(m, &m.Out, coreEndpoint(m.Out.Target)), Data: m.Out.Value}
}

// checkCore rejects a message that the server would not take.
func checkCore(l *link, e *envelope, m *bridge.Message) {
	limit := int(l.MaxPayload())
	if len(m.Out.Target) > maxSubjectSize {
		rejectSubject(m)
	} else if headerBound(m)+len(m.Out.Value) > limit {
		if size := headerSize(coreMessage(e, m).Header) + len(m.Out.Value); size > limit {
			m.Reject("write", fmt.Errorf("the message takes %d bytes with its headers, over the max_payload of %d", size, limit))
		}
	}
}

// CoreSink publishes each message at most once, to whoever is listening.
type CoreSink struct {
	conn     *Conn
	link     *link
	envelope envelope
}

// NewCoreSink returns the sink for one route.
func (c *Conn) NewCoreSink() *CoreSink { return &CoreSink{conn: c} }

// Has implements [bridge.ReplaySink]. Nothing tells what an interrupted replay had published.
func (s *CoreSink) Has(*bridge.Message) bool { return false }

// Stamp implements [bridge.Sink].
func (s *CoreSink) Stamp(*bridge.Cursor) {}

// Release implements [bridge.Sink].
func (s *CoreSink) Release() {}

// Resume implements [bridge.Sink].
func (s *CoreSink) Resume(ctx context.Context, _ []*bridge.Cursor, _ bridge.Guard) error {
	return s.Prepare(ctx, nil)
}

// Prepare implements [bridge.Sink]. While NATS is down, the records wait in Kafka.
func (s *CoreSink) Prepare(ctx context.Context, batch []bridge.Message) (err error) {
	if s.link, err = s.conn.link(ctx); err != nil {
		return err
	}
	for i := range batch {
		switch m := &batch[i]; {
		case !m.Deliverable():
		case m.Path.IsLong() && m.Path.Passed(s.conn.readEndpoint(m.Out.Target)):
			m.Outcome = bridge.Looped
		default:
			checkCore(s.link, &s.envelope, m)
		}
	}
	return nil
}

// Write implements [bridge.Sink].
func (s *CoreSink) Write(ctx context.Context, batch []bridge.Message) (err error) {
	denied := map[string][]error{}
	stop := s.conn.denials.listeners.add(func(d denial) { denied[d.subject] = append(denied[d.subject], d.cause) })
	sent := make([]*bridge.Message, 0, len(batch))
	var msg nats.Msg
	for i := range batch {
		if m := &batch[i]; m.Deliverable() {
			msg, sent = coreMessage(&s.envelope, m), append(sent, m)
			err = cmp.Or(err, s.link.PublishMsg(&msg))
		}
	}
	if err == nil && len(sent) > 0 {
		err = s.conn.flush(ctx, s.link)
	}
	if stop(); err != nil {
		s.link.Close() // or the next batch would go the same way
	}
	return settleCore(sent, denied, err)
}

// settleCore leaves pending only what is certain to have reached no one, and fails if there is any.
func settleCore(sent []*bridge.Message, denied map[string][]error, failure error) (err error) {
	counts := map[string]int{}
	for i := 0; i < len(sent) && len(denied) > 0; i++ {
		counts[sent[i].Out.Target]++
	}
	for _, m := range sent {
		switch causes := denied[m.Out.Target]; {
		case failure != nil:
			m.Drop(failure)
		case len(causes) == 0:
			m.Outcome = bridge.Delivered
		case len(causes) < counts[m.Out.Target]:
			m.Drop(errDenied(causes[0]))
		case err == nil:
			err = errDenied(causes[0])
		}
	}
	return err
}
