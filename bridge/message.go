// Package bridge holds what every route shares: the message, the two ends, and the one loop that
// moves messages between them. It knows no broker.
package bridge

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Header is a message header. Names can repeat, and a nil value differs from an empty one.
type Header struct {
	Name  string
	Value []byte
}

// Message is one record on its way through a route.
type Message struct {
	Cursor   *Cursor
	Position Position
	Path     Path

	Key     []byte // nil is a null key
	Value   []byte // nil is a tombstone
	Headers []Header
	Time    time.Time

	// Subject, Origin and Stored belong to a message from a stream. Origin is the cluster, topic,
	// partition and offset that it came from, if it did; Stored is its [Mark.Time].
	Subject string
	Origin  string
	Stored  int64

	// Replayed is true for a dead letter that is being sent again.
	Replayed bool
	// Sample is true for one of several samples of a record. Value is then that sample, as JSON.
	Sample bool

	Out Output
	// Reply is the answer to a request, until it is written.
	Reply *Reply
	// Identity is zero unless the route has a [Memory] and the message says what it is.
	Identity Identity
	// Screened is true while the outcome is the memory's verdict, which a later attempt may revise.
	Screened bool
	// Sent is true once a write was tried, whatever came of it.
	Sent    bool
	Outcome Outcome
	Fault   *Fault
}

// Output is what the sink writes. The stages fill it in, and leave the message as it was read for
// its dead letter.
type Output struct {
	// Target is a subject or a topic. Key applies only to a topic, and ID, which takes the place of
	// the position as Nats-Msg-Id, only to a subject.
	Target  string
	Key, ID []byte
	Value   []byte
	Headers []Header
}

// ReplayedHeader marks a message that was a dead letter, and so is outside its key's order.
const ReplayedHeader = "Kanat-Replayed"

// Topic returns the topic and partition that the message was first read from, if it was.
func (m *Message) Topic() (topic string, partition int32, ok bool) {
	if m.Cursor.Stream == "" {
		return m.Cursor.Topic, m.Cursor.Partition, true
	}
	_, rest, _ := strings.Cut(m.Origin, "/")
	topic, rest, _ = strings.Cut(rest, "/")
	digits, _, ok := strings.Cut(rest, "/")
	if !ok {
		return "", 0, false
	}
	number, err := strconv.ParseInt(digits, 10, 32)
	return topic, int32(number), err == nil
}

// Fault is why a message is bad.
type Fault struct {
	Stage  string
	Reason error
	// Routine faults say nothing about the feed or the config, so no run of them holds a partition.
	Routine bool
}

func (f *Fault) String() string { return f.Stage + ": " + f.Reason.Error() }

// Drop gives up a message that may or may not have arrived, on a route that sends nothing twice.
func (m *Message) Drop(reason error) {
	m.Outcome, m.Fault = Dropped, &Fault{Stage: "write", Reason: reason, Routine: true}
}

// Reject marks the message as bad. The route makes a dead letter of it, or holds its partition.
func (m *Message) Reject(stage string, reason error) { m.Fault = &Fault{Stage: stage, Reason: reason} }

// Deliverable reports whether the message is good and not yet settled.
func (m *Message) Deliverable() bool { return m.Outcome == Pending && m.Fault == nil }

// Bad reports whether the message is rejected and not yet settled.
func (m *Message) Bad() bool { return m.Outcome == Pending && m.Fault != nil }

// AnyBad reports whether a batch has a message that is [Message.Bad].
func AnyBad(batch []Message) bool {
	for i := range batch {
		if batch[i].Bad() {
			return true
		}
	}
	return false
}

// Header returns the last header of a name, as Kafka's own clients do, or nil.
func (m *Message) Header(name string) []byte {
	for _, header := range slices.Backward(m.Headers) {
		if header.Name == name {
			return header.Value
		}
	}
	return nil
}

// WithHeader returns a copy of the headers in which the name has only this value, or with nil none.
func WithHeader(headers []Header, name string, value []byte) []Header {
	headers = slices.DeleteFunc(slices.Clone(headers), func(h Header) bool { return h.Name == name })
	if value != nil {
		headers = append(headers, Header{name, value})
	}
	return headers
}

// Outcome is what became of a message.
type Outcome uint8

// The outcomes. Those from Delivered to Dropped are counted.
const (
	Pending Outcome = iota
	Delivered
	Duplicate
	Stale
	Filtered
	Looped
	Dead
	Dropped
	// Marker has a position to pass, but is no message to carry: a transaction's marker, or a
	// stretch of a stream that holds nothing for the route.
	Marker
	// Withheld messages lie at or behind a hold. They stay in the source.
	Withheld
)

// String returns the outcome's label in metrics.
func (o Outcome) String() string {
	return [...]string{
		"pending", "delivered", "duplicate", "stale", "filtered", "looped", "dead", "dropped", "marker", "withheld",
	}[o]
}
