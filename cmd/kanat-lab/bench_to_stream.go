package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"

	"kanat/routes"
	"kanat/test/rig"
)

// toStream gives each turn a NATS server that has seen nothing else.
type toStream struct {
	ground
	nats *rig.NATS
}

// startNATS starts the servers, and creates the stream.
func (g *ground) startNATS(ctx context.Context, dir string) (*rig.NATS, error) {
	n, err := rig.StartNATS(ctx, rig.NATSOptions{Dir: dir, Nodes: g.replicas, Command: g.runNATS(), Config: g.natsTLS()})
	if err != nil || g.workload.kind != routes.ToStream {
		return n, err
	}
	err = n.PutStream(ctx, jetstream.StreamConfig{
		Name: benchStream, Subjects: []string{"events.>"}, Replicas: g.replicas, AllowBatchPublish: !g.workload.noFastIngest && !g.workload.back,
	})
	if err != nil {
		n.Close()
	}
	return n, err
}

func (c *toStream) openSource(ctx context.Context) (err error) {
	for _, topic := range c.feed.Topics() {
		err = errors.Join(err, c.kafka.CreateTopic(ctx, topic, c.workload.partitions))
	}
	return err
}

func (c *toStream) closeSource(ctx context.Context) (err error) {
	for _, topic := range c.feed.Topics() {
		err = errors.Join(err, c.kafka.DeleteTopic(ctx, topic))
	}
	return err
}

func (c *toStream) fill(ctx context.Context, count int) error {
	return c.feed.Produce(ctx, c.kafka.Client, count)
}

func (c *toStream) send(ctx context.Context) []byte {
	record := c.feed.Record()
	c.kafka.Client.Produce(ctx, record, nil) // the audit shows a failure as a loss
	return record.Value
}

// rewindPeers puts the peers' group at a feed's start, once its last member has gone.
func rewindPeers(ctx context.Context, kafka *rig.Kafka, feed *rig.Feed) error {
	var starts kadm.Offsets
	for partition := range int32(feed.Partitions) {
		starts.AddOffset(feed.Topics()[0], partition, 0, -1)
	}
	return persist(ctx, func(ctx context.Context) error { return kafka.Admin.CommitAllOffsets(ctx, benchGroup, starts) })
}

func (c *toStream) openTarget(ctx context.Context, dir string) (_ string, err error) {
	if err := rewindPeers(ctx, c.kafka, c.feed); err != nil {
		return "", err
	}
	if c.nats, err = c.startNATS(ctx, dir); err != nil {
		return "", err
	}
	return c.nats.Nodes[0].Addr, nil
}

func (c *toStream) closeTarget(context.Context) error {
	c.nats.Close()
	return nil
}

func (c *toStream) arrived(ctx context.Context) (int, error) {
	state, err := c.nats.State(ctx, benchStream)
	return int(state.Msgs), err
}

func (c *toStream) read(ctx context.Context, visit func([]byte, time.Time)) (float64, error) {
	var first, last time.Time
	count := 0
	err := c.nats.ReadStream(ctx, benchStream, func(m jetstream.Msg) {
		if metadata, err := m.Metadata(); err == nil {
			if last = metadata.Timestamp; first.IsZero() {
				first = last
			}
		}
		count++
		visit(m.Data(), last)
	})
	return float64(count) / last.Sub(first).Seconds(), err
}
