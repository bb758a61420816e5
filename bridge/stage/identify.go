package stage

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"

	"kanat/bridge"
	"kanat/routes"
)

// identify works out what deduplication knows a message by. A stream, or the route's [Memory], decides.
type identify struct {
	fields  *fields
	route   *routes.Route
	monitor *bridge.Monitor
	text    []byte
	ids     bridge.Arena
	// scope keeps the ids of this route and topic apart from all others in the stream.
	topic, scope string
	seek         int64
}

// Process implements [bridge.Stage]. A replay is known by its letter, and a tombstone always passes.
func (i *identify) Process(_ context.Context, m *bridge.Message) error {
	if m.Replayed || m.Value == nil {
		return nil
	}
	var known bool
	switch dedup := &i.route.Dedup; {
	case !i.route.Remembers():
		known = i.streamID(m)
	case dedup.ID.Text != "":
		known = i.digest(m, &dedup.ID)
	default:
		if known = i.digest(m, &dedup.Entity); known && dedup.Version.Text != "" {
			i.text, _, _ = dedup.Version.AppendText(i.text[:0], i.fields) // what is missing is no version
			m.Identity.Version = parseVersion(string(i.text))
			known = m.Identity.Version.Kind != 0
		}
	}
	if !known {
		i.monitor.Unidentified.Inc()
	}
	return nil
}

// maxIDSize bounds what an id costs the server, which holds each for the whole window.
const maxIDSize = 128

func (i *identify) streamID(m *bridge.Message) (known bool) {
	if c := m.Cursor; c.Topic != i.topic || c.Seek != i.seek {
		i.topic, i.seek, i.scope = c.Topic, c.Seek, c.Scope(c.Cluster, i.route.From.Group, c.Topic)+":"
	}
	if i.text, known = i.route.Dedup.ID.AppendIdentity(append(i.text[:0], i.scope...), i.fields); len(i.text) > maxIDSize {
		sum := sha256.Sum256(i.text)
		i.text = base64.RawURLEncoding.AppendEncode(append(i.text[:len(i.scope)], '*'), sum[:])
	}
	if known {
		m.Out.ID = i.ids.Keep(i.text)
	}
	return known
}

func (i *identify) digest(m *bridge.Message, template *routes.Template) (known bool) {
	if i.text, known = template.AppendIdentity(i.text[:0], i.fields); known {
		sum := sha256.Sum256(i.text)
		m.Identity.Digest = [16]byte(sum[:])
	}
	return known
}

// The kinds of version. They are stored in the journal.
const (
	numberVersion = 1 + iota
	timeVersion
	localTimeVersion
)

// parseVersion reads a number, or a time as RFC 3339 and SQL write it. Anything else is no version.
func parseVersion(text string) bridge.Version {
	if len(text) >= len(time.DateTime) && text[4] == '-' {
		text = strings.Replace(text, " ", "T", 1)
		for kind, layout := range [...]string{timeVersion: time.RFC3339, localTimeVersion: "2006-01-02T15:04:05"} {
			if layout == "" {
				continue
			}
			if parsed, err := time.Parse(layout, text); err == nil {
				return bridge.Version{Whole: parsed.Unix(), Nanos: uint32(parsed.Nanosecond()), Kind: uint8(kind)}
			}
		}
		return bridge.Version{}
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return bridge.Version{Whole: whole, Kind: numberVersion}
	}
	// Past 2^53 a float could put two versions in the wrong order with an exact one.
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(math.Abs(number) < 1<<53) {
		return bridge.Version{}
	}
	whole := math.Floor(number)
	return bridge.Version{Whole: int64(whole), Nanos: uint32((number - whole) * 1e9), Kind: numberVersion}
}
