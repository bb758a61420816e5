package asutp

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// Signals is the [bridge.Join] that names each sample of a pair's _data by the tags of its _meta.
type Signals struct {
	library *Library
	config  *routes.ASUTP
	scope   scope
	// idPrefix keeps this route's ids apart from all others in the stream.
	idPrefix string

	// pair and tags are those of the record before.
	pair string
	tags *openDictionary
	// fetched is when the batch in hand came. No record was written later, whatever it says.
	fetched time.Time

	samples []sample
	found   []*tag
	text    []byte
	kept    bridge.Arena
}

// NewSignals returns the join for one route.
func NewSignals(route *routes.Route, library *Library) (*Signals, error) {
	reader, err := library.NewReader()
	return &Signals{
		library: library, config: route.ASUTP, scope: scope{Reader: reader, paths: map[string]codec.JSONPath{}},
		idPrefix: bridge.CursorID(route.From.Kafka, route.From.Group) + ":",
	}, err
}

// Tick implements [bridge.Join].
func (s *Signals) Tick(_ *bridge.Cursor, out []bridge.Message) []bridge.Message {
	s.fetched, s.tags = time.Time{}, nil
	return out
}

// Expand implements [bridge.Join]. A record of _meta is only validated.
func (s *Signals) Expand(ctx context.Context, m *bridge.Message, out []bridge.Message) (_ []bridge.Message, err error) {
	if s.fetched.IsZero() {
		s.fetched = time.Now()
	}
	topic, _, _ := m.Topic()
	pair, isData := strings.CutSuffix(topic, routes.DataSuffix)
	if s.samples = s.samples[:0]; !isData {
		_, err = describe(ctx, &s.config.Meta, s.scope.Reader, m)
	} else {
		err = s.read(ctx, m)
	}
	if err == nil && len(s.samples) > 0 {
		err = s.look(ctx, pair, m)
	}
	if err != nil {
		return out, err
	}
	if len(s.samples) == 0 {
		if m.Fault == nil {
			m.Outcome = bridge.Filtered
		}
		return append(out, *m), nil
	}
	headers := m.Headers
	if m.Header(codec.ValueSchemaHeader) != nil {
		headers = slices.DeleteFunc(slices.Clone(headers), func(h bridge.Header) bool { return h.Name == codec.ValueSchemaHeader })
	}
	for i := range s.samples {
		out = append(out, *m)
		made := &out[len(out)-1]
		made.Position.Left, made.Out.Headers = int32(len(s.samples)-1-i), headers
		s.name(made, pair, &s.samples[i], s.found[i])
	}
	return out, nil
}

// read leaves the record's samples in s.samples, or rejects it.
func (s *Signals) read(ctx context.Context, m *bridge.Message) (err error) {
	if m.Sample {
		json := gjson.ParseBytes(m.Value)
		s.samples = append(s.samples, sample{[]byte(json.Get("key").Str), json.Get("value").Raw, json.Get("quality").Raw, json.Get("time").Time()})
		return nil
	}
	if err := s.scope.Process(ctx, m); err != nil || m.Fault != nil || m.Value == nil {
		return err
	}
	if s.samples, err = s.scope.appendSamples(s.samples, &s.config.Data, m.Time); err != nil {
		s.samples = nil
		m.Reject("data", err)
	}
	return nil
}

// look leaves each sample's tag in s.found. It fails while a missing one may still come.
func (s *Signals) look(ctx context.Context, pair string, m *bridge.Message) error {
	if s.tags == nil || s.pair != pair {
		s.pair, s.tags = pair, s.library.dictionary(pair)
		select {
		case <-s.tags.settled:
		case <-ctx.Done():
			s.tags = nil
			return ctx.Err()
		}
	}
	d := s.tags
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.asOf.IsZero() {
		s.tags = nil
		return cmp.Or(d.failure, fmt.Errorf("%w for the tags of pair %s", bridge.ErrWaiting, pair))
	}
	s.found = s.found[:0]
	for i := range s.samples {
		t := d.find(s.samples[i].key)
		if s.found = append(s.found, t); t != nil {
			continue
		}
		if due := s.config.Wait.Duration; d.asOf.Before(m.Time.Add(due)) && d.asOf.Before(s.fetched.Add(due)) {
			s.tags = nil
			return fmt.Errorf("%w up to %s for %s%s to describe the data key %.100q", bridge.ErrWaiting, due, pair, routes.MetaSuffix, s.samples[i].key)
		}
	}
	return nil
}

// name makes a message of one sample: a signal or, without a tag, a dead letter.
func (s *Signals) name(m *bridge.Message, pair string, one *sample, t *tag) {
	// Topic names need no escapes.
	s.text = append(append(append(s.text[:0], `{"pair":"`...), pair...), '"')
	if t != nil {
		s.text = append(append(append(append(s.text, `,"id":`...), t.id...), `,"tag":`...), t.name...)
	}
	start := len(s.text)
	s.text, _ = codec.AppendString(append(s.text, `,"key":`...), one.key) // it was checked as it was read
	s.text = append(append(append(s.text, `,"value":`...), one.value...), `,"time":`...)
	s.text = append(append(append(codec.AppendTime(s.text, one.time), `,"quality":`...), one.quality...), '}')
	m.Out.Value = s.kept.Keep(s.text)
	if s.config.Data.Samples.Text != "" {
		// The letter of a sample holds that sample alone, or a record's letters would grow as its square.
		m.Key, m.Value, m.Headers, m.Sample = one.key, m.Out.Value, m.Out.Headers, true
	}
	if t == nil {
		m.Fault = &bridge.Fault{Stage: "join", Reason: fmt.Errorf("no tag in %s%s has the data key %.100q", pair, routes.MetaSuffix, one.key), Routine: true}
		return
	}
	// The id is the sample itself, so the stream drops an exact repeat and nothing else.
	var digest xxhash.Digest
	var sum [8]byte
	digest.ResetWithSeed(xxhash.Sum64String(pair) ^ uint64(m.Cursor.Seek))
	_, _ = digest.Write(s.text[start:]) // never fails
	binary.BigEndian.PutUint64(sum[:], digest.Sum64())
	s.text = base64.RawURLEncoding.AppendEncode(append(s.text[:0], s.idPrefix...), sum[:])
	m.Out.ID = s.kept.Keep(strconv.AppendInt(s.text, one.time.UnixMilli(), 36))
}
