package bridge

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// Position is a record's offset in its partition, or a message's sequence in its stream. The epoch
// comes first, because a truncated log reuses both.
type Position struct {
	Epoch int32 `json:"epoch"`
	// Left is, for one of several messages made from a record, how many come after it.
	Left   int32 `json:"left,omitempty"`
	Offset int64 `json:"offset"`
}

// Compare orders two positions of one partition.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Offset, other.Offset), cmp.Compare(other.Left, p.Left))
}

// Floor bounds where a stream can hold a partition's unsettled messages: above Seq, under Filter.
// It is stored with each commit, so its JSON names are a released format.
type Floor struct {
	Stream  string `json:"stream"`
	Created int64  `json:"created"`
	Seq     uint64 `json:"seq"`
	Filter  string `json:"filter"`
	// Time is one by which the message at Seq had been stored, on the server's clock, or 0.
	Time int64 `json:"time,omitempty"`
}

// Cursor is a route's progress through one partition or stream. Only the route's goroutine touches it.
type Cursor struct {
	// ID starts the id of every message in the partition; see [CursorID].
	ID        string
	Cluster   string
	Topic     string
	Partition int32
	// Seek is the epoch of the last [Seek], or 0.
	Seek int64

	// Stream is set instead of the three above for a stream. Saved holds the bookmarks that were
	// found for it, and Bookmark is the one that the route goes on from.
	Stream   string
	Saved    []Bookmark
	Bookmark Bookmark

	// First is the position just before the first record that the route is to carry.
	First Position
	// Settled is the last position of the confirmed prefix.
	Settled Position
	// Target and Dead are the floors in the route's stream and in the dead letters. They are zero
	// until the first send is prepared.
	Target, Dead Floor

	// Forget is true if Settled is not where the route left off, or its stream has lost messages.
	// What the route remembers having delivered is then of no use.
	Forget bool

	badRun int
	// hold is set while the cursor stands at a bad message, and skip while it may pass one.
	hold, skip *Hold
	moved      bool
}

// Rewind moves the cursor back to its first record. With the floors at zero, whatever the streams
// still hold is found and skipped.
func (c *Cursor) Rewind() { c.Settled, c.Target.Seq, c.Dead.Seq, c.Forget = c.First, 0, 0, true }

func (c *Cursor) String() string {
	if c.Stream != "" {
		return c.Stream
	}
	return fmt.Sprintf("%s/%s/%d", c.Cluster, c.Topic, c.Partition)
}

// Unit is the word for a position in the cursor's source.
func (c *Cursor) Unit() string {
	if c.Stream != "" {
		return "sequence"
	}
	return "offset"
}

// idVersion starts every message id. Ids are stored in streams, so a new layout needs a new version.
const idVersion = "1."

// CursorID condenses all that sets one route's partition apart from any other into 72 bits.
func CursorID(scope ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(scope, "\x00")))
	return idVersion + base64.RawURLEncoding.EncodeToString(sum[:9])
}

// AppendID appends the message's position as text: cursor id, epoch, offset and, unless it is 0, left.
func (m *Message) AppendID(text []byte) []byte {
	text = append(text, m.Cursor.ID...)
	text = strconv.AppendInt(append(text, '.'), int64(m.Position.Epoch), 10)
	if text = strconv.AppendInt(append(text, '.'), m.Position.Offset, 10); m.Position.Left > 0 {
		text = strconv.AppendInt(append(text, '.'), int64(m.Position.Left), 10)
	}
	return text
}

// ParseID undoes [Message.AppendID]. It reports false for an id that Kanat did not write.
func ParseID(id string) (cursorID string, position Position, ok bool) {
	fields := append(strings.Split(id, "."), "0")
	if len(fields) < 5 || len(fields) > 6 || !strings.HasPrefix(id, idVersion) {
		return "", Position{}, false
	}
	epoch, epochErr := strconv.ParseInt(fields[2], 10, 32)
	offset, offsetErr := strconv.ParseInt(fields[3], 10, 64)
	left, leftErr := strconv.ParseUint(fields[4], 10, 31)
	return idVersion + fields[1], Position{int32(epoch), int32(left), offset}, cmp.Or(epochErr, offsetErr, leftErr) == nil
}
