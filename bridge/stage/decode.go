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

// decode validates a message, and gives the stages after it the JSON of its value and key.
type decode struct {
	fields     *fields
	rules      []decodeRule
	registries Registries
	cluster    string

	// last is the rule for the topic and subject of the message before.
	last                   *decodeRule
	lastTopic, lastSubject string
}

type decodeRule struct {
	*routes.Decode
	value, key *codec.Decoder
}

func newDecode(shared *fields, route *routes.Route, registries Registries) (*decode, error) {
	d := &decode{fields: shared, registries: registries, cluster: route.Cluster()}
	for _, config := range route.Decode {
		value, err := codec.NewDecoder(&config.Schema)
		key, keyErr := codec.NewDecoder(&routes.Schema{Format: config.Key})
		if err = errors.Join(err, keyErr); err != nil {
			return nil, err
		}
		d.rules = append(d.rules, decodeRule{config, value, key})
	}
	return d, nil
}

// Process implements [bridge.Stage]. A tombstone's value is not read.
func (d *decode) Process(ctx context.Context, m *bridge.Message) (err error) {
	topic, _, _ := m.Topic()
	rule := d.rule(topic, m.Subject)
	if rule == nil {
		return nil
	}
	payload := codec.Payload{Topic: topic, Time: m.Time, Registry: d.registry(rule, m)}
	if rule.Key != "" {
		payload.Bytes, payload.Frame = m.Key, m.Header(codec.KeySchemaHeader)
	}
	if payload.Bytes != nil && (!rule.AnyKey || payload.IsFramed()) {
		if d.fields.key, err = rule.key.Decode(ctx, &payload); err != nil {
			return judge(m, "decode", fmt.Errorf("the key: %w", err))
		}
	}
	if m.Value == nil {
		return nil
	}
	payload.Bytes, payload.Frame = m.Value, m.Header(codec.ValueSchemaHeader)
	if d.fields.value, err = rule.value.Decode(ctx, &payload); err != nil && errors.Is(err, codec.ErrUnknownField) {
		d.fields.partial, err = err, nil
	}
	return judge(m, "decode", err)
}

func (d *decode) rule(topic, subject string) *decodeRule {
	if d.last != nil && topic == d.lastTopic && subject == d.lastSubject {
		return d.last
	}
	for i := range d.rules {
		if d.rules[i].Applies(topic, subject) {
			d.last, d.lastTopic, d.lastSubject = &d.rules[i], topic, subject
			return d.last
		}
	}
	return nil
}

// registry prefers that of the cluster which a stream's message came from: ids mean nothing elsewhere.
func (d *decode) registry(rule *decodeRule, m *bridge.Message) *codec.Registry {
	origin, _, _ := strings.Cut(m.Origin, "/")
	if registry := d.registries[cmp.Or(rule.Registry, origin, d.cluster)]; registry != nil {
		return registry
	}
	return d.registries[d.cluster]
}
