package bridge

import "context"

// Identity names the entity that a message is about, or the message itself.
type Identity struct {
	Digest  [16]byte
	Version Version
}

// Version is a number or a time, to nine decimal places.
type Version struct {
	Whole int64
	Nanos uint32
	// Kind is 0 for no version. Versions of different kinds cannot be compared.
	Kind uint8
}

// Memory knows what a route has delivered, and drops what would only repeat it.
type Memory interface {
	// Resume takes over a new lane's cursors.
	Resume(ctx context.Context, cursors []*Cursor, guard Guard) error
	// Screen comes before each attempt to write a batch. It settles repeats, and stores what the
	// rest would change.
	Screen(ctx context.Context, batch []Message) error
	// Keep says that the batch last screened is settled.
	Keep()
}

// Journal is where a [Memory] keeps a list of entries for each cursor. Each entry has a rising number.
type Journal interface {
	// Read visits the entries in order, and returns the last one's number, or 0.
	Read(ctx context.Context, cursor *Cursor, visit func(entry []byte) error) (uint64, error)
	// Append fails with [ErrReopen] unless the entry numbered last is the last.
	Append(ctx context.Context, cursor *Cursor, last uint64, entry []byte) (uint64, error)
	// Trim removes the entries below a number or, with 0, all of them.
	Trim(ctx context.Context, cursor *Cursor, below uint64) error
	// EntrySize is the most bytes that an entry may take.
	EntrySize(ctx context.Context) (int, error)
}
