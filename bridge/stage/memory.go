package stage

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
	"kanat/routes"
)

// journalsAtOnce is how many partitions' journals are read or written side by side.
const journalsAtOnce = 16

// Memory is a route's [bridge.Memory]: for each partition, the last delivery of each entity or id.
// It holds two generations, and forgets the older whole when the younger has its half of the limit.
type Memory struct {
	dedup   *routes.Dedup
	journal bridge.Journal
	monitor *bridge.Monitor
	// scope sums up the config that gives the entries their meaning.
	scope uint64

	guard  bridge.Guard
	tables map[*bridge.Cursor]*table
	// touched are the tables of the batch in hand.
	touched []*table
	// turnedAt is the time of the message at which the young generation began.
	turnedAt, newest int64
}

// NewMemory returns the memory of a route that [routes.Route.Remembers].
func NewMemory(route *routes.Route, journal bridge.Journal, monitor *bridge.Monitor) *Memory {
	d, to := &route.Dedup, &route.To
	scope := xxhash.Sum64String(fmt.Sprintf("%q", []string{d.ID.Text, d.Entity.Text, d.Version.Text, route.From.Subject, to.Stream, to.Kafka, to.Topic.Text}))
	return &Memory{dedup: d, journal: journal, monitor: monitor, scope: scope}
}

// Resume implements [bridge.Memory]. A partition's journal is read when its first message comes.
func (y *Memory) Resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard) error {
	y.guard, y.tables, y.touched = guard, map[*bridge.Cursor]*table{}, nil
	if err := guard(ctx); err != nil {
		return err
	}
	return sideBySide(cursors, func(cursor *bridge.Cursor) error {
		if !cursor.Forget {
			return nil
		}
		return y.journal.Trim(ctx, cursor, 0)
	})
}

func sideBySide[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(journalsAtOnce)
	for i, item := range items {
		if i == len(items)-1 { // often the only one
			return cmp.Or(work(item), group.Wait())
		}
		group.Go(func() error { return work(item) })
	}
	return nil
}

// Screen implements [bridge.Memory]. The journal is written first, and an entry counts only as far
// as the route turns out to have got, so a crash at any point leaves the two in step.
func (y *Memory) Screen(ctx context.Context, batch []bridge.Message) error {
	for _, t := range y.touched {
		t.undo()
	}
	if len(batch) == 0 {
		return nil
	}
	size, err := y.journal.EntrySize(ctx)
	if err = cmp.Or(err, y.guard(ctx)); err != nil {
		return err
	}
	var t *table
	for i := range batch {
		m := &batch[i]
		if m.Outcome == bridge.Withheld {
			continue
		}
		if t == nil || t.cursor != m.Cursor {
			if t, err = y.touch(ctx, m.Cursor, size); err != nil {
				return err
			}
		}
		t.through, y.newest = m.Position, m.Stored
		y.judge(t, m)
	}
	if err := y.guard(ctx); err != nil {
		return err
	}
	return sideBySide(y.touched, func(t *table) error { return t.record(ctx, size) })
}

// touch returns a cursor's table, ready for a batch.
func (y *Memory) touch(ctx context.Context, cursor *bridge.Cursor, entrySize int) (*table, error) {
	t := y.tables[cursor]
	if t == nil {
		t = &table{Memory: y, cursor: cursor, young: map[digest]delivery{}}
		y.tables[cursor] = t
		if err := t.load(ctx); err != nil {
			delete(y.tables, cursor)
			return nil, err
		}
	}
	if t.inHand {
		return t, nil
	}
	if err := t.compact(ctx, entrySize); err != nil {
		return nil, err
	}
	t.inHand, t.through, y.touched = true, t.settled(), append(y.touched, t)
	return t, nil
}

// judge also takes in the messages that the sink found written, since they came this way before.
func (y *Memory) judge(t *table, m *bridge.Message) {
	if m.Position.Compare(t.resumed) <= 0 {
		if m.Outcome == bridge.Pending {
			m.Outcome = bridge.Duplicate
		}
		return
	}
	if m.Fault != nil || m.Outcome == bridge.Marker || m.Outcome == bridge.Filtered {
		return
	}
	if m.Value == nil && y.dedup.Entity.Text != "" {
		t.change(m.Position, tombstoneOf(m.Key), delivery{payload: xxhash.Sum64(m.AppendID(nil))})
		return
	}
	key := digest(m.Identity.Digest)
	if key == (digest{}) {
		return
	}
	// A tombstone has no value to name its entities by, so all that share its key get new digests.
	if t.hasTombstones {
		cleared, _ := t.get(tombstoneOf(m.Key))
		binary.LittleEndian.PutUint64(key[8:], binary.LittleEndian.Uint64(key[8:])^cleared.payload)
	}
	last, known := t.get(key)
	now, verdict := y.compare(m, last, known)
	switch {
	case verdict == bridge.Pending || m.Outcome == bridge.Delivered || m.Outcome == bridge.Looped:
		t.change(m.Position, key, now)
	case m.Outcome == bridge.Pending:
		m.Outcome, m.Screened = verdict, true
	}
}

// compare returns what to remember if m is delivered, and [bridge.Pending] if it should be.
func (y *Memory) compare(m *bridge.Message, last delivery, known bool) (delivery, bridge.Outcome) {
	if window := y.dedup.Window.Duration; window > 0 {
		if known && time.Duration(m.Stored-last.version.Whole) <= window {
			return last, bridge.Duplicate
		}
		return delivery{version: bridge.Version{Whole: m.Stored}}, bridge.Pending
	}
	now := delivery{m.Identity.Version, xxhash.Sum64(m.Value)}
	switch {
	case !known:
	case now.version.Kind == 0 && y.dedup.Version.Text != "":
		now.version = last.version
	case now.version.Kind != last.version.Kind:
	case cmp.Or(cmp.Compare(now.version.Whole, last.version.Whole), cmp.Compare(now.version.Nanos, last.version.Nanos)) < 0:
		return now, bridge.Stale
	case now == last:
		return now, bridge.Duplicate
	}
	return now, bridge.Pending
}

// Keep implements [bridge.Memory].
func (y *Memory) Keep() {
	for _, t := range y.touched {
		t.changes, t.inHand = t.changes[:0], false
	}
	if len(y.touched) > 0 {
		y.turnIfDue()
	}
	y.touched = y.touched[:0]
}

// turnIfDue starts a new generation once the young one is full, or has lasted for the window.
func (y *Memory) turnIfDue() {
	young := 0
	for _, t := range y.tables {
		young += len(t.young)
	}
	aged := y.dedup.Window.Duration > 0 && time.Duration(y.newest-y.turnedAt) > y.dedup.Window.Duration
	if young < y.dedup.MaxEntities/2 && !aged {
		return
	}
	y.turnedAt = y.newest
	for _, t := range y.tables {
		if forgotten := t.turn(); !aged {
			y.monitor.Forgotten.Add(float64(forgotten))
		}
	}
}
