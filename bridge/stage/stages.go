// Package stage holds the steps between a route's source and its sink.
package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// Registries are the Schema Registries by the names of their clusters.
type Registries map[string]*codec.Registry

// Build returns a route's stages in their fixed order, for one goroutine. It reads the route's schema files.
func Build(route *routes.Route, registries Registries, monitor *bridge.Monitor) ([]bridge.Stage, error) {
	if route.Units != nil {
		return nil, nil // a state is complete as its join makes it
	}
	shared := &fields{paths: map[string]codec.JSONPath{}, joined: route.ASUTP != nil}
	stages := []bridge.Stage{shared}
	if len(route.Decode) > 0 && !shared.joined {
		decoder, err := newDecode(shared, route, registries)
		if err != nil {
			return nil, fmt.Errorf("decode: %w", err)
		}
		stages = append(stages, decoder)
	}
	if route.Filter.Text != "" {
		stages = append(stages, newFilter(shared, &route.Filter))
	}
	if route.Dedup.MaxEntities > 0 {
		stages = append(stages, &identify{fields: shared, route: route, monitor: monitor})
	}
	if route.To.Kafka == "" {
		stages = append(stages, &subject{fields: shared, template: &route.To.Subject})
	} else {
		stages = append(stages, &topic{fields: shared, to: &route.To, legal: map[string]string{}})
	}
	if route.Encode != nil {
		encoder, err := newEncode(shared, route, registries)
		if err != nil {
			return nil, fmt.Errorf("encode: %w", err)
		}
		stages = append(stages, encoder)
	}
	return stages, nil
}

// Reader decodes one message at a time for a join, and gives it the message's fields.
type Reader struct {
	*fields
	decode *decode
}

// NewReader returns a reader for one goroutine.
func NewReader(route *routes.Route, registries Registries) (*Reader, error) {
	shared := &fields{paths: map[string]codec.JSONPath{}}
	decoder, err := newDecode(shared, route, registries)
	return &Reader{shared, decoder}, err
}

// Process implements [bridge.Stage].
func (r *Reader) Process(ctx context.Context, m *bridge.Message) error {
	return cmp.Or(r.fields.Process(ctx, m), r.decode.Process(ctx, m))
}

// judge rejects the message for an error, unless the error is an outage: that it returns.
func judge(m *bridge.Message, stage string, err error) error {
	if _, down := errors.AsType[*codec.OutageError](err); down || err == nil {
		return err
	}
	m.Reject(stage, err)
	return nil
}
