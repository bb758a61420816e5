package natsio

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

const (
	maxHeaderSize = math.MaxUint16
	// maxSubjectSize leaves room for the reply in the server's 4,096-byte protocol line, which it
	// enforces by closing the connection.
	maxSubjectSize = 4096 - maxReplySize
)

// Sink writes a route's messages to a stream.
type Sink struct {
	writer
	route    *routes.Route
	to       *routes.To
	monitor  *bridge.Monitor
	envelope envelope
	msg      nats.Msg
	pending  []*bridge.Message
	identity string
	compared sync.Once
}

// NewSink returns the sink for one route.
func (c *Conn) NewSink(route *routes.Route, monitor *bridge.Monitor) *Sink {
	to := &route.To
	s := &Sink{route: route, to: to, monitor: monitor}
	s.writer = writer{
		conn: c, stream: to.Stream, filter: to.Subject.Filter(), done: bridge.Delivered,
		floorOf: func(cursor *bridge.Cursor) *bridge.Floor { return &cursor.Target },
		build:   s.message,
	}
	return s
}

// NewReplaySink returns a sink for a route's dead letters.
func (c *Conn) NewReplaySink(route routes.Route, monitor *bridge.Monitor) *Sink {
	route.To.OnLoss = routes.Continue // letters that a lost stream had are still letters
	s := c.NewSink(&route, monitor)
	s.tail.exact = true
	return s
}

// Has implements [bridge.ReplaySink].
func (s *Sink) Has(m *bridge.Message) bool { return s.tail.holds(m) }

// End returns where the stream ends now, and creates the stream if need be.
func (s *Sink) End(ctx context.Context) (bridge.Floor, error) { return s.look(ctx, true) }

// Resume implements [bridge.Sink].
func (s *Sink) Resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard) error {
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	s.compared.Do(func() { s.conn.warnOfDifferences(s.info, s.monitor) })
	if err := unfit(s.info, s.route); err != nil {
		return err
	}
	highest := slices.MaxFunc(cursors, func(a, b *bridge.Cursor) int { return cmp.Compare(a.Target.Seq, b.Target.Seq) })
	intact, err := s.intact(ctx, highest.Target, end)
	if err != nil {
		return err
	}
	if err := s.mendLoss(cursors, intact); err != nil {
		return err
	}
	s.identity = streamIdentity(s.info)
	return s.resume(ctx, cursors, guard, end)
}

// mendLoss applies to.on_loss where Kafka's offsets are ahead of the stream.
func (s *Sink) mendLoss(cursors []*bridge.Cursor, end bridge.Floor) error {
	var loss string
	for _, cursor := range cursors {
		floor := cursor.Target
		if !lost(floor, end) {
			continue
		}
		if loss = "was deleted and created again"; floor.Created == end.Created {
			loss = fmt.Sprintf("was cut back to sequence %d, below the confirmed %d", end.Seq, floor.Seq)
		}
		if cursor.Forget = true; s.to.OnLoss == routes.Refill {
			cursor.Rewind()
		}
	}
	switch {
	case loss == "":
	case s.to.OnLoss == routes.Hold:
		return fmt.Errorf("stream %s %s, so it lacks messages that Kafka counts as delivered; "+
			"set to.on_loss to refill to carry them again, or to continue to go on without them", s.stream, loss)
	default:
		s.monitor.Log.Error("the stream has lost messages", "stream", s.stream, "cause", "it "+loss, "on_loss", s.to.OnLoss)
	}
	return nil
}

