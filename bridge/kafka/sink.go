package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// Sink writes a stream's messages to Kafka, each stretch of them with the bookmark at its end.
type Sink struct {
	cluster *Cluster
	route   *routes.Route
	// name is the route's transactional id, and the key of its checkpoints.
	name    string
	catalog *catalog

	cursor *bridge.Cursor
	guard  bridge.Guard
	// producer is nil while the outcome of the last write is unknown.
	producer *producer
	// saved is the checkpoint known to be in Kafka, and tried one that may have replaced it.
	saved, tried checkpointed
	// stride is the most messages for one write. Failures shorten it, down to a refused record.
	stride int

	messages []*bridge.Message
	records  []kgo.Record
	headers  []kgo.RecordHeader
	paths    []byte
}

type checkpointed struct {
	value   []byte
	through int64
}

// NewSink returns the sink for one route.
func (c *Cluster) NewSink(route *routes.Route) *Sink {
	return &Sink{cluster: c, route: route, name: c.routeName(route), catalog: &catalog{cluster: c, limits: map[string]int32{}}}
}

// NewReplaySink returns a sink for a route's dead letters. It has a transactional id and a
// checkpoint of its own, so the route's owner goes on undisturbed.
func (c *Cluster) NewReplaySink(route routes.Route) *Sink {
	route.ID += ".replay"
	return c.NewSink(&route)
}

func (c *Cluster) routeName(route *routes.Route) string { return c.bridge + "." + route.ID }

// Resume implements [bridge.Sink].
func (s *Sink) Resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard) error {
	s.cursor, s.guard, s.stride = cursors[0], guard, math.MaxInt32
	if err := s.learnTopics(ctx, nil); err != nil {
		return err
	}
	value, err := s.takeOver(ctx)
	if s.saved, s.tried = (checkpointed{value: value}), (checkpointed{}); value == nil {
		return err
	}
	if err := s.cursor.Recall(value); err != nil {
		return fmt.Errorf("read the checkpoint %s in topic %s: %w", s.name, routes.CheckpointTopic, err)
	}
	return nil
}

// takeOver fences whoever wrote last, this instance included, and only then reads the checkpoint.
func (s *Sink) takeOver(ctx context.Context) ([]byte, error) {
	s.Release()
	if err := s.guard(ctx); err != nil {
		return nil, err
	}
	id := s.name
	if s.route.Delivery == routes.AtLeastOnce {
		id = ""
	}
	producer, err := s.cluster.newProducer(ctx, &s.route.To, id, s.catalog.batchLimit)
	if err != nil {
		return nil, err
	}
	value, err := s.cluster.lastCheckpoint(ctx, s.name)
	if err != nil {
		producer.client.abort()
		return nil, fmt.Errorf("read the checkpoint %s in topic %s: %w", s.name, routes.CheckpointTopic, err)
	}
	s.producer = producer
	return value, nil
}

// Release implements [bridge.Sink].
func (s *Sink) Release() {
	if s.producer != nil {
		s.producer.client.abort()
		s.producer = nil
	}
}

// Has implements [bridge.ReplaySink]. Each replay gives its bookmark a time of creation of its own.
func (s *Sink) Has(m *bridge.Message) bool {
	return slices.ContainsFunc(s.cursor.Saved, func(saved bridge.Bookmark) bool {
		return saved.Created == s.cursor.Bookmark.Created && saved.Marks[0].Seq >= uint64(m.Position.Offset)
	})
}

// Stamp implements [bridge.Sink]. Kafka needs no floor: the checkpoint says what it has.
func (s *Sink) Stamp(*bridge.Cursor) {}

// Prepare implements [bridge.Sink].
func (s *Sink) Prepare(ctx context.Context, batch []bridge.Message) error {
	if err := s.learnTopics(ctx, batch); err != nil {
		return err
	}
	if err := s.recover(ctx, batch); err != nil {
		return err
	}
	for i := range batch {
		m := &batch[i]
		if !m.Deliverable() {
			continue
		}
		if topic := s.catalog.topics[m.Out.Target]; topic != nil && m.Path.IsLong() && m.Path.Passed(topic.endpoint) {
			m.Outcome = bridge.Looped
		} else if err := topic.refusal(m); err != nil {
			m.Reject("write", err)
		}
	}
	return nil
}

func (s *Sink) learnTopics(ctx context.Context, batch []bridge.Message) error {
	topic := &s.route.To.Topic
	changed, err := s.catalog.learn(ctx, func(yield func(string) bool) {
		if topic.IsFixed() {
			yield(topic.Text)
			return
		}
		for i := range batch {
			if batch[i].Deliverable() && !yield(batch[i].Out.Target) {
				return
			}
		}
	})
	if changed {
		s.Release()
	}
	if err == nil && topic.IsFixed() && s.catalog.topics[topic.Text] == nil {
		return s.cluster.errNoTopic(&s.route.To)
	}
	return err
}

