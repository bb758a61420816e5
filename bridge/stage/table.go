package stage

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"kanat/bridge"
)

// digest stands for an entity or an id or, if it starts with eight zeros, for a key's tombstone.
type digest [16]byte

func tombstoneOf(key []byte) (d digest) {
	binary.LittleEndian.PutUint64(d[8:], xxhash.Sum64(key))
	return d
}

func (d digest) isTombstone() bool { return binary.LittleEndian.Uint64(d[:]) == 0 }

// delivery is what is remembered of a message.
type delivery struct {
	version bridge.Version
	payload uint64
}

// change is one delivery of the batch in hand, with what it replaced in the young generation.
type change struct {
	at       bridge.Position
	key      digest
	now, was delivery
	replaced bool
}

// table is one partition's memory.
type table struct {
	*Memory
	cursor        *bridge.Cursor
	young, old    map[digest]delivery
	hasTombstones bool

	inHand  bool
	changes []change
	// through is the last position of the batch in hand.
	through bridge.Position
	// resumed is how far the journal had got. The source's own position can be behind that.
	resumed bridge.Position

	// last is the number of the journal's last entry, and weight what reading all of it would cost.
	last   uint64
	weight int
	entry  []byte
}

func (t *table) get(key digest) (delivery, bool) {
	if last, known := t.young[key]; known {
		return last, true
	}
	last, known := t.old[key]
	return last, known
}

func (t *table) put(key digest, now delivery) {
	t.young[key] = now
	t.hasTombstones = t.hasTombstones || key.isTombstone()
}

func (t *table) change(at bridge.Position, key digest, now delivery) {
	was, replaced := t.young[key]
	t.changes = append(t.changes, change{at, key, now, was, replaced})
	t.put(key, now)
}

// all yields the entries in the order in which they may be forgotten. Tombstones come last, since
// forgetting one would bring back what it cleared.
func (t *table) all(yield func(digest, delivery) bool) {
	for _, tombstones := range []bool{false, true} {
		for key, last := range t.old {
			if _, renewed := t.young[key]; !renewed && key.isTombstone() == tombstones && !yield(key, last) {
				return
			}
		}
		for key, last := range t.young {
			if key.isTombstone() == tombstones && !yield(key, last) {
				return
			}
		}
	}
}

// undo takes back the changes of an attempt that failed.
func (t *table) undo() {
	for _, c := range slices.Backward(t.changes) {
		if t.young[c.key] = c.was; !c.replaced {
			delete(t.young, c.key)
		}
	}
	t.changes = t.changes[:0]
}

// turn drops the old generation, and returns how many of its entries the young one lacks.
func (t *table) turn() (forgotten int) {
	for key := range t.old {
		if _, renewed := t.young[key]; !renewed {
			forgotten++
		}
	}
	t.young, t.old = map[digest]delivery{}, t.young
	return forgotten
}

// settled is the position that all of the table, but for the batch in hand, reflects.
func (t *table) settled() bridge.Position {
	if t.resumed.Compare(t.cursor.Settled) > 0 {
		return t.resumed
	}
	return t.cursor.Settled
}
