package stage

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"kanat/bridge"
)

// An entry of the journal is a released format, with its numbers in little-endian order:
//
//	version(1) continues(1) scope(8) from(12) through(12), then for each change:
//	position(12) digest(16) whole(8) nanos(4) kind(1) payload(8)
//
// It is written before its batch is. Its "from" says that all up to there is settled, which
// confirms the changes of the entry before it that lie that low, and voids the rest.
const (
	entryVersion = 1
	headSize     = 34
	changeSize   = 49
	// entryWeight is how many changes can be read in the time that one more entry takes.
	entryWeight = 64
)

type entryHead struct {
	// continues is true if the entry only goes on with the one before it.
	continues     bool
	scope         uint64
	from, through bridge.Position
}

func appendPosition(entry []byte, p bridge.Position) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(entry, uint32(p.Epoch)), uint64(p.Offset))
}

func parsePosition(stored []byte) bridge.Position {
	return bridge.Position{Epoch: int32(binary.LittleEndian.Uint32(stored)), Offset: int64(binary.LittleEndian.Uint64(stored[4:]))}
}

func appendEntry(entry []byte, head entryHead, changes []change) []byte {
	order := binary.LittleEndian
	entry = order.AppendUint64(append(entry, entryVersion, byte(bridge.Flag(head.continues))), head.scope)
	entry = appendPosition(appendPosition(entry, head.from), head.through)
	for i := range changes {
		c := &changes[i]
		entry = order.AppendUint64(append(appendPosition(entry, c.at), c.key[:]...), uint64(c.now.version.Whole))
		entry = order.AppendUint64(append(order.AppendUint32(entry, c.now.version.Nanos), c.now.version.Kind), c.now.payload)
	}
	return entry
}

func parseEntry(entry []byte, changes []change) (entryHead, []change, error) {
	if len(entry) > 0 && entry[0] > entryVersion {
		return entryHead{}, nil, fmt.Errorf("it was saved in format %d by a newer Kanat; upgrade this instance", entry[0])
	} else if len(entry) < headSize || entry[0] != entryVersion || (len(entry)-headSize)%changeSize != 0 {
		return entryHead{}, nil, errors.New("it holds an entry that Kanat did not write")
	}
	order := binary.LittleEndian
	for c := entry[headSize:]; len(c) > 0; c = c[changeSize:] {
		version := bridge.Version{Whole: int64(order.Uint64(c[28:])), Nanos: order.Uint32(c[36:]), Kind: c[40]}
		changes = append(changes, change{at: parsePosition(c), key: digest(c[12:]), now: delivery{version, order.Uint64(c[41:])}})
	}
	return entryHead{entry[1] != 0, order.Uint64(entry[2:]), parsePosition(entry[10:]), parsePosition(entry[22:])}, changes, nil
}

// load reads the journal. If that does not reach as far as the route has gone, or was written
// under another config, the table starts empty: it must never claim a delivery that was not the last.
func (t *table) load(ctx context.Context) (err error) {
	var last entryHead
	var pending, parsed []change
	confirm := func(upTo bridge.Position) {
		for i := range pending {
			if c := &pending[i]; c.at.Compare(upTo) <= 0 {
				t.put(c.key, c.now)
			}
		}
		// A turn would upset the undoing of another table's changes, so this one goes by itself.
		if pending = pending[:0]; len(t.young) >= t.dedup.MaxEntities/2 {
			t.turn()
		}
	}
	t.last, err = t.journal.Read(ctx, t.cursor, func(entry []byte) (err error) {
		if last, parsed, err = parseEntry(entry, parsed[:0]); !last.continues {
			confirm(last.from)
		}
		pending, t.weight = append(pending, parsed...), t.weight+entryWeight+len(parsed)
		return err
	})
	t.resumed = t.cursor.Settled
	switch {
	case err != nil:
		return err
	case t.last == 0:
		return nil
	case last.scope != t.scope || t.cursor.Settled.Compare(last.through) > 0:
		t.young, t.old, t.last, t.weight = map[digest]delivery{}, nil, 0, 0
		return t.journal.Trim(ctx, t.cursor, 0)
	}
	t.resumed = last.from
	t.resumed = t.settled()
	confirm(t.resumed)
	return nil
}

// record writes the changes of the batch in hand, even if there are none: the journal must show
// that it has missed nothing.
func (t *table) record(ctx context.Context, entrySize int) error {
	head := entryHead{scope: t.scope, from: t.settled()}
	for rest := t.changes; ; head.continues = true {
		part := rest[:min(len(rest), (entrySize-headSize)/changeSize)]
		if rest, head.through = rest[len(part):], t.through; len(rest) > 0 {
			head.through = part[len(part)-1].at
		} else if head.from.Compare(head.through) > 0 {
			head.through = head.from
		}
		if err := t.append(ctx, head, part); err != nil || len(rest) == 0 {
			return err
		}
	}
}

func (t *table) append(ctx context.Context, head entryHead, changes []change) error {
	t.entry = appendEntry(t.entry[:0], head, changes)
	number, err := t.journal.Append(ctx, t.cursor, t.last, t.entry)
	if err == nil {
		t.last, t.weight = number, t.weight+entryWeight+len(changes)
	}
	return err
}

// compact writes the table out whole and removes what went before, once that is much the larger.
func (t *table) compact(ctx context.Context, entrySize int) error {
	const slack = 16384
	if t.weight < 3*(len(t.young)+len(t.old))+slack {
		return nil
	}
	head, before, weight := entryHead{scope: t.scope, from: t.settled(), through: t.settled()}, t.last, t.weight
	var part []change
	for key, now := range t.all {
		if part = append(part, change{at: head.from, key: key, now: now}); headSize+changeSize*(len(part)+1) <= entrySize {
			continue
		}
		if err := t.append(ctx, head, part); err != nil {
			return err
		}
		part = part[:0]
	}
	if err := t.append(ctx, head, part); err != nil {
		return err
	}
	t.weight -= weight
	return t.journal.Trim(ctx, t.cursor, before+1)
}
