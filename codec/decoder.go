package codec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"kanat/routes"
)

// Payload is a key or a value, with what is needed to find its schema.
type Payload struct {
	Bytes []byte
	// Frame is the header that names the schema, if there is one. It wins over a prefix.
	Frame    []byte
	Topic    string
	Time     time.Time
	Registry *Registry
}

// IsFramed reports whether the payload names a schema in a registry.
func (p *Payload) IsFramed() bool { return p.Frame != nil || len(p.Bytes) > 0 && p.Bytes[0] == idMagic }

// Decoder validates payloads as a config says, for one goroutine.
type Decoder struct {
	config *routes.Schema
	local  Type
	json   []byte

	// last spares the usual payload, which is like the one before it, every lookup.
	last struct {
		frame, topic, label string
		registry            *Registry
		Type
	}
}

// NewDecoder reads the schema's file, if it has one.
func NewDecoder(config *routes.Schema) (d *Decoder, err error) {
	d = &Decoder{config: config}
	if config.IsLocal() {
		d.local, err = LoadProtobuf(config)
	}
	return d, err
}

// Decode returns the payload as JSON, valid until the next call. It fails with an [OutageError] if
// the payload cannot be judged.
func (d *Decoder) Decode(ctx context.Context, p *Payload) (_ []byte, err error) {
	framed := p.IsFramed()
	switch {
	case d.local != nil && framed && p.Frame == nil:
		return nil, errors.New("it starts with a zero byte, so it is framed for a registry and not bare Protobuf")
	case d.local != nil:
		return d.read(localLabel(d.config), d.local, p.Bytes)
	case framed && p.Registry == nil:
		return nil, errors.New("not JSON: it is framed for a Schema Registry, and the cluster has none in the config")
	case framed || d.config.Format != routes.JSON:
		return d.framed(ctx, p)
	case d.config.Subject == "":
		return p.Bytes, CheckJSON(p.Bytes)
	}
	// Plain JSON names no schema, so it is held against the subject's.
	err = againstSubject(ctx, p.Registry, d.config, p.Topic, p.Time, func(s *schema, t Type) error {
		_, err := d.read(s.label, t, p.Bytes)
		return err
	})
	return p.Bytes, err
}

func localLabel(config *routes.Schema) string {
	return filepath.Base(cmp.Or(config.ProtoFile, config.DescriptorSet))
}

func (d *Decoder) read(label string, t Type, body []byte) (_ []byte, err error) {
	d.json, err = t.AppendJSON(d.json[:0], body)
	return d.json, blame(label, t, err)
}

func (d *Decoder) framed(ctx context.Context, p *Payload) ([]byte, error) {
	frame := p.Frame
	if frame == nil {
		frame = p.Bytes
	}
	// A frame ends by itself, so no other can start with the last one.
	if last := &d.last; last.Type == nil || last.registry != p.Registry || !strings.HasPrefix(view(frame), last.frame) ||
		d.config.Subject != "" && last.topic != p.Topic {
		if err := d.resolve(ctx, p, frame); err != nil {
			return nil, err
		}
	}
	if p.Frame != nil {
		return d.read(d.last.label, d.last.Type, p.Bytes)
	}
	return d.read(d.last.label, d.last.Type, p.Bytes[len(d.last.frame):])
}

func (d *Decoder) resolve(ctx context.Context, p *Payload, frame []byte) error {
	id, rest, err := parseFrame(frame)
	if err == nil && id.isGUID && p.Frame == nil {
		_, _, err = parseFrame(nil) // a GUID belongs in a header
	}
	if err != nil {
		return fmt.Errorf("not %s: %w", d.config.Format, err)
	}
	s, err := p.Registry.byID(ctx, id, p.Time)
	if err == nil {
		err = s.expect(d.config.Format)
	}
	if err != nil {
		return err
	}
	t := s.only
	if t == nil {
		var indexes []int
		if indexes, rest, err = parseIndexes(rest, nil); err == nil {
			t, err = s.messages.indexed(indexes)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.label, err)
		}
	}
	if err := d.admit(ctx, p, id, t); err != nil {
		return err
	}
	d.last.frame, d.last.topic, d.last.label = string(frame[:len(frame)-len(rest)]), p.Topic, s.label
	d.last.registry, d.last.Type = p.Registry, t
	return nil
}

// admit holds a record's schema against the message and the subjects that the config names.
func (d *Decoder) admit(ctx context.Context, p *Payload, id schemaID, t Type) error {
	if message := strings.TrimPrefix(d.config.Message, "."); message != "" && message != t.Name() {
		return fmt.Errorf("it is a %s (schema %s), not a %s", t.Name(), id, message)
	}
	if d.config.Subject == "" {
		return nil
	}
	subjects := strings.Split(strings.NewReplacer("{topic}", p.Topic, "{record}", t.Name()).Replace(d.config.Subject), "|")
	belongs, err := p.Registry.belongs(ctx, id, subjects, p.Time)
	if err == nil && !belongs {
		return fmt.Errorf("schema %s does not belong to subject %s", id, strings.Join(subjects, " or "))
	}
	return err
}

// latestLife is how long a subject's latest version is used without asking again.
const latestLife = 30 * time.Second

// againstSubject calls use with a subject's schema. If that fails, it makes sure that no newer version
// had appeared by the time that the payload was written.
func againstSubject(ctx context.Context, r *Registry, config *routes.Schema, topic string, written time.Time, use func(*schema, Type) error) (failure error) {
	subject := strings.ReplaceAll(config.Subject, "{topic}", topic)
	var tried *schema
	for _, maxAge := range [...]time.Duration{latestLife, time.Since(written) - grace} {
		s, err := r.byVersion(ctx, subject, config.Version, maxAge)
		if err != nil {
			return err
		}
		if s == tried {
			break
		}
		t, err := s.choose(config.Format, config.Message)
		if err != nil {
			failure = &OutageError{err} // the config chose this schema, not the payload
		} else if failure = use(s, t); failure == nil {
			return nil
		}
		tried = s
	}
	return failure
}
