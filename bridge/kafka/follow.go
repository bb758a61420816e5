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
	return (&follower{cluster: c, topic: topic}).run(ctx, visit, caughtUp)
}

// Tail returns a function like [Cluster.Follow] that starts at the topic's end, and goes on where it left off.
func (c *Cluster) Tail(topic string) func(context.Context, func([]bridge.Message) error, func(time.Time)) error {
	return (&follower{cluster: c, topic: topic, tail: true}).run
}

func (f *follower) run(ctx context.Context, visit func([]bridge.Message) error, caughtUp func(time.Time)) error {
	for ctx.Err() == nil {
		if err := f.follow(ctx, visit, caughtUp); !errors.Is(err, bridge.ErrReopen) {
			return err
		}
	}
	return ctx.Err()
}

// place returns where each partition is to be read from.
func (f *follower) place(ctx context.Context) (map[int32]kgo.Offset, error) {
	layout, err := f.cluster.Layout(ctx, f.topic)
	if err != nil {
		return nil, err
	}
	shape, found := layout.Topics[f.topic]
	if !found {
		return nil, f.cluster.errNotFound(f.topic)
	}
	var ends kadm.ListedOffsets
	if f.tail && f.partitions == nil {
		if ends, err = listOffsets(ctx, f.cluster.admin.ListEndOffsets, []string{f.topic}); err != nil {
			return nil, err
		}
	}
	if !f.tail || shape.ID != f.shape.ID {
		f.partitions = nil
	}
	f.shape = shape
	offsets := map[int32]kgo.Offset{}
	for index := range int32(shape.Partitions) {
		if int(index) == len(f.partitions) {
			f.partitions = append(f.partitions, f.cluster.newPartition(layout, "", f.topic, index))
			f.partitions[index].next.Store(ends[f.topic][index].Offset)
		}
		if offsets[index] = kgo.NewOffset().AtStart(); f.partitions[index].next.Load() > 0 {
			offsets[index] = kgo.NewOffset().At(f.partitions[index].next.Load())
		}
	}
	return offsets, nil
}

func (f *follower) follow(ctx context.Context, visit func([]bridge.Message) error, caughtUp func(time.Time)) error {
	offsets, err := f.place(ctx)
	if err != nil {
		return err
	}
	f.client, err = f.cluster.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{f.topic: offsets}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(followBytes), kgo.FetchMaxPartitionBytes(followBytes/4))
	if err != nil {
		return err
	}
	defer f.client.abort()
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
	tail       bool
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
		p := f.partitions[record.Partition]
		f.batch = append(f.batch, bridge.Message{})
		p.fill(&f.batch[len(f.batch)-1], record, nil)
		p.next.Store(record.Offset + 1)
	}
	return visit(f.batch)
}
