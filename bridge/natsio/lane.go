package natsio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
)

const (
	// saveEvery paces the copy of the bookmark in JetStream. The one in Kafka moves with each write.
	saveEvery   = 5 * time.Second
	saveTimeout = 2 * time.Second
)

// lane is a stream for one term.
type lane struct {
	bridge.Term
	*Source
	link   *link
	info   *jetstream.StreamInfo
	bucket jetstream.KeyValue
	cursor *bridge.Cursor
	puller *puller
	paused bool
	seek   bridge.Seek

	reader
	saved   []byte
	savedAt time.Time
}

// Fetch implements [bridge.Lane]. After any break, the next lane puts the consumer back in place.
func (l *lane) Fetch(ctx context.Context) ([]bridge.Message, error) {
	l.deliveries = nil
	clear(l.batch)
	if l.paused {
		bridge.Sleep(ctx, time.Second)
		return l.read(nil), context.Cause(ctx)
	}
	deliveries, err := l.puller.next(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, bridge.ErrLost):
		return nil, err
	case err != nil && l.link.IsClosed(): // the next lane reports it, if it lasts
		return nil, errors.Join(err, bridge.ErrReopen)
	case err != nil:
		err = fmt.Errorf("read stream %s: %w", l.cursor.Stream, l.conn.explain(err))
		l.monitor.Report(bridge.Reading, err)
		return nil, errors.Join(err, bridge.ErrReopen)
	}
	l.monitor.Report(bridge.Reading, nil)
	return l.read(deliveries), nil
}

// Pause implements [bridge.Lane].
func (l *lane) Pause(*bridge.Cursor) {
	l.paused = true
	l.puller.close()
}

// Advance implements [bridge.Lane].
func (l *lane) Advance([]*bridge.Cursor) {
	for i := len(l.batch) - 1; i >= 0; i-- {
		if l.batch[i].Position == l.cursor.Settled {
			l.cursor.Bookmark = l.cursor.BookmarkAt(&l.batch[i])
			break
		}
	}
	l.acknowledge()
	if time.Since(l.savedAt) > saveEvery {
		l.monitor.Report(bridge.Saving, l.save(l.Context()))
	}
}

// acknowledge does not wait: a message whose ack is lost comes again, and is known by its sequence.
func (l *lane) acknowledge() {
	each := l.puller.consumer.Config.AckPolicy == jetstream.AckExplicitPolicy
	var highest delivery
	l.deliveries = slices.DeleteFunc(l.deliveries, func(d delivery) bool {
		switch {
		case d.seq > uint64(l.cursor.Settled.Offset):
			return false
		case d.msg == nil:
		case each:
			_ = l.link.Publish(d.msg.Reply, nil)
		case d.seq > highest.seq:
			highest = d
		}
		return true
	})
	if highest.msg != nil {
		_ = l.link.Publish(highest.msg.Reply, nil)
	}
}

// save keeps a copy of the bookmark that outlives Kafka's, and that moves on while the route is idle.
func (l *lane) save(ctx context.Context) error {
	l.savedAt = time.Now()
	l.cursor.Bookmark.Dead = l.cursor.Dead
	bookmark := l.cursor.Bookmark.Bytes()
	if bytes.Equal(bookmark, l.saved) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if err := l.Owned(ctx); err != nil {
		return err
	}
	if _, err := l.bucket.Put(ctx, l.conn.stateKey(bookmarkKind, l.route.ID), bookmark); err != nil {
		return l.conn.stateError(err)
	}
	l.saved = bookmark
	return nil
}

// Close implements [bridge.Lane].
func (l *lane) Close() {
	defer l.Release()
	if l.puller == nil {
		return
	}
	l.puller.close()
	if errors.Is(context.Cause(l.Context()), bridge.ErrLost) {
		return
	}
	if err := l.save(l.Context()); err != nil {
		l.monitor.Log.Debug("the last bookmark was not saved; the checkpoint in Kafka stands", "cause", err.Error())
	}
}
