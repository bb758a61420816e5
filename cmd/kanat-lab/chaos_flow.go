package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

// flow is a ledger, with the way to send its payloads and the place where they should end up.
type flow struct {
	name string
	// percent is the flow's share of the rate.
	percent int
	ledger  *rig.Ledger
	// send is nil if another flow's does it. It returns once the source has the messages.
	send    func(ctx context.Context, count int) error
	sending sync.Mutex
	end     end
	// asJSON, if set, gives the ledger what it issued from what the end holds.
	asJSON func(payload []byte) []byte
}

type end interface {
	// count is 0 while it is not known.
	count(ctx context.Context) int
	read(ctx context.Context, visit func(payload []byte)) error
}

// load keeps to the rate, and makes up for a stall by no more than a few seconds' worth.
func (f *flow) load(ctx context.Context, stop <-chan struct{}, rate int) (err error) {
	const tick, makeUp = 50 * time.Millisecond, 5 * time.Second
	for last := time.Now(); f.send != nil && err == nil; {
		select {
		case <-stop:
			return nil
		case <-time.After(tick):
		}
		count := int(float64(rate) * min(time.Since(last), makeUp).Seconds())
		if count > 0 {
			last = time.Now()
			f.sending.Lock()
			err = f.send(ctx, count)
			f.sending.Unlock()
		}
	}
	return err
}

func (f *flow) audit(ctx context.Context) (rig.Tally, error) {
	audit := f.ledger.Audit()
	err := f.end.read(ctx, func(payload []byte) {
		if f.asJSON != nil {
			payload = f.asJSON(payload)
		}
		audit.Observe(payload)
	})
	return audit.Tally, err
}

// fill stops the load while it sets the limit, since a stream that is past a new one drops its oldest.
func (f *flow) fill(ctx context.Context) (heal func() error, _ error) {
	stream := f.end.(streamEnd)
	f.sending.Lock()
	defer f.sending.Unlock()
	const room = 500
	heal = func() error { return stream.limit(ctx, func(int64) int64 { return -1 }) }
	return heal, stream.limit(ctx, func(stored int64) int64 { return max(stored, int64(f.ledger.Sent())) + room })
}

type streamEnd struct {
	nats *rig.NATS
	name string
}

func (s streamEnd) count(ctx context.Context) int {
	state, _ := s.nats.State(ctx, s.name)
	return int(state.Msgs)
}

func (s streamEnd) read(ctx context.Context, visit func([]byte)) error {
	return s.nats.ReadStream(ctx, s.name, func(m jetstream.Msg) { visit(m.Data()) })
}

func (s streamEnd) limit(ctx context.Context, messages func(stored int64) int64) error {
	return persist(ctx, func(ctx context.Context) error {
		stream, err := s.nats.JS.Stream(ctx, s.name)
		if err != nil {
			return err
		}
		info := stream.CachedInfo()
		info.Config.MaxMsgs = messages(int64(info.State.Msgs))
		_, err = s.nats.JS.UpdateStream(ctx, info.Config)
		return err
	})
}

// topicEnd follows its topic, since offsets also count markers and what was aborted.
type topicEnd struct {
	kafka     *rig.Kafka
	name      string
	committed atomic.Int64
}

func (w *world) newTopicEnd(ctx context.Context, name string) (*topicEnd, error) {
	t := &topicEnd{kafka: w.kafka, name: name}
	createErr := w.kafka.CreateTopic(ctx, name, chaosPartitions)
	follower, err := w.kafka.Follow(name, kgo.FetchMinBytes(64<<10), kgo.FetchMaxWait(100*time.Millisecond))
	if err = errors.Join(createErr, err); err != nil {
		return nil, err
	}
	var following sync.WaitGroup
	following.Go(func() {
		for fetches := follower.PollFetches(ctx); ctx.Err() == nil && !fetches.IsClientClosed(); fetches = follower.PollFetches(ctx) {
			t.committed.Add(int64(fetches.NumRecords()))
		}
	})
	w.closers = append(w.closers, following.Wait, follower.Close)
	return t, nil
}

func (t *topicEnd) count(context.Context) int { return int(t.committed.Load()) }

func (t *topicEnd) read(ctx context.Context, visit func([]byte)) error {
	return t.kafka.ReadTopic(ctx, t.name, func(record *kgo.Record) { visit(record.Value) })
}
