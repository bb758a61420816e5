package asutp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"kanat/codec"
	"kanat/routes"
)

// maxTies is how many different values at one time an input takes.
const maxTies = 16

// unit is one piece of plant, with the newest sample of each of its tags.
type unit struct {
	*routes.Unit
	name, topic string
	key         []byte
	inputs      []input

	state   string
	version int64
	// time is that of the last change of state. It never goes back.
	time    time.Time
	unsaved bool
}

type input struct {
	routes.Tag
	name string
	reading
}

// reading is the newest sample of a tag. Its value and quality are JSON; without a sample they are empty.
type reading struct {
	value, quality string
	time           time.Time
	// ties are the values and qualities that came before this one at the same time.
	ties  []string
	stale bool
	// heard is when the sample was read, on the clock of [Units].
	heard time.Duration
}

// take reports whether a sample is news.
func (r *reading) take(value, quality string, at time.Time, now time.Duration) bool {
	var ties []string
	if at.Equal(r.time) {
		if ties = slices.Concat(r.ties, []string{r.value + " " + r.quality}); len(ties) >= maxTies || slices.Contains(ties, value+" "+quality) {
			return false
		}
	} else if at.Before(r.time) {
		return false
	}
	if quality != r.quality {
		r.quality = strings.Clone(quality)
	}
	*r = reading{value: strings.Clone(value), quality: r.quality, time: at, ties: ties, heard: now}
	return true
}

// doubt returns why an input cannot be trusted, or nothing.
func (u *unit) doubt(in *input) string {
	switch {
	case in.value == "":
		return "is missing"
	case in.stale:
		return "is stale"
	case in.value == "null":
		return "is null"
	case in.quality != "null" && !slices.ContainsFunc(u.GoodQuality, func(good string) bool { return strings.EqualFold(good, strings.Trim(in.quality, `"`)) }):
		return "is of bad quality"
	}
	return ""
}

// evaluate returns the state that the inputs give and, if that is unknown, why.
func (u *unit) evaluate(machine *vm.VM, values routes.Inputs) (state, reason string) {
	for i := range u.inputs {
		in := &u.inputs[i]
		if doubt := u.doubt(in); doubt != "" {
			return routes.Unknown, in.name + " " + doubt
		}
		values[in.name], _ = codec.Native(gjson.Parse(in.value)) // only nesting can fail
	}
	for _, state := range u.States {
		if state.When.Text == "" {
			return state.Name, ""
		}
		if holds, err := state.When.Holds(machine, values); err != nil {
			return routes.Unknown, fmt.Sprintf("the condition of %s fails: %v", state.Name, err)
		} else if holds {
			return state.Name, ""
		}
	}
	return routes.Unknown, "no state's condition holds"
}

func appendMember(json []byte, label, text string) []byte {
	json, _ = codec.AppendString(append(json, label...), text) // all comes from YAML or JSON
	return json
}

// change moves the unit to another state, and appends the message that says so.
func (u *unit) change(json []byte, state, reason string, at time.Time) []byte {
	if u.version++; at.After(u.time) {
		u.time = at
	}
	json = appendMember(appendMember(json, `{"unit":`, u.name), `,"unit_uuid":`, u.UUID)
	json = appendMember(appendMember(json, `,"state":`, state), `,"previous":`, u.state)
	json = strconv.AppendInt(append(codec.AppendTime(append(json, `,"time":`...), u.time), `,"version":`...), u.version, 10)
	for i := range u.inputs {
		label := ","
		if i == 0 {
			label = `,"values":{`
		}
		json = append(append(appendMember(json, label, u.inputs[i].name), ':'), cmp.Or(u.inputs[i].value, "null")...)
	}
	if json, u.state = append(json, '}'), state; reason != "" {
		json = appendMember(json, `,"reason":`, reason)
	}
	return append(json, '}')
}
