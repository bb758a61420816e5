package natsio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// Letter is a dead letter as an operator sees it.
type Letter struct {
	ID      uint64    `json:"id"`
	Time    time.Time `json:"time"`
	Route   string    `json:"route"`
	RouteID string    `json:"route_id"`
	// Source is cluster/topic/partition/offset, or stream/sequence.
	Source string `json:"source"`
	Stage  string `json:"stage"`
	Reason string `json:"reason"`

	body Body
	// filter is that of the scan that found the letter, if one did, and place counts the letters it had found before.
	filter string
	place  uint64
}

// Selection chooses letters. Its zero value chooses all of this bridge's.
type Selection struct {
	IDs          []uint64
	RouteID      string
	Reason       string
	Since, Until time.Time
}

func (s *Selection) admits(l *Letter) bool {
	return !l.Time.Before(s.Since) && (s.Until.IsZero() || l.Time.Before(s.Until)) &&
		strings.Contains(strings.ToLower(l.Stage+": "+l.Reason), strings.ToLower(s.Reason))
}

// Letters is the stream KANAT_DEAD, open for an operator.
type Letters struct {
	conn   *Conn
	link   *link
	stream jetstream.Stream
}

// OpenLetters returns an empty collection if no route has run yet.
func (c *Conn) OpenLetters(ctx context.Context) (*Letters, error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := l.js.Stream(ctx, routes.DeadStream)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("stream %s: %w", routes.DeadStream, c.explain(err))
	}
	return &Letters{c, l, stream}, nil
}

// CountLetters returns how many letters each route has, by its id.
func (c *Conn) CountLetters(ctx context.Context) (map[string]uint64, error) {
	letters, err := c.OpenLetters(ctx)
	if err != nil || letters.stream == nil {
		return nil, err
	}
	prefix := c.ownSubject(routes.DeadSubjects, "")
	info, err := letters.stream.Info(ctx, jetstream.WithSubjectFilter(prefix+"*"))
	if err != nil {
		return nil, err
	}
	counts := map[string]uint64{}
	for subject, count := range info.State.Subjects {
		counts[strings.TrimPrefix(subject, prefix)] = count
	}
	return counts, nil
}

// Each visits the chosen letters that exist now, oldest first and a few thousand at a time. Only
// with whole can they be opened.
func (d *Letters) Each(ctx context.Context, chosen Selection, whole bool, visit func([]*Letter) error) error {
	filter := d.conn.ownSubject(routes.DeadSubjects, cmp.Or(chosen.RouteID, "*"))
	admitted := func(letters []*Letter) error {
		if letters = slices.DeleteFunc(letters, func(l *Letter) bool { return !chosen.admits(l) }); len(letters) == 0 {
			return nil
		}
		return visit(letters)
	}
	switch {
	case d.stream == nil:
		return nil
	case len(chosen.IDs) == 0:
		return d.scan(ctx, filter, chosen.Since, whole, admitted)
	}
	var letters []*Letter
	for _, id := range slices.Compact(slices.Sorted(slices.Values(chosen.IDs))) {
		found, err := d.link.get(ctx, routes.DeadStream, getRequest{Seq: id})
		if err != nil {
			return fmt.Errorf("read letter %d: %w", id, d.conn.explain(err))
		} else if found != nil && routes.Covers(filter, found.Subject) {
			letters = append(letters, newLetter(id, found.Time, found.Subject, Body{found.header(), found.Data}))
		}
	}
	return admitted(letters)
}

func (d *Letters) scan(ctx context.Context, filter string, since time.Time, whole bool, visit func([]*Letter) error) error {
	config := jetstream.ConsumerConfig{FilterSubject: filter, HeadersOnly: !whole, InactiveThreshold: 5 * time.Minute}
	if !since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &since
	}
	puller, done, err := d.link.browse(ctx, routes.DeadStream, config, pullBytes)
	if err != nil {
		return fmt.Errorf("read stream %s: %w", routes.DeadStream, d.conn.explain(err))
	}
	defer done()
	for left := puller.consumer.NumPending; left > 0; {
		deliveries, err := puller.next(ctx)
		if err != nil {
			return fmt.Errorf("read stream %s: %w", routes.DeadStream, d.conn.explain(err))
		}
		var letters []*Letter
		for _, each := range deliveries {
			if each.msg != nil && left > 0 {
				letter := newLetter(each.seq, time.Unix(0, each.time), each.msg.Subject, Body{each.msg.Header, each.msg.Data})
				letter.filter, letter.place = filter, puller.consumer.NumPending-left
				letters, left = append(letters, letter), left-1
			} else if each.msg == nil && each.seq >= d.stream.CachedInfo().State.LastSeq {
				left = 0 // others have removed the rest
			}
		}
		if err := visit(letters); err != nil {
			return err
		}
	}
	return nil
}

func newLetter(seq uint64, at time.Time, subject string, body Body) *Letter {
	text := func(name string) string { return string(parseValue(body.Header.Get(name))) }
	return &Letter{
		ID: seq, Time: at.UTC(), Route: text(routeHeader), RouteID: subject[strings.LastIndexByte(subject, '.')+1:],
		Source: text(sourceHeader), Stage: text(stageHeader), Reason: text(reasonHeader), body: body,
	}
}

// Open returns the message that a letter was made of, at the letter's place on a cursor.
func (d *Letters) Open(ctx context.Context, letter *Letter, cursor *bridge.Cursor) (bridge.Message, error) {
	m, body := bridge.Message{Cursor: cursor, Position: bridge.Position{Offset: int64(letter.ID)}, Replayed: true}, letter.body
	if version := body.Header.Get(letterVersionHeader); version != letterVersion {
		return m, fmt.Errorf("letter %d is in format %q, which this Kanat does not know", letter.ID, version)
	}
	if object := body.Header.Get(objectHeader); object != "" {
		var err error
		if body, err = d.storedBody(ctx, object); err != nil {
			return m, fmt.Errorf("read the body of letter %d from object store %s: %w", letter.ID, routes.DeadBodiesBucket, d.conn.explain(err))
		}
	}
	header := maps.Clone(body.Header)
	text := func(name string) string { return string(parseValue(header.Get(name))) }
	if m.Subject, m.Origin = text(subjectHeader), text(originHeader); m.Subject == "" {
		m.Origin = letter.Source
	}
	m.Sample = header.Get(sampleHeader) != ""
	path := header.Get(bridge.PathHeader)
	m.Path = bridge.Path(path[:max(strings.LastIndexByte(path, '.'), 0)]) // less the dead letters themselves
	for _, name := range []string{letterVersionHeader, routeHeader, stageHeader, reasonHeader, subjectHeader, originHeader, sampleHeader} {
		delete(header, name)
	}
	Unwrap(&m, header, body.Data)
	return m, nil
}

func (d *Letters) storedBody(ctx context.Context, object string) (body Body, _ error) {
	store, err := d.link.js.ObjectStore(ctx, routes.DeadBodiesBucket)
	if err != nil {
		return body, err
	}
	ctx, cancel := context.WithTimeout(ctx, bodyTimeout)
	defer cancel()
	text, err := store.GetBytes(ctx, object)
	if err == nil {
		err = json.Unmarshal(text, &body)
	}
	return body, err
}
