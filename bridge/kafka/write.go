package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// Write implements [bridge.Sink].
func (s *Sink) Write(ctx context.Context, batch []bridge.Message) error {
	if s.kept != nil {
		return s.writeWhole(ctx, batch)
	}
	return s.inStrides(s.unsaved(batch), func(stretch []bridge.Message) error {
		err := s.write(ctx, stretch, s.cursor.BookmarkAt(&stretch[len(stretch)-1]), nil)
		if err == nil {
			s.confirm()
		}
		return err
	})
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
	s.tried = checkpointed{bookmark.Bytes(), int64(bookmark.Marks[0].Seq)}
	state = append(state, kgo.Record{Topic: routes.CheckpointTopic, Key: []byte(s.name), Value: s.tried.value})
	return s.send(ctx, stretch, state, nil)
}
