package natsio

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

// The headers of the envelope. With the escapes, they are a released format, whose version is the
// one that starts the message's position.
const (
	keyHeader       = "Kafka-Key"
	sourceHeader    = "Kafka-Source"
	timestampHeader = "Kafka-Timestamp"
	tombstoneHeader = "Kafka-Tombstone"
	// orderHeader gives, for each of the record's headers in turn, the index of its name among
	// the sorted names. NATS keeps no order between names. It is left out if they came sorted.
	orderHeader = "Kafka-Order"
	// positionHeader holds the position when dedup.id has taken Nats-Msg-Id.
	positionHeader = "Kanat-Position"
)

// envelope builds the headers of one message after another, reusing its memory.
type envelope struct {
	header nats.Header
	text   []byte
	names  []string
	ends   []int
	values []string
}

// wrap returns the headers for a message that goes to an endpoint, valid until the next call.
func (e *envelope) wrap(m *bridge.Message, out *bridge.Output, to bridge.Endpoint) nats.Header {
	e.text, e.names, e.ends = e.text[:0], e.names[:0], e.ends[:0]
	for _, header := range out.Headers {
		e.add(escapeName(header.Name), appendValue(e.text, header.Value))
	}
	if !slices.IsSorted(e.names) {
		e.add(orderHeader, appendOrder(e.text, e.names))
	}
	if out.ID == nil {
		e.add(nats.MsgIdHdr, m.AppendID(e.text))
	} else {
		e.add(nats.MsgIdHdr, appendValue(e.text, out.ID))
		e.add(positionHeader, m.AppendID(e.text))
	}
	if m.Replayed {
		e.add(bridge.ReplayedHeader, strconv.AppendInt(e.text, m.Position.Offset, 10))
	}
	e.add(keyHeader, appendValue(e.text, m.Key))
	e.add(sourceHeader, appendSource(e.text, m))
	e.add(timestampHeader, strconv.AppendInt(e.text, m.Time.UnixMilli(), 10))
	e.add(bridge.PathHeader, m.Path.AppendNext(e.text, to))
	if m.Value == nil {
		e.add(tombstoneHeader, append(e.text, "true"...))
	}
	return e.finish()
}

// add takes e.text with the header's value appended.
func (e *envelope) add(name string, text []byte) {
	e.text, e.names, e.ends = text, append(e.names, name), append(e.ends, len(text))
}

func (e *envelope) finish() nats.Header {
	if e.header == nil {
		e.header = nats.Header{}
	}
	clear(e.header)
	e.values = slices.Grow(e.values[:0], len(e.names))[:len(e.names)]
	text, start := string(e.text), 0
	for i, name := range e.names {
		e.values[i], start = text[start:e.ends[i]], e.ends[i]
		if earlier := e.header[name]; earlier != nil {
			e.header[name] = append(earlier, e.values[i])
		} else {
			e.header[name] = e.values[i : i+1 : i+1]
		}
	}
	return e.header
}

func appendSource(text []byte, m *bridge.Message) []byte {
	if m.Replayed {
		return appendValue(text, []byte(m.Origin))
	}
	start, c := len(text), m.Cursor
	if text = append(text, c.Stream...); c.Stream == "" {
		text = append(append(append(text, c.Cluster...), '/'), c.Topic...)
		text = strconv.AppendInt(append(text, '/'), int64(c.Partition), 10)
	}
	text = strconv.AppendInt(append(text, '/'), m.Position.Offset, 10)
	if bytes.Contains(text[start:], []byte(serverPrefix)) {
		return appendValue(text[:start], slices.Clone(text[start:]))
	}
	return text
}

func appendOrder(text []byte, names []string) []byte {
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range names {
		if i > 0 {
			text = append(text, ',')
		}
		index, _ := slices.BinarySearch(sorted, name)
		text = strconv.AppendInt(text, int64(index), 10)
	}
	return text
}

// headerBound is at least the size of a message's headers on the wire, and far cheaper to compute.
func headerBound(m *bridge.Message) int {
	const fixed, perHeader = 1500, 48
	size := fixed + len(m.Path) + 2*len(m.Key)
	for _, header := range m.Out.Headers {
		size += perHeader + 3*len(header.Name) + 2*len(header.Value)
	}
	return size
}

func headerSize(header nats.Header) int { return (&nats.Msg{Header: header}).Size() }

// Unwrap restores into m the Kafka record that a stored message holds. A message that was not
// published by Kanat gives its own headers, less those that were meant for the server.
func Unwrap(m *bridge.Message, header nats.Header, data []byte) {
	if m.Value = data; len(data) == 0 && header.Get(tombstoneHeader) == "true" {
		m.Value = nil
	} else if data == nil {
		m.Value = []byte{}
	}
	if len(header) == 0 {
		return
	}
	if key := header.Values(keyHeader); len(key) > 0 {
		m.Key = parseValue(key[0])
	}
	if millis, err := strconv.ParseInt(header.Get(timestampHeader), 10, 64); err == nil {
		m.Time = time.UnixMilli(millis)
	}
	_, wrapped := header[sourceHeader]
	var names []string
	for name := range header {
		if !isEnvelope(name, wrapped) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	taken := make([]int, len(names))
	for _, index := range headerOrder(header, names) {
		name, text := names[index], header[names[index]][taken[index]]
		if taken[index]++; wrapped {
			m.Headers = append(m.Headers, bridge.Header{Name: parseName(name), Value: parseValue(text)})
		} else {
			m.Headers = append(m.Headers, bridge.Header{Name: name, Value: append([]byte{}, text...)})
		}
	}
	if letter := header.Get(bridge.ReplayedHeader); letter != "" {
		m.Headers = append(m.Headers, bridge.Header{Name: bridge.ReplayedHeader, Value: []byte(letter)})
	}
}

func isEnvelope(name string, wrapped bool) bool {
	switch name {
	case nats.MsgIdHdr:
		return wrapped // another publisher's id is worth keeping
	case keyHeader, sourceHeader, timestampHeader, tombstoneHeader, orderHeader, positionHeader, bridge.PathHeader, bridge.ReplayedHeader:
		return true
	}
	return strings.HasPrefix(name, serverPrefix)
}

// headerOrder returns the written order if it accounts for exactly these headers, else the sorted.
func headerOrder(header nats.Header, names []string) []int {
	var sorted, written []int
	for index, name := range names {
		for range header[name] {
			sorted = append(sorted, index)
		}
	}
	if len(names) < 2 {
		return sorted
	}
	for field := range strings.SplitSeq(header.Get(orderHeader), ",") {
		index, err := strconv.Atoi(field)
		if err != nil {
			return sorted
		}
		written = append(written, index)
	}
	if slices.Equal(slices.Sorted(slices.Values(written)), sorted) {
		return written
	}
	return sorted
}

// Preview returns the headers that a message would be published with, less those that only a
// running route can give it.
func Preview(m *bridge.Message) nats.Header {
	header := (&envelope{}).wrap(m, &m.Out, bridge.Endpoint{})
	if m.Out.ID == nil {
		delete(header, nats.MsgIdHdr)
	}
	delete(header, positionHeader)
	delete(header, bridge.PathHeader)
	return header
}
