package asutp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kanat/codec"
	"kanat/routes"
)

const stateVersion = 1

// storedUnit is a unit as [Units.Changed] writes it. Its JSON names are a released format.
type storedUnit struct {
	Version int       `json:"kanat"`
	State   string    `json:"state"`
	Changes int64     `json:"version"`
	Time    time.Time `json:"time"`
	Inputs  []struct {
		Tag     string          `json:"tag"`
		Pair    string          `json:"pair"`
		Value   json.RawMessage `json:"value"`
		Quality json.RawMessage `json:"quality"`
		Time    time.Time       `json:"time"`
		Ties    []string        `json:"ties"`
		Stale   bool            `json:"stale"`
	} `json:"inputs"`
}

func (u *unit) storedKey() string { return strings.ToLower(u.UUID) }

// Keys implements [bridge.Kept]. A unit is known by its UUID, so it can be renamed.
func (n *Units) Keys() []string {
	keys := make([]string, len(n.all))
	for i, u := range n.all {
		keys[i] = u.storedKey()
	}
	return keys
}

// Restore implements [bridge.Kept]. A new unit is stored at once, which spares later owners a search for it.
func (n *Units) Restore(stored map[string][]byte) error {
	n.Stored()
	n.ticked = time.Time{}
	for _, u := range n.all {
		saved := storedUnit{Version: stateVersion, State: routes.Unknown}
		if text := stored[u.storedKey()]; text == nil {
			n.touch(u)
		} else if err := json.Unmarshal(text, &saved); err != nil || saved.Version != stateVersion {
			return fmt.Errorf("the state of unit %s is in format %d, which this Kanat cannot read; upgrade this instance", u.name, saved.Version)
		}
		u.state, u.version, u.time = saved.State, saved.Changes, saved.Time
		for i := range u.inputs {
			in := &u.inputs[i]
			in.reading = reading{}
			for _, was := range saved.Inputs {
				if was.Tag == in.Tag.Tag && was.Pair == in.Pair {
					in.reading = reading{string(was.Value), string(was.Quality), was.Time, slices.Clone(was.Ties), was.Stale, n.clock}
				}
			}
		}
	}
	return nil
}

// Changed implements [bridge.Kept]. It runs for each batch, so it writes the JSON by hand.
func (n *Units) Changed(yield func(key string, value []byte) bool) {
	for _, u := range n.unsaved {
		text := appendMember(n.text[:0], `{"kanat":1,"state":`, u.state)
		text = codec.AppendTime(append(strconv.AppendInt(append(text, `,"version":`...), u.version, 10), `,"time":`...), u.time)
		text = append(text, `,"inputs":[`...)
		for i := range u.inputs {
			if u.inputs[i].value != "" {
				text = append(u.inputs[i].appendStored(text), ',')
			}
		}
		n.text = append(bytes.TrimSuffix(text, []byte(",")), "]}"...)
		if !yield(u.storedKey(), n.kept.Keep(n.text)) {
			return
		}
	}
}

func (in *input) appendStored(text []byte) []byte {
	if text = appendMember(text, `{"tag":`, in.Tag.Tag); in.Pair != "" {
		text = appendMember(text, `,"pair":`, in.Pair)
	}
	text = append(append(append(append(text, `,"value":`...), in.value...), `,"quality":`...), in.quality...)
	if text = codec.AppendTime(append(text, `,"time":`...), in.time); len(in.ties) > 0 {
		ties, _ := json.Marshal(in.ties) // strings always encode
		text = append(append(text, `,"ties":`...), ties...)
	}
	if in.stale {
		text = append(text, `,"stale":true`...)
	}
	return append(text, '}')
}

// Stored implements [bridge.Kept].
func (n *Units) Stored() {
	for _, u := range n.unsaved {
		u.unsaved = false
	}
	n.unsaved = n.unsaved[:0]
}
