package natsio

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// reader is the part of a lane that turns deliveries into messages.
type reader struct {
	identity string
	// through is the last sequence read, and newest the latest time that one was stored at.
	through uint64
	newest  int64
	// history is the stream's end when the route first read it under this filter. Holes below it
	// were there before the route was.
	history uint64
	// whole is true if the filter matches all of the stream, so that any hole is a loss.
	whole bool

	deliveries []delivery
	batch      []bridge.Message
	keys       bridge.Arena
}

func (l *lane) read(deliveries []delivery) []bridge.Message {
	l.deliveries, l.batch = deliveries, bridge.Reuse(l.batch, len(deliveries))
	var gap gap
	for _, d := range deliveries {
		if d.seq <= l.through {
			continue // only its ack is owed
		}
		passed := d.seq
		if d.msg != nil {
			passed--
		}
		gap.add(l.through+1, l.removedUpTo(passed))
		l.through, l.newest = d.seq, max(l.newest, d.time)
		l.batch = append(l.batch, bridge.Message{
			Cursor: l.cursor, Position: bridge.Position{Epoch: l.cursor.Bookmark.Epoch, Offset: int64(d.seq)}, Stored: l.newest,
		})
		if m := &l.batch[len(l.batch)-1]; d.msg == nil || !routes.Covers(l.route.From.Subject, d.msg.Subject) || l.cursor.Bookmark.Covers(d.msg.Subject, d.seq) {
			m.Outcome = bridge.Marker
		} else {
			m.Time, m.Path = time.Unix(0, d.time), arrivedAt(endpoint(l.identity, l.info, d.msg.Subject), d.msg)
			restore(m, d.msg.Subject, d.msg.Header, d.msg.Data, &l.keys)
		}
	}
	if gap.count > 0 {
		l.monitor.Gap(gap.describe(l.cursor.Stream, l.route.From.Subject, l.whole))
	}
	return l.batch
}

// restore gives a message what a stream holds of it.
func restore(m *bridge.Message, subject string, header nats.Header, data []byte, keys *bridge.Arena) {
	m.Subject = subject
	if origin := header.Get(sourceHeader); origin != "" {
		m.Origin = string(parseValue(origin))
	}
	if header[keyHeader] == nil {
		m.Key = keys.Keep([]byte(subject))
	}
	Unwrap(m, header, data)
}

// removedUpTo takes the last of the sequences that the consumer has just passed over, and returns
// the last of them that the stream is known to have removed unread.
func (l *lane) removedUpTo(passed uint64) uint64 {
	switch {
	case l.whole && passed > l.history:
		return passed
	case l.whole || l.info.Config.Retention == jetstream.LimitsPolicy:
		return min(passed, max(l.firstSeq.Load(), 1)-1)
	}
	return 0 // other consumers remove what is theirs, so the stream's start says nothing
}

// gap sums up the sequences that one batch found missing.
type gap struct{ first, last, count uint64 }

func (g *gap) add(first, last uint64) {
	if first > last {
		return
	}
	if g.count == 0 {
		g.first = first
	}
	g.last, g.count = last, g.count+last-first+1
}

func (g *gap) describe(stream, filter string, whole bool) error {
	what := fmt.Sprintf("%d messages in sequences %d to %d of stream %s were removed before they were read", g.count, g.first, g.last, stream)
	if !whole {
		what += "; any of them under " + filter + " are lost"
	}
	return fmt.Errorf("%s; going on with what is stored", what)
}
