package kafka

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"kanat/bridge"
	"kanat/routes"
)

// ReplySink writes the reply to each request as one record.
type ReplySink struct {
	outlet
	route *routes.Route
	// source is nil unless the requests' offsets move in the same transaction.
	source   *Source
	counters map[bridge.ReplyOutcome]prometheus.Counter

	// replies has a message for each of the batch's, which is a marker if that has no reply to write.
	replies []bridge.Message
	// tried are the offsets of a transaction whose outcome is unknown.
	tried map[*partition]progress
}

// NewReplySink returns the sink of a route on which Kafka asks. A replay has no source.
func (c *Cluster) NewReplySink(route *routes.Route, source *Source, monitor *bridge.Monitor) *ReplySink {
	s := &ReplySink{outlet: c.newOutlet([]string{route.Reply.Topic}), route: route}
	if s.counters = monitor.Requests(bridge.OK, bridge.Refused, bridge.NoResponder, bridge.Timeout); route.RepliesInTransaction() {
		s.source = source
	}
	return s
}

// replyID differs between instances, since they work side by side. The group fences them.
func (c *Cluster) replyID(route *routes.Route) string { return c.routeName(route) + "." + c.instance }

// Has implements [bridge.ReplaySink]. Nothing tells what an interrupted replay had written.
func (s *ReplySink) Has(*bridge.Message) bool { return false }

// Resume implements [bridge.Sink]. No request is sent before its reply can be written.
func (s *ReplySink) Resume(ctx context.Context, _ []*bridge.Cursor, _ bridge.Guard) error {
	s.replies, s.tried = s.replies[:0], nil
	return s.Prepare(ctx, nil)
}

// Prepare implements [bridge.Sink].
func (s *ReplySink) Prepare(ctx context.Context, _ []bridge.Message) (err error) {
	if err = s.learnTopics(ctx, nil); err != nil {
		return err
	}
	if s.producer == nil {
		id, versions := "", kversion.Stable()
		if s.source != nil {
			id = s.cluster.replyID(s.route)
		}
		// This keeps franz-go to the protocol in which the client adds the group to the transaction.
		versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
		if s.producer, err = s.cluster.newProducer(ctx, &routes.To{}, id, s.catalog.batchLimit, kgo.MaxVersions(versions)); err != nil {
			return err
		}
	}
	if s.tried == nil {
		return nil
	}
	committed, err := s.cluster.committed(ctx, s.route.From.Group)
	if err != nil {
		return err
	}
	// The offsets moved together or not at all.
	for p, done := range s.tried {
		if offset, found := committed.Lookup(p.Topic, p.Partition); found && offset.At > done.settled.Offset {
			s.delivered()
		}
	}
	s.tried = nil
	return nil
}

// Write implements [bridge.Sink].
func (s *ReplySink) Write(ctx context.Context, batch []bridge.Message) error {
	for i := len(s.replies); i < len(batch); i++ {
		s.replies = append(s.replies, s.reply(&batch[i]))
	}
	_ = s.screen(s.replies, false) // it fails only for a whole batch
	for i := range s.replies {
		reply, m := &s.replies[i], &batch[i]
		switch {
		case !reply.Bad():
		case len(m.Reply.Value) > 0:
			m.Reply = bridge.Refusal(bridge.CodeBadReply, "the reply cannot be written: "+reply.Fault.Reason.Error())
			*reply = s.reply(m)
			return bridge.ErrRefused
		default: // not even a refusal can be written, so the request is kept as a dead letter
			m.Reply, m.Fault, reply.Outcome = nil, cmp.Or(m.Fault, reply.Fault), bridge.Marker
			return bridge.ErrRefused
		}
	}
	if err := s.inStrides(s.replies, func(stretch []bridge.Message) error { return s.write(ctx, stretch) }); err != nil {
		return err
	}
	for i := range batch {
		if m := &batch[i]; m.Reply != nil {
			if s.counters[m.Reply.Outcome].Inc(); m.Deliverable() {
				m.Outcome = bridge.Delivered
			}
		}
	}
	clear(s.replies)
	s.replies = s.replies[:0]
	return nil
}

func (s *ReplySink) reply(request *bridge.Message) bridge.Message {
	m := bridge.Message{Cursor: request.Cursor, Position: request.Position, Replayed: request.Replayed, Time: time.Now(), Outcome: bridge.Marker}
	if request.Reply == nil {
		return m
	}
	correlation := s.route.Reply.CorrelationHeader
	headers := bridge.WithHeader(request.Reply.Headers, correlation, request.Header(correlation))
	m.Outcome, m.Subject, m.Out = bridge.Pending, request.Cursor.ID, bridge.Output{
		Target: s.route.Reply.Topic, Key: request.Key, Value: append([]byte{}, request.Reply.Value...),
		Headers: bridge.WithHeader(headers, bridge.OutcomeHeader, []byte(request.Reply.Outcome)),
	}
	return m
}

func (s *ReplySink) write(ctx context.Context, stretch []bridge.Message) (err error) {
	switch {
	case !slices.ContainsFunc(stretch, func(m bridge.Message) bool { return m.Deliverable() }):
		return nil
	case s.source == nil:
		err = s.send(ctx, stretch, nil, nil)
	default:
		err = s.transact(ctx, stretch)
	}
	if err == nil {
		s.delivered()
	}
	return err
}

// transact keeps the lane's own commits out of the way, since Kafka would let the later one win.
func (s *ReplySink) transact(ctx context.Context, stretch []bridge.Message) error {
	lane, offsets := s.source.lane, map[*partition]progress{}
	committer := lane.committer
	committer.sending.Lock()
	defer committer.sending.Unlock()
	committer.mu.Lock()
	for i := range stretch {
		p := lane.partitionOf(stretch[i].Cursor)
		offsets[p] = progress{stretch[i].Position, p.Target, p.Dead}
		committer.saved[p] = offsets[p]
		delete(committer.unsaved, p)
	}
	committer.mu.Unlock()
	err := s.send(ctx, stretch, nil, func(ctx context.Context) error {
		s.tried = offsets
		return s.producer.enlist(ctx, s.cluster.replyID(s.route), lane.term, committer.request(offsets))
	})
	if err == nil {
		s.tried = nil
	}
	return err
}
