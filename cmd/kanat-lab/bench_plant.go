package main

import (
	"context"
	"encoding/binary"
	"errors"

	"kanat/test/rig"
)

const (
	signalsRoute = `    from: {kafka: main, pairs: [events]}
    to: {stream: EVENTS, subject: "events.{pair}.{tag}"}` + rig.PlantFields
	samplesRoute = `    from: {kafka: main, topics: [events_data]}
    to: {stream: EVENTS, subject: "events.{topic}.{key}"}`
)

// signals is the way to the stream, from a pair.
type signals struct {
	toStream
	pair *rig.Pair
}

func (g *ground) samples() samples { return samples{g.feed.Ledger, g.workload.keys} }

func newSignals(g *ground) *signals {
	g.asJSON = func(payload []byte) []byte {
		if payload[0] == 0 { // passed through
			n, _ := binary.Varint(payload[5:])
			return g.feed.Ledger.Payload(int(n))
		}
		return g.samples().fromSignal(payload)
	}
	return &signals{toStream: toStream{ground: *g}}
}

func (c *signals) openSource(ctx context.Context) (err error) {
	if c.pair, err = c.samples().createPair(ctx, c.kafka, c.registry, benchTopic, c.workload.partitions); err != nil {
		return err
	}
	c.feed.Topic, c.feed.Convert = c.pair.Data, c.samples().record(c.pair)
	return nil
}

func (c *signals) closeSource(ctx context.Context) error {
	return errors.Join(c.kafka.DeleteTopic(ctx, c.pair.Meta), c.toStream.closeSource(ctx))
}
