package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
)

const (
	followEndsEvery = time.Second
	followBytes     = 4 << 20
)

// Follow reads all of a topic, outside any group, and again if the topic changes its shape, until it
// fails. Whenever it has read all that the topic held at some time, it calls caughtUp with that time.
func (c *Cluster) Follow(ctx context.Context, topic string, visit func([]bridge.Message) error, caughtUp func(asOf time.Time)) error {
	for ctx.Err() == nil {
		if err := c.follow(ctx, topic, visit, caughtUp); !errors.Is(err, bridge.ErrReopen) {
			return err
		}
	}
	return ctx.Err()
}

func (c *Cluster) follow(ctx context.Context, topic string, visit func([]bridge.Message) error, caughtUp func(time.Time)) error {
	layout, err := c.Layout(ctx, topic)
	if err != nil {
		return err
	}
	shape, found := layout.Topics[topic]
	if !found {
		return c.errNotFound(topic)
	}
	client, err := c.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(followBytes), kgo.FetchMaxPartitionBytes(followBytes/4))
	if err != nil {
		return err
	}
	defer client.abort()
	f := &follower{cluster: c, client: client, topic: topic, shape: shape}
	for index := range int32(shape.Partitions) {
		f.partitions = append(f.partitions, c.newPartition(layout, "", topic, index))
	}
	for {
		asked := time.Now()
		ends, err := f.ends(ctx)
		for told := false; err == nil; err = f.poll(ctx, visit) {
			if !told && f.reached(ends) {
				told = true
				caughtUp(asked)
			}
			if time.Since(asked) > followEndsEvery {
				break
			}
		}
		if err != nil {
			return err
		}
	}
}

type follower struct {
	cluster    *Cluster
	client     *client
	topic      string
	shape      Topic
	partitions []*partition
	batch      []bridge.Message
}

// ends returns the offset that each partition must be read to.
func (f *follower) ends(ctx context.Context) ([]int64, error) {
	layout, err := f.cluster.Layout(ctx, f.topic)
	if err == nil && layout.Topics[f.topic] != f.shape {
		err = bridge.ErrReopen
	}
	if err != nil {
		return nil, err
	}
	listed, err := listOffsets(ctx, f.cluster.admin.ListCommittedOffsets, []string{f.topic})
	ends := make([]int64, len(f.partitions))
	for i := range ends {
		ends[i] = listed[f.topic][int32(i)].Offset
	}
	if err != nil || f.reached(ends) {
		return ends, err
	}
	// What retention has removed will never come.
	starts, err := listOffsets(ctx, f.cluster.admin.ListStartOffsets, []string{f.topic})
	starts.Each(func(start kadm.ListedOffset) {
		if int(start.Partition) < len(f.partitions) && start.Offset > f.partitions[start.Partition].next.Load() {
			f.partitions[start.Partition].next.Store(start.Offset)
		}
	})
	return ends, err
}

func (f *follower) reached(ends []int64) bool {
	for i, end := range ends {
		if f.partitions[i].next.Load() < end {
			return false
		}
	}
	return true
}

func (f *follower) poll(ctx context.Context, visit func([]bridge.Message) error) error {
	polling, cancel := context.WithTimeout(ctx, followEndsEvery)
	defer cancel()
	fetches := f.client.PollRecords(polling, maxBatch)
	if err := fetches.Err(); ctx.Err() != nil || err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("read topic %s: %w", f.topic, cmp.Or(ctx.Err(), err))
	}
	defer func() { clear(f.batch) }()
	f.batch = f.batch[:0]
	for record := range fetches.RecordsAll() {
		if int(record.Partition) >= len(f.partitions) {
			return bridge.ErrReopen
		}
		p := f.partitions[record.Partition]
		f.batch = append(f.batch, bridge.Message{})
		p.fill(&f.batch[len(f.batch)-1], record, nil)
		p.next.Store(record.Offset + 1)
	}
	return visit(f.batch)
}
