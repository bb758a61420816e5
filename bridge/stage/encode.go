package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// encode converts a message's value and, if asked to, its key.
type encode struct {
	fields     *fields
	route      *routes.Route
	value, key *codec.Encoder
	kept       bridge.Arena
	text       []byte
}

func newEncode(shared *fields, route *routes.Route, registries Registries) (*encode, error) {
	config := route.Encode
	registry := registries[cmp.Or(config.Registry, route.Cluster())]
	value, err := codec.NewEncoder(&config.Schema, config.Framing, registry)
	key, keyErr := codec.NewEncoder(&routes.Schema{Format: config.Key, Subject: config.KeySubject}, config.Framing, registry)
	return &encode{fields: shared, route: route, value: value, key: key}, errors.Join(err, keyErr)
}

// Process implements [bridge.Stage]. A tombstone stays one.
func (e *encode) Process(ctx context.Context, m *bridge.Message) error {
	topic := m.Out.Target
	if e.route.To.Kafka == "" {
		topic, _, _ = m.Topic()
	}
	if e.route.Encode.Key != "" && m.Out.Key != nil {
		key, frame, err := e.encodeKey(ctx, m, topic)
		if err != nil {
			return e.judge(m, fmt.Errorf("the key: %w", err))
		}
		m.Out.Key = e.kept.Keep(key)
		e.reframe(m, codec.KeySchemaHeader, frame)
	}
	if m.Value == nil || e.fields.partial != nil {
		return e.judge(m, e.fields.partial)
	}
	value, frame, err := e.value.Encode(ctx, e.fields.value, topic, m.Time)
	if err == nil {
		m.Out.Value = e.kept.Keep(value)
		e.reframe(m, codec.ValueSchemaHeader, frame)
	}
	return e.judge(m, err)
}

// encodeKey takes the key's text as a string or, if the schema wants something else, as JSON.
func (e *encode) encodeKey(ctx context.Context, m *bridge.Message, topic string) (key, frame []byte, err error) {
	if e.route.To.Key.Text == "" && e.fields.key != nil {
		return e.key.Encode(ctx, e.fields.key, topic, m.Time)
	}
	if e.text, err = codec.AppendString(e.text[:0], m.Out.Key); err != nil {
		return nil, nil, err
	}
	if key, frame, err = e.key.Encode(ctx, e.text, topic, m.Time); err != nil && codec.CheckJSON(m.Out.Key) == nil {
		return e.key.Encode(ctx, m.Out.Key, topic, m.Time)
	}
	return key, frame, err
}

// reframe drops the header that named the old schema, and adds one for the new if there is a frame.
func (e *encode) reframe(m *bridge.Message, name string, frame []byte) {
	if frame != nil {
		m.Out.Headers = bridge.WithHeader(m.Out.Headers, name, e.kept.Keep(frame))
	} else if m.Header(name) != nil {
		m.Out.Headers = bridge.WithHeader(m.Out.Headers, name, nil)
	}
}

// judge treats a missing subject as it does a missing topic: the message's fault if it chose the name.
func (e *encode) judge(m *bridge.Message, err error) error {
	if err != nil && codec.IsNoSubject(err) && e.route.To.Kafka != "" && !e.route.To.Topic.IsFixed() && strings.Contains(e.route.Encode.Subject, "{topic}") {
		m.Reject("encode", err)
		return nil
	}
	return judge(m, "encode", err)
}
