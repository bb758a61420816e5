package bridge

import (
	"context"
	"errors"
	"time"
)

// ErrUnfit means that a request to [Streams] would fail the same way if it were made again.
var ErrUnfit = errors.New("the gateway cannot do this")

// Streams is JetStream as the gateway's clients use it, outside any route.
type Streams interface {
	// End returns the place after a stream's last message.
	End(ctx context.Context, stream string) (Place, error)
	// Follow visits what lies under a filter after a place, until visit returns false or something
	// fails. A batch is valid during the call.
	Follow(ctx context.Context, filter string, after Place, visit func([]Entry) bool) error
	// Publish returns once the stream has the message, or an earlier one of that user and id.
	Publish(ctx context.Context, stream, user string, entry Entry) (seq uint64, duplicate bool, err error)
}

// Place is a sequence in one life of a stream.
type Place struct {
	Stream  string
	Created time.Time
	Seq     uint64
}

// Entry is a message in a stream or, without a subject, the word that there is none more through Seq.
type Entry struct {
	Seq         uint64
	Subject, ID string
	Value       []byte // nil is a tombstone
	// Removed, unless it is 0, is the last of the sequences that the stream removed before they were read.
	Removed uint64
}
