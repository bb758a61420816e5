package bridge

import "context"

// FirstUse is what a route found when it was first used. It is kept apart from the route's saved
// position, so that a position which has vanished is not mistaken for a new route. Its JSON names
// are a released format.
type FirstUse struct {
	// Sources identifies what the route last read, so that a renamed route can be recognised.
	Sources []string `json:"sources"`
	// Offsets holds where each source's partitions began, unless they began at their start.
	Offsets map[string][]int64 `json:"offsets,omitempty"`
	// Floor is the end of the route's stream before the route first wrote to it.
	Floor Floor `json:"floor"`
}

// Enrol stores proposed unless the route is already on record, and returns what is on record. It
// fails if a route with no saved position looks like another route under a new name.
type Enrol func(ctx context.Context, proposed FirstUse, positioned bool) (FirstUse, error)
