package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// keptPrefix starts the key of each part of a route's state, in the topic of checkpoints.
func (s *Sink) keptPrefix() string { return s.name + "/" }

func (s *Sink) restore(ctx context.Context) error {
	keys := s.kept.Keys()
	for i := range keys {
		keys[i] = s.keptPrefix() + keys[i]
	}
	values, err := s.cluster.lastCheckpoints(ctx, keys...)
	if err != nil {
		return fmt.Errorf("read the route's state in topic %s: %w", routes.CheckpointTopic, err)
	}
	stored := make(map[string][]byte, len(values))
	for key, value := range values {
		stored[strings.TrimPrefix(key, s.keptPrefix())] = value
	}
	return s.kept.Restore(stored)
}

// writeWhole commits a batch with the state that it has led to. The two cannot be parted, so a record
// that Kafka refuses holds the route.
func (s *Sink) writeWhole(ctx context.Context, batch []bridge.Message) error {
	clear(s.state)
	s.state = s.state[:0]
	prefix := s.keptPrefix()
	for key, value := range s.kept.Changed {
		s.state = append(s.state, kgo.Record{Topic: routes.CheckpointTopic, Key: []byte(prefix + key), Value: value})
	}
	// With no change, the bookmark's copy in JetStream is enough, unless there are letters to pass.
	if len(s.state) == 0 && !slices.ContainsFunc(batch, func(m bridge.Message) bool { return m.Outcome == bridge.Dead }) {
		return nil
	}
	bookmark := s.cursor.Bookmark
	for i := len(batch) - 1; i >= 0; i-- {
		if m := &batch[i]; m.Position.Left == 0 && m.Outcome != bridge.Withheld {
			bookmark = s.cursor.BookmarkAt(m)
			break
		}
	}
	bookmark.Written = time.Now().UnixNano()
	if err := s.write(ctx, batch, bookmark, s.state); err != nil {
		return s.failed(err)
	}
	s.confirm()
	return nil
}
