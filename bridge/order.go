package bridge

import (
	"context"
	"strconv"

	"kanat/routes"
)

// Order is what operators have asked of a route. It outlasts every instance. Its JSON names are a released format.
type Order struct {
	// Number rises with each change. It starts from the clock, so it also rises if orders were lost.
	Number int64 `json:"number"`
	// Action and By describe the last change.
	Action string `json:"action"`
	By     string `json:"by"`
	// PausedBy is empty while the route is to run.
	PausedBy string `json:"paused_by,omitempty"`
	Seeks    Seeks  `json:"seeks,omitempty"`
}

// Seeks has the last seek of each partition or stream, by a name that its source gives it.
type Seeks map[string]Seek

// Seek moves a cursor once. From then on the epoch scopes its ids, so what it rewinds is new to
// the destination and to deduplication.
type Seek struct {
	Epoch int64 `json:"epoch"`
	// Next is the first offset or sequence to carry.
	Next int64 `json:"next"`
}

// Orders returns a route's order, and calls replaced if there is a newer one before ctx ends.
type Orders func(ctx context.Context, replaced func()) (Order, error)

// Seeker is a lane with positions.
type Seeker interface {
	// Seek comes after [Lane.Cursors], and makes the seeks that the cursors have not had yet.
	Seek(seeks Seeks)
}

// Scope is [CursorID] within the cursor's seek epoch.
func (c *Cursor) Scope(scope ...string) string {
	if c.Seek != 0 {
		scope = append(scope, strconv.FormatInt(c.Seek, 10))
	}
	return CursorID(scope...)
}

// Target is where a seek is to go: a position or, without one, the start, the end or a time.
type Target struct {
	routes.Start
	Position *int64
	// Topic and Partition narrow it.
	Topic     string
	Partition *int32
}

// Move is what a seek does to one partition or stream.
type Move struct {
	Source string `json:"source"`
	From   int64  `json:"from"`
	To     int64  `json:"to"`
	// Replays and Skips count offsets in a partition, and the route's messages in a stream.
	Replays int64 `json:"replays"`
	Skips   int64 `json:"skips"`
	// Place is the source's name in [Seeks].
	Place string `json:"-"`
}

// RequestError is an operator's request that cannot be met as it stands, whatever the state of the brokers.
type RequestError struct{ Reason string }

func (e *RequestError) Error() string { return e.Reason }
