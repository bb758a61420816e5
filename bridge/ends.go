package bridge

import (
	"context"
	"errors"
)

var (
	// ErrLost ends a lane at once: another instance may already own its partitions.
	ErrLost = errors.New("this instance no longer owns what it was reading")
	// ErrReopen ends a lane so that the next one starts afresh from what was saved.
	ErrReopen = errors.New("the route must start again from its saved position")
	// ErrRefused is a sink's word that it has rejected a message while writing. The route sees to
	// the message, and writes on.
	ErrRefused = errors.New("a message was refused")
	// ErrWaiting is a wait that is part of a route's normal work, unless it lasts.
	ErrWaiting = errors.New("waiting")
)

// Source is the end that a route reads.
type Source interface {
	// Acquire blocks until this instance has something to read. The previous lane must be closed.
	Acquire(ctx context.Context) (Lane, error)
	// Close hands over to the other instances.
	Close()
}

// Election picks the one instance that reads a source which cannot be shared.
type Election interface {
	// Win blocks until this instance is the owner. The previous term must be released.
	Win(ctx context.Context) (Term, error)
	// Close hands over to the other instances.
	Close()
}

// Ownership is this instance's right to carry something.
type Ownership interface {
	// Context ends when the right must be given up, with the cause [ErrLost] if it already is.
	Context() context.Context
	// Owned is a [Guard].
	Owned(ctx context.Context) error
}

// Term is an [Ownership] that no other instance gets until it is released or lost.
type Term interface {
	Ownership
	Release()
}

// Lane is one ordered sequence, for as long as this instance owns it. The route calls its methods
// from one goroutine, and repeats a call that failed.
type Lane interface {
	Ownership
	// Cursors returns where each partition stands.
	Cursors(ctx context.Context) ([]*Cursor, error)
	// Start saves the cursors as the sinks have left them, and reads on from there.
	Start(ctx context.Context) error
	// Fetch returns the next batch, valid until the next call. It is empty after an idle while.
	Fetch(ctx context.Context) ([]Message, error)
	// Pause stops reading one partition.
	Pause(cursor *Cursor)
	// Advance saves the cursors, now or soon.
	Advance(cursors []*Cursor)
	// Close saves what is left to save, within a bounded time, and releases the lane.
	Close()
}

// Saver is a lane that can save at once what it was last told to advance to.
type Saver interface {
	Save(ctx context.Context) error
}

// Drainer is a lane that holds messages which no later lane would get as they are.
type Drainer interface {
	// Drain is the last [Lane.Fetch].
	Drain(ctx context.Context) []Message
}

// Guard fails unless this instance can prove that it still owns what it is writing. It is cheap
// enough to call for every message.
type Guard func(ctx context.Context) error

// Stage checks or changes one message, and may reject or settle it. An error says nothing about the
// message, which then goes through all the stages again.
type Stage interface {
	Process(ctx context.Context, m *Message) error
}

// Idler is a stage that would keep a whole batch in memory by its last message, unless it is told.
type Idler interface {
	Idle()
}

// Join makes any number of messages of one, each with its Out.Value, ahead of the stages.
type Join interface {
	// Expand appends what m becomes, ending in a message at m's own position. An error says nothing
	// about m, and leaves all as it was.
	Expand(ctx context.Context, m *Message, out []Message) ([]Message, error)
	// Tick ends each fetch, and appends what time alone has brought about.
	Tick(cursor *Cursor, out []Message) []Message
}

// Kept is what a [Join] must not forget. The sink stores it in one transaction with the messages.
type Kept interface {
	// Keys names each part.
	Keys() []string
	// Restore starts afresh from the parts that are stored.
	Restore(stored map[string][]byte) error
	// Changed yields the parts that have changed since Stored was last called.
	Changed(yield func(key string, value []byte) bool)
	Stored()
}

// Sink is the end that a route writes, or its dead letters.
type Sink interface {
	// Resume takes over a new lane's cursors, and learns what was written beyond them.
	Resume(ctx context.Context, cursors []*Cursor, guard Guard) error
	// Prepare settles the messages that are already written and rejects those that cannot be.
	Prepare(ctx context.Context, batch []Message) error
	// Write returns nil once all the pending messages that are its business are confirmed. After
	// an error, Prepare comes before the next Write.
	Write(ctx context.Context, batch []Message) error
	// Stamp gives a cursor its floor. No write may be in flight.
	Stamp(cursor *Cursor)
	// Release drops what was held for a lane that has ended.
	Release()
}

// ReplaySink is a sink for dead letters that are sent again, in no fixed order.
type ReplaySink interface {
	Sink
	// Has reports whether the replay that the cursor was left by had written a letter.
	Has(m *Message) bool
}
