package kafka

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// Sink writes a stream's messages to Kafka, each stretch of them with the bookmark at its end.
type Sink struct {
	outlet
	route *routes.Route
	// name is the route's transactional id, and the key of its checkpoints.
	name string
	// kept is nil unless the route has state to store with its checkpoint.
	kept bridge.Kept

	cursor *bridge.Cursor
	guard  bridge.Guard
	// saved is the checkpoint known to be in Kafka, and tried one that may have replaced it.
	saved, tried checkpointed
	state        []kgo.Record
}

type checkpointed struct {
	value   []byte
	through int64
}

// NewSink returns the sink for one route, and for what the route keeps, if anything.
func (c *Cluster) NewSink(route *routes.Route, kept bridge.Kept) *Sink {
	return &Sink{outlet: c.newOutlet(route.FixedTopics()), route: route, name: c.routeName(route), kept: kept}
}

const replaySuffix = ".replay"

// NewReplaySink returns a sink for a route's dead letters. It has a transactional id and a
// checkpoint of its own, so the route's owner goes on undisturbed.
func (c *Cluster) NewReplaySink(route routes.Route) *Sink {
	route.ID += replaySuffix
	return c.NewSink(&route, nil)
}

func (c *Cluster) routeName(route *routes.Route) string { return c.bridge + "." + route.ID }

// Resume implements [bridge.Sink].
func (s *Sink) Resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard) error {
	s.cursor, s.guard = cursors[0], guard
	if err := s.learnTopics(ctx, nil); err != nil {
		return err
	}
	value, err := s.takeOver(ctx)
	if err == nil && s.kept != nil {
		err = s.restore(ctx)
	}
	if s.saved, s.tried = (checkpointed{value: value}), (checkpointed{}); value == nil || err != nil {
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
	values, err := s.cluster.lastCheckpoints(ctx, s.name)
	if err != nil {
		producer.client.abort()
		return nil, fmt.Errorf("read the checkpoint %s in topic %s: %w", s.name, routes.CheckpointTopic, err)
	}
	s.producer = producer
	return values[s.name], nil
}

// Has implements [bridge.ReplaySink]. Each replay gives its bookmark a time of creation of its own.
func (s *Sink) Has(m *bridge.Message) bool {
	return slices.ContainsFunc(s.cursor.Saved, func(saved bridge.Bookmark) bool {
		return saved.Created == s.cursor.Bookmark.Created && saved.Marks[0].Seq >= uint64(m.Position.Offset)
	})
}

// Prepare implements [bridge.Sink].
func (s *Sink) Prepare(ctx context.Context, batch []bridge.Message) error {
	if err := s.learnTopics(ctx, batch); err != nil {
		return err
	}
	if err := s.recover(ctx); err != nil {
		return err
	}
	return s.screen(batch, s.kept != nil)
}

// recover learns from the checkpoint what became of the last write.
func (s *Sink) recover(ctx context.Context) error {
	if s.producer != nil {
		return nil
	}
	switch value, err := s.takeOver(ctx); {
	case err != nil:
		return err
	case bytes.Equal(value, s.saved.value):
	case value != nil && bytes.Equal(value, s.tried.value):
		s.confirm()
	default:
		return fmt.Errorf("the checkpoint was changed from elsewhere: %w", bridge.ErrReopen)
	}
	return nil
}

// confirm takes the write that was tried as done.
func (s *Sink) confirm() {
	if s.saved = s.tried; s.kept != nil {
		s.kept.Stored()
	}
	s.delivered()
}
