package natsio

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
)

const (
	// scanners is how many stretches of a tail are read at once.
	scanners = 16
	// longTail is where a consumer becomes quicker than a request for each message.
	longTail = 500

	codeMaxConsumers jetstream.ErrorCode = 10026
)

// tail is what a stream holds beyond the settled positions. It protects against repeats for any
// length of time, where the duplicate window does so for minutes.
type tail struct {
	// exact is for dead letters and their replay, where one message says nothing about the others of its key.
	exact bool

	mu      sync.Mutex
	cursors map[string]*bridge.Cursor
	found   map[*bridge.Cursor]*findings
	text    []byte
}

type findings struct {
	floor   bridge.Floor
	highest bridge.Position
	// byKey has the highest position of each key. Keys are published side by side, so one key's
	// position proves nothing about another's.
	byKey map[string]bridge.Position
}

func (t *tail) reset(cursors []*bridge.Cursor) {
	t.cursors, t.found = map[string]*bridge.Cursor{}, map[*bridge.Cursor]*findings{}
	for _, cursor := range cursors {
		t.cursors[cursor.ID] = cursor
	}
}

// skim reads a long tail through a consumer, and returns the first sequence that it has not read.
// That is first if the stream takes no more consumers.
func (t *tail) skim(ctx context.Context, l *link, floor bridge.Floor, first, last uint64) (uint64, error) {
	if last < first+longTail {
		return first, nil
	}
	newest, err := l.get(ctx, floor.Stream, getRequest{Last: floor.Filter})
	if newest == nil || newest.Seq < first {
		return first, err
	}
	pull, done, err := l.browse(ctx, floor.Stream, jetstream.ConsumerConfig{
		OptStartSeq: first, FilterSubject: floor.Filter, HeadersOnly: true, InactiveThreshold: 2 * silenceLimit,
	}, pullBytes/4)
	if codeOf(err) == codeMaxConsumers {
		return first, nil
	} else if err != nil {
		return first, err
	}
	defer done()
	for last = min(last, newest.Seq); first <= last; {
		deliveries, err := pull.next(ctx)
		if err != nil {
			return first, err
		}
		for _, d := range deliveries {
			if first = max(first, d.seq+1); d.msg != nil {
				t.note(d.msg.Header, floor)
			} else if first <= last {
				return first, errors.New("the replica that was asked is behind")
			}
		}
	}
	return first, nil
}

// scan reads the sequences from first to last that lie under a floor's filter.
func (t *tail) scan(ctx context.Context, l *link, floor bridge.Floor, first, last uint64) error {
	if first > last {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	stretch := (last-first)/scanners + 1
	for start := first; start <= last; start += stretch {
		group.Go(func() error {
			for next := start; next < min(start+stretch, last+1); {
				stored, err := l.next(ctx, floor.Stream, floor.Filter, next)
				if stored == nil {
					return err
				}
				t.note(stored.header(), floor)
				next = stored.Seq + 1
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *tail) note(header nats.Header, floor bridge.Floor) {
	key := cmp.Or(header.Get(positionHeader), header.Get(nats.MsgIdHdr))
	cursorID, position, ours := bridge.ParseID(key)
	cursor := t.cursors[cursorID]
	if !ours || cursor == nil || passed(cursor, position) {
		return
	}
	if !t.exact {
		key = header.Get(keyHeader)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.found[cursor]
	if found == nil {
		found = &findings{floor: floor, highest: position, byKey: map[string]bridge.Position{}}
		t.found[cursor] = found
	}
	if known, seen := found.byKey[key]; !seen || position.Compare(known) > 0 {
		found.byKey[strings.Clone(key)] = position
	}
	if position.Compare(found.highest) > 0 {
		found.highest = position
	}
}

func passed(cursor *bridge.Cursor, position bridge.Position) bool {
	return cursor.Settled.Compare(position) >= 0
}

// holds reports whether the message, or a later one of its key, is stored.
func (t *tail) holds(m *bridge.Message) bool {
	found := t.found[m.Cursor]
	if found == nil {
		return false
	}
	if t.exact {
		t.text = m.AppendID(t.text[:0])
	} else {
		t.text = appendValue(t.text[:0], m.Key)
	}
	highest, seen := found.byKey[string(t.text)]
	return seen && m.Position.Compare(highest) <= 0
}

// floor keeps a cursor's inherited floor until everything found above it is settled.
func (t *tail) floor(cursor *bridge.Cursor, current bridge.Floor) bridge.Floor {
	if found := t.found[cursor]; found != nil && !passed(cursor, found.highest) {
		return found.floor
	}
	delete(t.found, cursor)
	return current
}
