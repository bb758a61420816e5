// Package stage holds the steps between a route's source and its sink.
package stage

import (
	"kanat/bridge"
	"kanat/codec"
)

// DecodeJSON rejects payloads that are not JSON. Tombstones pass.
type DecodeJSON struct{}

// Process implements [bridge.Stage].
func (DecodeJSON) Process(m *bridge.Message) {
	if m.Value == nil {
		return
	}
	if err := codec.CheckJSON(m.Value); err != nil {
		m.Reject("decode", err)
	}
}
