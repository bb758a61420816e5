package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// Cursors implements [bridge.Lane]. The cursor gets its place in Start, once the sink has added the
// bookmark that Kafka holds.
func (l *lane) Cursors(ctx context.Context) (_ []*bridge.Cursor, err error) {
	if l.link, l.info, err = l.look(ctx); err != nil {
		return nil, err
	}
	l.compared.Do(func() { l.conn.warnOfDifferences(l.info, l.monitor) })
	if err := unreadable(l.info, &l.route.From); err != nil {
		return nil, err
	}
	l.identity = streamIdentity(l.info)
	l.cursor = &bridge.Cursor{Stream: l.info.Config.Name, Dead: bridge.Floor{Stream: routes.DeadStream}}
	if l.bucket, err = l.conn.stateBucket(ctx); err != nil {
		return nil, l.conn.stateError(err)
	}
	copied, err := l.bucket.Get(ctx, l.conn.stateKey(bookmarkKind, l.route.ID))
	if err == nil {
		l.saved = copied.Value()
		err = l.cursor.Recall(l.saved)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, l.conn.stateError(err)
	}
	return []*bridge.Cursor{l.cursor}, nil
}

// look returns the stream as it is now, and creates it if need be.
func (s *Source) look(ctx context.Context) (*link, *jetstream.StreamInfo, error) {
	l, info, err := s.conn.stream(ctx, s.route.From.Stream)
	if err != nil {
		return nil, nil, err
	}
	s.firstSeq.Store(info.State.FirstSeq)
	return l, info, nil
}

// Start implements [bridge.Lane].
func (l *lane) Start(ctx context.Context) (err error) {
	// The sink has fenced the last owner by now, so no bookmark can be ahead of this look.
	if l.link, l.info, err = l.look(ctx); err != nil {
		return err
	}
	if streamIdentity(l.info) != l.identity {
		return fmt.Errorf("stream %s was recreated: %w", l.cursor.Stream, bridge.ErrReopen)
	}
	news, err := l.place(ctx)
	if err != nil {
		return err
	}
	if err := l.save(ctx); err != nil {
		return err
	}
	for _, tell := range news {
		tell()
	}
	mark := l.cursor.Bookmark.Marks[0]
	l.cursor.Settled = bridge.Position{Epoch: l.cursor.Bookmark.Epoch, Offset: int64(mark.Seq)}
	l.through, l.newest, l.whole = mark.Seq, mark.Time, readsAll(&l.info.Config, mark.Filter)
	consumer, err := l.durables.place(ctx, l.link, l.info, mark, l.Owned)
	if err != nil {
		return fmt.Errorf("stream %s: %w", l.cursor.Stream, l.conn.explain(err))
	}
	if l.puller, err = newPuller(l.link, consumer, bridge.LeastShare, l.Owned); err == nil {
		l.puller.claim = &bridge.Claim{Budget: &l.conn.memory}
	}
	return err
}

// place settles the cursor's bookmark. It returns what to report once that is saved, so that
// nothing is reported twice.
func (l *lane) place(ctx context.Context) (news []func(), err error) {
	first, err := l.enrol(ctx)
	if err != nil {
		return nil, err
	}
	stream, filter, state := l.cursor.Stream, l.route.From.Subject, &l.info.State
	b := bridge.Bookmark{Stream: stream, Created: l.info.Created.UnixNano()}
	var filters []string
	for _, saved := range l.cursor.Saved {
		if saved.Stream == b.Stream && saved.Created == b.Created {
			b.Merge(saved)
			filters = append(filters, saved.Marks[0].Filter)
		}
	}
	// What the stream has already removed from its start is no loss to a filter that is new to it.
	start := bridge.Mark{Filter: filter, Seq: max(state.FirstSeq, 1) - 1}
	if first.Floor.Stream == b.Stream && first.Floor.Created == b.Created {
		l.history = first.Floor.Seq
	}
	switch {
	case len(filters) == 0:
		if begins := first.Offsets[l.identity]; len(begins) > 0 {
			start.Seq = uint64(begins[0])
		}
		if b.Marks, err = l.markAt(ctx, start.Seq); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(l.cursor.Saved, func(saved bridge.Bookmark) bool { return saved.Stream == stream }) {
			news = append(news, func() {
				l.monitor.Gap(fmt.Errorf("stream %s was deleted and created again; what the old one held unread is lost, and the new one is read from its start", stream))
			})
		}
	case !slices.Contains(filters, filter):
		b.Marks = append(b.Marks, start)
		news = append(news, func() {
			l.monitor.Log.Warn("the subject filter has changed; stored messages that only the new one matches are carried too", "was", filters[0], "now", filter)
		})
	}
	if l.seek.Epoch > b.Seek {
		b.Epoch, b.Seek, l.history = b.Epoch+1, l.seek.Epoch, state.LastSeq
		if b.Marks, err = l.markAt(ctx, max(uint64(l.seek.Next), state.FirstSeq, 1)-1); err != nil {
			return nil, err
		}
	}
	b.Focus(filter)
	cut, err := l.cutBack(ctx, &b)
	if cut != nil {
		news = append(news, func() { l.monitor.Gap(cut) })
	}
	for _, mark := range b.Marks {
		l.history = max(l.history, mark.Seq)
	}
	l.cursor.Bookmark = b
	return news, err
}

// markAt returns the marks of a route that has carried nothing, and is to go on after a sequence.
func (l *lane) markAt(ctx context.Context, seq uint64) ([]bridge.Mark, error) {
	at := l.info.State.LastTime
	near, err := l.link.next(ctx, l.cursor.Stream, ">", max(seq, 1))
	if near != nil {
		at = near.Time
	}
	return []bridge.Mark{{Filter: ">", Seq: seq, Time: max(at.UnixNano(), 0)}}, l.conn.explain(err)
}

// cutBack lowers the marks that lie beyond what is left of a stream which has lost its end.
func (l *lane) cutBack(ctx context.Context, b *bridge.Bookmark) (cut, err error) {
	for i := range b.Marks {
		mark := &b.Marks[i]
		last, err := l.link.lastBy(ctx, l.info, mark.Filter, time.Unix(0, mark.Time), mark.Seq)
		if err != nil {
			return nil, l.conn.explain(err)
		}
		if last < mark.Seq {
			cut = cmp.Or(cut, fmt.Errorf("stream %s has lost its messages past sequence %d, after it was read to %d; going on from %d",
				b.Stream, last, mark.Seq, last+1))
			mark.Seq = last
		}
	}
	if cut != nil {
		b.Epoch++
	}
	return cut, nil
}

// enrol proposes the place that from.start names.
func (l *lane) enrol(ctx context.Context) (bridge.FirstUse, error) {
	state, positioned := &l.info.State, len(l.cursor.Saved) > 0
	start := l.route.From.Start
	if positioned {
		start = routes.Start{}
	}
	begin, err := l.link.before(ctx, l.info, start)
	if err != nil {
		return bridge.FirstUse{}, l.conn.explain(err)
	}
	to := &l.route.To
	return l.conn.Enrol(ctx, l.route, to.Kafka+"/"+to.Topic.Text, bridge.FirstUse{
		Sources: []string{l.identity + " " + l.route.From.Subject},
		Offsets: map[string][]int64{l.identity: {int64(begin)}},
		Floor:   bridge.Floor{Stream: l.cursor.Stream, Created: l.info.Created.UnixNano(), Seq: state.LastSeq},
	}, positioned)
}