// recover learns from the checkpoint what became of the last write.
func (s *Sink) recover(ctx context.Context, batch []bridge.Message) error {
	if s.producer != nil {
		return nil
	}
	switch value, err := s.takeOver(ctx); {
	case err != nil:
		return err
	case bytes.Equal(value, s.saved.value):
	case value != nil && bytes.Equal(value, s.tried.value):
		s.confirm(batch)
	default:
		return fmt.Errorf("the checkpoint was changed from elsewhere: %w", bridge.ErrReopen)
	}
	return nil
}

// confirm takes the write that was tried as done.
func (s *Sink) confirm(batch []bridge.Message) {
	s.saved = s.tried
	for i := range batch {
		if m := &batch[i]; m.Deliverable() && m.Position.Offset <= s.saved.through {
			m.Outcome = bridge.Delivered
		}
	}
}

// Write implements [bridge.Sink]. Kafka refuses a whole record batch for one record and does not say
// which, so halving the stride finds it.
func (s *Sink) Write(ctx context.Context, batch []bridge.Message) error {
	for rest := s.unsaved(batch); len(rest) > 0; {
		stretch := rest[:min(len(rest), s.stride)]
		err := s.write(ctx, stretch)
		if err == nil {
			s.confirm(stretch)
			rest, s.stride = rest[len(stretch):], min(s.stride, math.MaxInt32/2)*2
			continue
		}
		s.stride = max(len(stretch)/2, 1)
		refused, isRefusal := errors.AsType[refusal](err)
		if !isRefusal {
			s.Release()
			s.catalog.forget()
			return fmt.Errorf("write to kafka cluster %s: %w", s.cluster.name, err)
		}
		if len(s.messages) == 1 {
			s.messages[0].Reject("write", refused.error)
			return bridge.ErrRefused
		}
	}
	return nil
}

// unsaved returns the part of a batch that no checkpoint covers yet. Markers alone are not worth one.
func (s *Sink) unsaved(batch []bridge.Message) []bridge.Message {
	for len(batch) > 0 && batch[0].Position.Offset <= s.saved.through {
		batch = batch[1:]
	}
	for len(batch) > 0 && (batch[len(batch)-1].Outcome == bridge.Withheld || batch[len(batch)-1].Outcome == bridge.Marker) {
		batch = batch[:len(batch)-1]
	}
	return batch
}

func (s *Sink) write(ctx context.Context, stretch []bridge.Message) error {
	if err := s.guard(ctx); err != nil {
		return err
	}
	clear(s.records)
	clear(s.headers)
	s.messages, s.records, s.headers, s.paths = s.messages[:0], slices.Grow(s.records[:0], len(stretch)), s.headers[:0], s.paths[:0]
	for i := range stretch {
		if m := &stretch[i]; m.Deliverable() {
			s.messages, s.records = append(s.messages, m), append(s.records, s.record(m))
		}
	}
	last := &stretch[len(stretch)-1]
	bookmark := s.cursor.BookmarkAt(last)
	s.tried = checkpointed{bookmark.Bytes(), last.Position.Offset}
	err := s.producer.write(ctx, s.records, &kgo.Record{Topic: routes.CheckpointTopic, Key: []byte(s.name), Value: s.tried.value})
	if err != nil {
		for i := range s.producer.storedInOrder(s.records) {
			s.messages[i].Outcome = bridge.Delivered
		}
	}
	return err
}

func (s *Sink) record(m *bridge.Message) kgo.Record {
	first, pathStart := len(s.headers), len(s.paths)
	for _, header := range m.Out.Headers {
		s.headers = append(s.headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
	}
	if m.Replayed {
		s.headers = append(s.headers, kgo.RecordHeader{Key: bridge.ReplayedHeader, Value: strconv.AppendInt(nil, m.Position.Offset, 10)})
	}
	s.paths = m.Path.AppendNext(s.paths, s.catalog.topics[m.Out.Target].endpoint)
	s.headers = append(s.headers, kgo.RecordHeader{Key: bridge.PathHeader, Value: s.paths[pathStart:]})
	record := kgo.Record{Topic: m.Out.Target, Key: m.Out.Key, Value: m.Out.Value, Timestamp: m.Time, Headers: s.headers[first:]}
	if m.Out.Key == nil {
		record.Partition = keylessPartition(m)
	}
	return record
}
