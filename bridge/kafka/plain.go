package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"kanat/bridge"
	"kanat/routes"
)

// PlainSink writes each message at most once, with neither transaction nor checkpoint.
type PlainSink struct {
	outlet
	to *routes.To
}

// NewPlainSink returns the sink of a route that reads no stream.
func (c *Cluster) NewPlainSink(route *routes.Route) *PlainSink {
	return &PlainSink{c.newOutlet(route.FixedTopics()), &route.To}
}

// Has implements [bridge.ReplaySink]. Nothing tells what an interrupted replay had written.
func (s *PlainSink) Has(*bridge.Message) bool { return false }

// Resume implements [bridge.Sink].
func (s *PlainSink) Resume(ctx context.Context, _ []*bridge.Cursor, _ bridge.Guard) error {
	return s.Prepare(ctx, nil)
}

// Prepare implements [bridge.Sink].
func (s *PlainSink) Prepare(ctx context.Context, batch []bridge.Message) (err error) {
	if err = s.learnTopics(ctx, batch); err == nil && s.producer == nil {
		s.producer, err = s.cluster.newProducer(ctx, s.to, "", s.catalog.batchLimit)
	}
	if err != nil {
		return err
	}
	return s.screen(batch, false)
}

// Write implements [bridge.Sink].
func (s *PlainSink) Write(ctx context.Context, batch []bridge.Message) error {
	err := s.inStrides(batch, func(stretch []bridge.Message) error {
		err := s.send(ctx, stretch, nil, nil)
		if err == nil {
			s.delivered()
		}
		for i := 0; err != nil && i < len(s.messages); i++ {
			// Only a record that Kafka has turned down is safe to send again.
			failure := s.producer.failed[&s.records[i]]
			if m := s.messages[i]; failure == nil {
				m.Outcome = bridge.Delivered
			} else if !isFinal(failure) && !errors.Is(failure, kerr.TopicAuthorizationFailed) {
				m.Drop(err)
			}
		}
		return err
	})
	if !slices.ContainsFunc(batch, func(m bridge.Message) bool { return m.Outcome == bridge.Pending }) {
		return nil // the drops count now, and the next batch shows whether Kafka is still down
	}
	return err
}
