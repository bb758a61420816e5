package bridge

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	// fullShares is how many lanes can be busy at once before each gets less.
	fullShares = 4
	// busyBytes in one fetch make a lane busy for a while, since even a backlog comes in some small ones.
	busyBytes = 16 << 10
	busyFor   = time.Second
	// LeastShare is what a lane gets that is not busy.
	LeastShare = 4 * busyBytes
)

// Budget shares the memory for fetching among the lanes that have a backlog, so that it does not
// grow with the number of routes.
type Budget struct{ busy atomic.Int64 }

// Claim is one lane's part in a [Budget].
type Claim struct {
	*Budget
	counted int64
	busyAt  time.Time
}

// Share notes the size of the lane's last fetch, and returns what the next may take of the usual.
func (c *Claim) Share(fetched, usual int) int {
	if fetched >= busyBytes {
		c.busyAt = time.Now()
	}
	now := int64(Flag(time.Since(c.busyAt) < busyFor))
	busy := c.busy.Add(now - c.counted)
	if c.counted = now; now == 0 {
		return LeastShare
	}
	return max(usual*fullShares/int(max(busy, fullShares)), LeastShare)
}

// Close gives the part up.
func (c *Claim) Close() {
	c.busyAt = time.Time{}
	c.Share(0, 0)
}

// Reuse empties a buffer and gives it room for count items. It lets go of one that a past burst has
// left far too large.
func Reuse[T any](buffer []T, count int) []T {
	const slack = 32
	if clear(buffer); cap(buffer) > 8*count+slack {
		buffer = nil
	}
	return slices.Grow(buffer[:0], count)
}
