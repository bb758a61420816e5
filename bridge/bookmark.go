package bridge

import (
	"encoding/json"
	"fmt"
	"slices"

	"kanat/routes"
)

// Bookmark is how far a route has carried a stream. Its JSON names are a released format.
type Bookmark struct {
	Stream  string `json:"stream"`
	Created int64  `json:"created"`
	// Epoch rises each time that the stream is found to have lost its end, and with each seek.
	Epoch int32 `json:"epoch"`
	Seek  int64 `json:"seek,omitempty"`
	// Marks start with the route's present filter. The others are from filters that it once had.
	Marks []Mark `json:"marks"`
	Dead  Floor  `json:"dead"`
	// Written tells apart checkpoints that differ only in what was [Kept] with them.
	Written int64 `json:"written,omitempty"`
}

// Mark says that nothing under Filter is left to carry, up to Seq.
type Mark struct {
	Filter string `json:"filter"`
	Seq    uint64 `json:"seq"`
	// Time is when the newest of those messages was stored, in Unix nanoseconds. A later message
	// at or below Seq shows that the stream has lost its end and used the sequences again.
	Time int64 `json:"time"`
}

const bookmarkVersion = 1

type storedBookmark struct {
	Version int `json:"kanat"`
	Bookmark
}

// Bytes returns the bookmark as it is stored.
func (b *Bookmark) Bytes() []byte {
	text, _ := json.Marshal(storedBookmark{bookmarkVersion, *b}) // strings and numbers always encode
	return text
}

// Recall adds a stored bookmark to those that the cursor may go on from.
func (c *Cursor) Recall(text []byte) error {
	var stored storedBookmark
	err := json.Unmarshal(text, &stored)
	switch {
	case stored.Version > bookmarkVersion:
		return fmt.Errorf("it was saved in format %d by a newer Kanat; upgrade this instance", stored.Version)
	case err != nil || stored.Version != bookmarkVersion || len(stored.Marks) == 0:
		return fmt.Errorf("%.100q is not a position that Kanat saved", text)
	}
	if c.Saved = append(c.Saved, stored.Bookmark); stored.Dead.Seq > c.Dead.Seq {
		c.Dead = stored.Dead
	}
	return nil
}

// BookmarkAt returns the cursor's bookmark as it is once m, and all before it, is settled.
func (c *Cursor) BookmarkAt(m *Message) Bookmark {
	b := c.Bookmark
	b.Marks, b.Dead = slices.Clone(b.Marks), c.Dead
	b.Marks[0].Seq, b.Marks[0].Time = uint64(m.Position.Offset), m.Stored
	return b
}

// Merge adds what another bookmark of the same stream knows.
func (b *Bookmark) Merge(other Bookmark) {
	if other.Epoch > b.Epoch {
		b.Epoch, b.Seek, b.Marks = other.Epoch, other.Seek, nil
	}
	if other.Epoch == b.Epoch {
		b.Marks = append(b.Marks, other.Marks...)
	}
}

// Focus puts a filter's mark first, as far on as the marks that cover it allow, and drops those
// that then add nothing.
func (b *Bookmark) Focus(filter string) {
	kept := []Mark{{Filter: filter}}
	for _, mark := range b.Marks {
		if routes.Covers(mark.Filter, filter) {
			kept[0].Seq, kept[0].Time = max(kept[0].Seq, mark.Seq), max(kept[0].Time, mark.Time)
		}
	}
	for _, mark := range b.Marks {
		if !slices.ContainsFunc(kept, func(k Mark) bool { return k.covers(mark.Filter, mark.Seq) }) {
			kept = append(kept, mark)
		}
	}
	b.Marks = kept
}

// Covers reports whether the route is done with a message.
func (b *Bookmark) Covers(subject string, seq uint64) bool {
	for i := range b.Marks {
		if b.Marks[i].covers(subject, seq) {
			return true
		}
	}
	return false
}

func (m *Mark) covers(subject string, seq uint64) bool {
	return seq <= m.Seq && routes.Covers(m.Filter, subject)
}