// Prepare implements [bridge.Sink].
func (s *Sink) Prepare(ctx context.Context, batch []bridge.Message) error {
	if err := s.recover(ctx, len(batch) == 0); err != nil {
		return err
	}
	if err := unfit(s.info, s.route); err != nil {
		s.unsure = true // look again at the next attempt
		return err
	}
	s.skipStored(batch)
	limit, alwaysFits := s.sizeLimit(), s.to.Subject.AlwaysFits(s.info.Config.Subjects)
	for i := range batch {
		m := &batch[i]
		switch {
		case !m.Deliverable():
		case m.Path.IsLong() && (m.Path.Passed(s.endpoint(m)) || s.isEcho(m)):
			m.Outcome = bridge.Looped
		case len(m.Out.Target) > maxSubjectSize:
			rejectSubject(m)
		case !alwaysFits && !routes.AnyCovers(s.info.Config.Subjects, m.Out.Target):
			m.Reject("subject", fmt.Errorf("the subject is outside stream %s, which takes %s", s.stream, strings.Join(s.info.Config.Subjects, ", ")))
		case headerBound(m) > min(maxHeaderSize, limit-len(m.Out.Value)):
			if err := s.checkSize(s.message(m), limit); err != nil {
				m.Reject("write", err)
			}
		}
	}
	return nil
}

func rejectSubject(m *bridge.Message) {
	m.Reject("subject", fmt.Errorf("the subject has %d bytes, over the limit of %d", len(m.Out.Target), maxSubjectSize))
}

// Write implements [bridge.Sink].
func (s *Sink) Write(ctx context.Context, batch []bridge.Message) error {
	s.pending = bridge.Reuse(s.pending, len(batch))
	for i := range batch {
		if batch[i].Deliverable() {
			s.pending = append(s.pending, &batch[i])
		}
	}
	switch {
	case len(s.pending) == 0:
		return nil
	case s.info.Config.AllowBatchPublish:
		return s.publish(ctx, publishFast, s.pending)
	default:
		return s.publish(ctx, publishGated, s.pending)
	}
}

func (s *Sink) message(m *bridge.Message) *nats.Msg {
	s.msg = nats.Msg{Subject: m.Out.Target, Header: s.envelope.wrap(m, &m.Out, s.endpoint(m)), Data: m.Out.Value}
	return &s.msg
}

func (s *Sink) endpoint(m *bridge.Message) bridge.Endpoint {
	return endpoint(s.identity, s.info, m.Out.Target)
}

// isEcho knows a message that left this stream keyed by its subject, and would come back beside itself:
// from orders.a to orders.orders%2Ea.
func (s *Sink) isEcho(m *bridge.Message) bool {
	subject := string(m.Key)
	return m.Path.Passed(endpoint(s.identity, s.info, subject)) &&
		routes.Covers(strings.Replace(m.Out.Target, string(routes.AppendToken(nil, m.Key)), "*", 1), subject)
}

func streamIdentity(info *jetstream.StreamInfo) string {
	return info.Config.Name + " " + strconv.FormatInt(info.Created.UnixNano(), 10)
}

// endpoint ignores the subject where the stream rewrites it, since its readers see another.
func endpoint(identity string, info *jetstream.StreamInfo, subject string) bridge.Endpoint {
	if info.Config.SubjectTransform != nil {
		subject = ""
	}
	return bridge.NewEndpoint(identity, subject)
}

// sizeLimit is the most that a message's headers and payload may take together.
func (w *writer) sizeLimit() int {
	if limit := int(w.info.Config.MaxMsgSize); limit > 0 {
		return min(limit, int(w.link.MaxPayload()))
	}
	return int(w.link.MaxPayload())
}

func (w *writer) checkSize(msg *nats.Msg, limit int) error {
	msg.Header.Set(nats.ExpectedStreamHdr, w.stream)
	switch size := headerSize(msg.Header); {
	case size > maxHeaderSize:
		return fmt.Errorf("key and headers take %d bytes, over JetStream's limit of %d", size, maxHeaderSize)
	case size+len(msg.Data) > limit:
		return fmt.Errorf("the message takes %d bytes with its headers, over the limit of %d (max_payload or max_msg_size)",
			size+len(msg.Data), limit)
	}
	return nil
}
