package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"

	"kanat/bridge"
)

// lane is one term's partitions. Each lane reads with a client of its own, placed at the committed
// offsets, so that no buffered record, pause or stale topic id outlives a change of ownership.
type lane struct {
	*term
	source     *Source
	partitions map[partitionKey]*partition
	cursors    []*bridge.Cursor
	reader     *reader
	committer  *committer

	// unplaced is what Cursors needs while the route's first use is still to be looked up.
	unplaced *placement

	background context.Context
	stop       context.CancelFunc
	tasks      sync.WaitGroup
}

type partitionKey struct {
	topic string
	index int32
}

type partition struct {
	bridge.Cursor
	topicID kadm.TopicID
	path    bridge.Path
	// saved is true if the group has an offset for the partition, and foreign if Kanat did not commit it.
	saved, foreign bool
	// next is the first offset that is not settled, for the goroutine that measures lag.
	next atomic.Int64
}

func (p *partition) moveTo(offset int64) {
	p.Settled, p.Forget = bridge.Position{Epoch: -1, Offset: offset - 1}, true
	p.next.Store(offset)
}

func newLane(source *Source, term *term) *lane {
	l := &lane{term: term, source: source, committer: newCommitter(term, source.monitor)}
	l.background, l.stop = context.WithCancel(context.Background())
	return l
}

func (l *lane) partitionOf(cursor *bridge.Cursor) *partition {
	return l.partitions[partitionKey{cursor.Topic, cursor.Partition}]
}

// Start implements [bridge.Lane].
func (l *lane) Start(ctx context.Context) (err error) {
	l.Advance(l.cursors)
	if err := l.committer.flush(ctx); err != nil {
		return err
	}
	if l.reader, err = newReader(l); err != nil {
		return err
	}
	l.tasks.Go(func() { l.committer.run(l.background) })
	return nil
}

// Fetch implements [bridge.Lane].
func (l *lane) Fetch(ctx context.Context) ([]bridge.Message, error) { return l.reader.fetch(ctx) }

// Pause implements [bridge.Lane].
func (l *lane) Pause(cursor *bridge.Cursor) {
	l.reader.client.RemoveConsumePartitions(map[string][]int32{cursor.Topic: {cursor.Partition}})
}

// Advance implements [bridge.Lane].
func (l *lane) Advance(cursors []*bridge.Cursor) {
	for _, cursor := range cursors {
		p := l.partitionOf(cursor)
		p.next.Store(p.Settled.Offset + 1)
		l.committer.mark(p)
	}
}

// Save implements [bridge.Saver].
func (l *lane) Save(ctx context.Context) error { return l.committer.flush(ctx) }

// Close implements [bridge.Lane].
func (l *lane) Close() {
	defer l.Release()
	l.stop()
	l.tasks.Wait()
	if l.reader == nil {
		return
	}
	defer l.reader.close()
	if errors.Is(context.Cause(l.ctx), bridge.ErrLost) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := l.committer.flush(ctx); err != nil {
		l.source.monitor.Log.Warn("the last commit failed; the next owner finds what was stored since", "cause", err.Error())
	}
}
