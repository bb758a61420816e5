package codec

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kanat/routes"
)

// Encoder turns JSON into payloads as a config says, for one goroutine.
type Encoder struct {
	config   *routes.Schema
	framing  routes.Framing
	registry *Registry
	local    Type

	payload, frame []byte
}

// NewEncoder reads the schema's file, if it has one.
func NewEncoder(config *routes.Schema, framing routes.Framing, registry *Registry) (e *Encoder, err error) {
	e = &Encoder{config: config, framing: framing, registry: registry}
	if config.IsLocal() {
		e.local, err = LoadProtobuf(config)
	}
	return e, err
}

// Encode returns a topic's payload for well-formed JSON and, with header framing, the header that
// names its schema. Both are valid until the next call.
func (e *Encoder) Encode(ctx context.Context, json []byte, topic string, written time.Time) (payload, frame []byte, err error) {
	switch {
	case e.local != nil:
		e.payload, err = e.local.AppendEncoded(e.payload[:0], json)
		return e.payload, nil, blame(localLabel(e.config), e.local, err)
	case e.config.Subject == "":
		return json, nil, nil
	}
	err = againstSubject(ctx, e.registry, e.config, topic, written, func(s *schema, t Type) (err error) {
		if e.frame, err = e.appendFrame(e.frame[:0], s, t); err != nil {
			return err
		}
		if e.payload = e.payload[:0]; e.framing == routes.HeaderFraming {
			frame = e.frame
		} else {
			e.payload = append(e.payload, e.frame...)
		}
		e.payload, err = t.AppendEncoded(e.payload, json)
		return blame(s.label, t, err)
	})
	return e.payload, frame, err
}

func (e *Encoder) appendFrame(frame []byte, s *schema, t Type) ([]byte, error) {
	id := schemaID{number: uint32(s.id)}
	if e.framing == routes.HeaderFraming {
		guid, err := parseUUID(s.guid)
		if err != nil {
			return frame, &OutageError{fmt.Errorf("%s has no GUID, which framing: header needs; the registry is too old for it", s.label)}
		}
		id = schemaID{guid: [16]byte(guid), isGUID: true}
	}
	if frame = id.appendFrame(frame); s.messages != nil {
		frame = appendIndexes(frame, t.(*protoType).indexes())
	}
	return frame, nil
}

// IsNoSubject reports whether the registry answered that it lacks the subject or version asked for.
func IsNoSubject(err error) bool { return errors.Is(err, errNoSubject) }
