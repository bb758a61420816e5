package kafka

import (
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

// Write implements [bridge.Sink]. Kafka refuses a whole record batch for one record and does not say
// which, so halving the stride finds it.
func (s *Sink) Write(ctx context.Context, batch []bridge.Message) error {
	if s.kept != nil {
		return s.writeWhole(ctx, batch)
	}
	for rest := s.unsaved(batch); len(rest) > 0; {
		stretch := rest[:min(len(rest), s.stride)]
		err := s.write(ctx, stretch, s.cursor.BookmarkAt(&stretch[len(stretch)-1]), nil)
		if err == nil {
			s.confirm()
			rest, s.stride = rest[len(stretch):], min(s.stride, math.MaxInt32/2)*2
			continue
		}
		s.stride = max(len(stretch)/2, 1)
		refused, isRefusal := errors.AsType[refusal](err)
		if !isRefusal {
			return s.failed(err)
		}
		if len(s.messages) == 1 {
			s.messages[0].Reject("write", refused.error)
			return bridge.ErrRefused
		}
	}
	return nil
}

// failed leaves the outcome of the write to be learned from the checkpoint.
func (s *Sink) failed(err error) error {
	s.Release()
	s.catalog.forget()
	return fmt.Errorf("write to kafka cluster %s: %w", s.cluster.name, err)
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

func (s *Sink) write(ctx context.Context, stretch []bridge.Message, bookmark bridge.Bookmark, state []kgo.Record) error {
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
	s.tried = checkpointed{bookmark.Bytes(), int64(bookmark.Marks[0].Seq)}
	err := s.producer.write(ctx, s.records, append(state, kgo.Record{Topic: routes.CheckpointTopic, Key: []byte(s.name), Value: s.tried.value}))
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
