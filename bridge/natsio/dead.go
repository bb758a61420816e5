package natsio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// A dead letter is the message's envelope and these headers. They are a released format.
const (
	letterVersionHeader = "Kanat-Dead"
	letterVersion       = "1"
	routeHeader         = "Kanat-Route"
	stageHeader         = "Kanat-Stage"
	reasonHeader        = "Kanat-Reason"
	// subjectHeader and originHeader are the subject and the Kafka-Source of a message from a stream.
	// The letter's own Kafka-Source is then that stream and sequence.
	subjectHeader = "Kanat-Subject"
	originHeader  = "Kanat-Origin"
	// sampleHeader marks a letter that holds one sample of its record, as JSON.
	sampleHeader = "Kanat-Sample"
	// objectHeader names the object that holds a letter too large for a message.
	objectHeader = "Kanat-Object"

	maxReasonSize = 1000
	bodyTimeout   = 6 * requestTimeout
)

// Body is a letter's message: as the letter itself carries it, or as JSON in the object store.
type Body struct {
	Header nats.Header `json:"headers"`
	Data   []byte      `json:"data"`
}

// DeadLetters keeps a route's bad messages in the stream KANAT_DEAD.
type DeadLetters struct {
	writer
	route *routes.Route
	// absent is true where NATS has no JetStream, so that bad messages can only be dropped.
	absent   bool
	envelope envelope
	// bulky are the messages in hand whose bodies are in the object store.
	bulky map[*bridge.Message]bool
}

// NewDeadLetters returns the dead letters of one route.
func (c *Conn) NewDeadLetters(route *routes.Route) *DeadLetters {
	d := &DeadLetters{route: route, bulky: map[*bridge.Message]bool{}}
	d.writer = writer{
		conn: c, stream: routes.DeadStream, done: bridge.Dead, tail: tail{exact: true},
		filter:  c.ownSubject(routes.DeadSubjects, route.ID),
		floorOf: func(cursor *bridge.Cursor) *bridge.Floor { return &cursor.Dead },
		build:   d.letter,
	}
	return d
}

// Resume implements [bridge.Sink].
func (d *DeadLetters) Resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard) (err error) {
	if d.absent, err = d.conn.goesWithout(ctx, d.route); d.absent || err != nil {
		return err
	}
	end, err := d.look(ctx, true)
	if err != nil {
		return err
	}
	return d.resume(ctx, cursors, guard, end)
}

// Prepare implements [bridge.Sink]. A batch of good messages never waits for this stream.
func (d *DeadLetters) Prepare(ctx context.Context, batch []bridge.Message) error {
	if bridge.AnyBad(batch) && !d.absent {
		if err := d.recover(ctx, false); err != nil {
			return err
		}
	}
	for i := 0; i < len(batch) && len(d.tail.found) > 0; i++ {
		// The sink takes a message for delivered if a later one of its key is. The route's memory must not.
		if m := &batch[i]; m.Fault == nil && (m.Outcome == bridge.Pending || m.Outcome == bridge.Duplicate) && d.tail.holds(m) {
			m.Fault = &bridge.Fault{Stage: "write", Reason: errors.New("it is a dead letter already"), Routine: true}
		}
	}
	d.skipStored(batch)
	return nil
}

// Write implements [bridge.Sink].
func (d *DeadLetters) Write(ctx context.Context, batch []bridge.Message) error {
	defer clear(d.bulky)
	var bad []*bridge.Message
	for i := range batch {
		m := &batch[i]
		if !m.Bad() {
			continue
		} else if d.absent {
			m.Outcome = bridge.Dropped
			continue
		}
		if d.checkSize(d.letter(m), d.sizeLimit()) != nil {
			if err := d.storeBody(ctx, m); err != nil {
				return fmt.Errorf("object store %s: %w", routes.DeadBodiesBucket, d.conn.explain(err))
			}
			d.bulky[m] = true
		}
		bad = append(bad, m)
	}
	if len(bad) == 0 {
		return nil
	}
	return d.publish(ctx, publishGated, bad)
}

func (d *DeadLetters) letter(m *bridge.Message) *nats.Msg {
	letter := &nats.Msg{Subject: d.filter, Header: d.wrap(m), Data: m.Value}
	if d.bulky[m] {
		maps.DeleteFunc(letter.Header, func(name string, _ []string) bool { return name != nats.MsgIdHdr && name != sourceHeader })
		letter.Header.Set(objectHeader, letter.Header.Get(nats.MsgIdHdr))
		letter.Data = nil
	}
	reason := m.Fault.Reason.Error()
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonSize)], "")
	letter.Header.Set(letterVersionHeader, letterVersion)
	letter.Header.Set(routeHeader, string(appendValue(nil, []byte(d.route.Name))))
	letter.Header.Set(stageHeader, m.Fault.Stage)
	letter.Header.Set(reasonHeader, string(appendValue(nil, []byte(reason))))
	return letter
}

func (d *DeadLetters) wrap(m *bridge.Message) nats.Header {
	header := d.envelope.wrap(m, &bridge.Output{Headers: m.Headers}, endpoint(streamIdentity(d.info), d.info, d.filter))
	for name, value := range map[string]string{subjectHeader: m.Subject, originHeader: m.Origin} {
		if value != "" {
			header.Set(name, string(appendValue(nil, []byte(value))))
		}
	}
	if m.Sample {
		header.Set(sampleHeader, "true")
	}
	return header
}

func (d *DeadLetters) storeBody(ctx context.Context, m *bridge.Message) error {
	ctx, cancel := context.WithTimeout(ctx, bodyTimeout)
	defer cancel()
	store, err := d.link.js.ObjectStore(ctx, routes.DeadBodiesBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = d.conn.create(ctx, d.link, routes.DeadBodiesBucket, &routes.Stream{Replicas: d.info.Config.Replicas}, deadBytes, func(ctx context.Context, room room) error {
			_, err := d.link.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
				Bucket: routes.DeadBodiesBucket, Replicas: room.replicas, MaxBytes: room.bytes, TTL: d.info.Config.MaxAge,
			})
			return err
		})
		if err == nil {
			store, err = d.link.js.ObjectStore(ctx, routes.DeadBodiesBucket)
		}
	}
	if err != nil {
		return err
	}
	body, err := json.Marshal(Body{d.wrap(m), m.Value})
	if err != nil {
		return err
	}
	chunk := uint32(min(128<<10, d.link.MaxPayload()/2))
	meta := jetstream.ObjectMeta{Name: string(m.AppendID(nil)), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunk}}
	_, err = store.Put(ctx, meta, bytes.NewReader(body))
	return err
}
