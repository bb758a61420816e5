package natsio

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// Seek implements [bridge.Seeker]. The cursor moves once it has its bookmarks.
func (l *lane) Seek(seeks bridge.Seeks) {
	l.seek = seeks[l.identity]
	l.cursor.Seek = l.seek.Epoch
	l.cursor.ID = l.cursor.Scope(l.conn.config().Name, l.route.ID, l.identity)
}

// PlanSeek says what a seek would do to a route that reads a stream.
func (c *Conn) PlanSeek(ctx context.Context, route *routes.Route, earlier bridge.Seeks, target bridge.Target) ([]bridge.Move, error) {
	if target.Topic != "" || target.Partition != nil {
		return nil, &bridge.RequestError{Reason: "route " + route.Name + " reads a stream, which has no topics or partitions"}
	}
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	info, err := l.info(ctx, route.From.Stream)
	if err != nil {
		return nil, c.explain(err)
	}
	first, end := int64(max(info.State.FirstSeq, 1)), int64(info.State.LastSeq)+1
	move := bridge.Move{Source: info.Config.Name, Place: streamIdentity(info)}
	before, err := l.before(ctx, info, target.Start)
	if move.To = int64(before) + 1; target.Position != nil {
		if move.To = *target.Position; move.To < first || move.To > end {
			return nil, &bridge.RequestError{Reason: fmt.Sprintf("stream %s can be read from sequence %d to %d, not from %d", move.Source, first, end, move.To)}
		}
	}
	if err == nil {
		move.From, err = c.next(ctx, l, route, info, earlier[move.Place])
	}
	if err != nil {
		return nil, c.explain(err)
	}
	fromTo, toErr := l.countFrom(ctx, info, route.From.Subject, move.To)
	fromHere, hereErr := l.countFrom(ctx, info, route.From.Subject, move.From)
	move.Replays, move.Skips = max(fromTo-fromHere, 0), max(fromHere-fromTo, 0)
	return []bridge.Move{move}, c.explain(cmp.Or(toErr, hereErr))
}

// before returns the last sequence before a start.
func (l *link) before(ctx context.Context, info *jetstream.StreamInfo, start routes.Start) (uint64, error) {
	switch {
	case start.Latest:
		return info.State.LastSeq, nil
	case start.Time.IsZero():
		return max(info.State.FirstSeq, 1) - 1, nil
	}
	return l.lastBy(ctx, info, ">", start.Time.Add(-time.Nanosecond), info.State.LastSeq)
}

// next returns the first sequence that a route has yet to carry.
func (c *Conn) next(ctx context.Context, l *link, route *routes.Route, info *jetstream.StreamInfo, last bridge.Seek) (int64, error) {
	var cursor bridge.Cursor
	err := c.eachInBucket(ctx, routes.StateBucket, c.stateKey(bookmarkKind, route.ID), func(_ string, value []byte) error { return cursor.Recall(value) })
	if err != nil || last.Epoch > 0 && (len(cursor.Saved) == 0 || cursor.Saved[0].Seek < last.Epoch) {
		return last.Next, err
	}
	consumer, _, err := c.durables(route).newest(ctx, l)
	if consumer == nil {
		return int64(max(info.State.FirstSeq, 1)), err
	}
	return int64(max(consumer.AckFloor.Stream+1, consumer.Config.OptStartSeq)), nil
}

// countFrom has the server count the messages under a filter, for a consumer that reads nothing.
func (l *link) countFrom(ctx context.Context, info *jetstream.StreamInfo, filter string, seq int64) (int64, error) {
	// On other streams a consumer would keep messages, or be refused. Nearly all that they hold is unread.
	if info.Config.Retention != jetstream.LimitsPolicy {
		return min(int64(info.State.LastSeq)+1-seq, int64(info.State.Msgs)), nil
	}
	counter, err := l.js.CreateConsumer(ctx, info.Config.Name, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(seq), FilterSubject: filter,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: requestTimeout, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return 0, err
	}
	return int64(counter.CachedInfo().NumPending), l.js.DeleteConsumer(ctx, info.Config.Name, counter.CachedInfo().Name)
}
