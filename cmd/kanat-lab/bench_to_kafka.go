package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/routes"
	"kanat/test/rig"
)

// toKafka gives each turn a new topic. A record counts from when a read_committed reader can see it.
type toKafka struct {
	ground
	nats *rig.NATS

	// first and last are the earliest and the latest look that found more records.
	first, last look
	// follower notes when each message of a steady flow can be read.
	follower  *kgo.Client
	following sync.WaitGroup
	seenAt    map[int]time.Time
	followed  atomic.Int64
	// inbox is the reply subject of what is sent, if that is requests.
	inbox string
}

type look struct {
	count int
	at    time.Time
}

func (c *toKafka) topic() string {
	if c.workload.kind == routes.KafkaAsks {
		return replyTopic
	}
	return benchTopic
}

func (c *toKafka) natsDir() string { return filepath.Join(c.dir, "source") }

func (c *toKafka) openSource(ctx context.Context) (err error) {
	c.nats, err = c.startNATS(ctx, c.natsDir())
	return err
}

func (c *toKafka) closeSource(context.Context) error {
	c.nats.Close()
	return os.RemoveAll(c.natsDir())
}

func (c *toKafka) fill(ctx context.Context, count int) error {
	return c.feed.Publish(ctx, c.nats.JS, count)
}

func (c *toKafka) send(context.Context) []byte {
	message := c.feed.Message()
	message.Reply = c.inbox
	_ = c.nats.Conn.PublishMsg(message) // the audit shows a failure as a loss
	return message.Data
}

func (c *toKafka) openTarget(ctx context.Context, _ string) (_ string, err error) {
	c.first, c.last, c.seenAt = look{}, look{}, map[int]time.Time{}
	c.followed.Store(0)
	if err := c.kafka.CreateTopic(ctx, c.topic(), c.workload.partitions); err != nil || c.workload.rate == 0 {
		return c.nats.Nodes[0].Addr, err
	}
	if c.follower, err = c.kafka.Follow(c.topic()); err != nil {
		return "", err
	}
	c.following.Go(func() {
		for fetches := c.follower.PollFetches(ctx); ctx.Err() == nil && !fetches.IsClientClosed(); fetches = c.follower.PollFetches(ctx) {
			now := time.Now()
			fetches.EachRecord(func(record *kgo.Record) { c.seenAt[rig.Number(record.Value)] = now })
			c.followed.Add(int64(fetches.NumRecords()))
		}
	})
	return c.nats.Nodes[0].Addr, nil
}

func (c *toKafka) stopFollowing() {
	if c.follower != nil {
		c.follower.Close()
		c.following.Wait()
	}
}

func (c *toKafka) closeTarget(ctx context.Context) error {
	if c.stopFollowing(); c.workload.kind != routes.ToStream {
		return c.kafka.DeleteTopic(ctx, c.topic())
	}
	stream, err := c.nats.JS.Stream(ctx, benchStream)
	if err != nil {
		return err
	}
	names := stream.ConsumerNames(ctx)
	for name := range names.Name() {
		err = errors.Join(err, stream.DeleteConsumer(ctx, name))
	}
	return errors.Join(err, names.Err(), c.kafka.DeleteTopic(ctx, c.topic()))
}

func (c *toKafka) arrived(ctx context.Context) (int, error) {
	count, err := c.kafka.StableOffsets(ctx, c.topic())
	if count > c.last.count {
		if c.last = (look{count, time.Now()}); c.first.count == 0 {
			c.first = c.last
		}
	}
	return count, err
}

func (c *toKafka) read(ctx context.Context, visit func([]byte, time.Time)) (float64, error) {
	c.stopFollowing()
	records := 0
	err := c.kafka.ReadTopic(ctx, c.topic(), func(record *kgo.Record) {
		records++
		visit(record.Value, c.seenAt[rig.Number(record.Value)])
	})
	// The looks count markers too.
	share := min(float64(records)/float64(c.last.count), 1)
	return share * float64(c.last.count-c.first.count) / c.last.at.Sub(c.first.at).Seconds(), err
}
