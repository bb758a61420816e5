package asutp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

const (
	// maxAhead is how far a sample's time may lie past its arrival. Taking one further ahead would
	// make all that follow look old.
	maxAhead = time.Minute
	// maxStep is the most that the clock counts between two fetches. A longer gap is the route's own
	// stall, in which samples may have been waiting.
	maxStep     = 3 * time.Second
	reviewEvery = 500 * time.Millisecond
)

// Units is the [bridge.Join] that turns signals into changes of state, and what it has [bridge.Kept].
type Units struct {
	all   []*unit
	users map[string][]user
	// unsaved are the units that have changed since their state was stored.
	unsaved []*unit

	// clock counts the time that the route has spent reading, which is what staleness is measured in.
	clock, reviewed time.Duration
	ticked          time.Time
	now             func() time.Time

	// Count is told how many units are in each state.
	Count  func(map[string]int)
	counts map[string]int

	machine vm.VM
	values  routes.Inputs
	text    []byte
	kept    bridge.Arena
}

// user is a unit's use of a tag.
type user struct {
	unit  *unit
	input *input
	// last is false if the unit has the same tag under another name too, further on.
	last bool
}

// NewUnits returns a route's units, all unknown.
func NewUnits(route *routes.Route) *Units {
	units := &Units{users: map[string][]user{}, values: routes.Inputs{}, now: time.Now, counts: map[string]int{routes.Unknown: 0}, Count: func(map[string]int) {}}
	for _, name := range slices.Sorted(maps.Keys(route.Units)) {
		config := route.Units[name]
		u := &unit{Unit: config, name: name, state: routes.Unknown, topic: route.To.Topic.ForUnit(name, config.UUID), key: []byte(route.To.Key.ForUnit(name, config.UUID))}
		for _, alias := range slices.Sorted(maps.Keys(config.Tags)) {
			u.inputs = append(u.inputs, input{Tag: config.Tags[alias], name: alias})
		}
		for i := range u.inputs {
			tag := u.inputs[i].Tag.Tag
			last := !slices.ContainsFunc(u.inputs[i+1:], func(later input) bool { return later.Tag.Tag == tag })
			units.users[tag] = append(units.users[tag], user{u, &u.inputs[i], last})
		}
		units.all = append(units.all, u)
	}
	return units
}

// signal is a message of a route that reads pairs.
type signal struct {
	pair, tag, value, quality, time string
}

func parseSignal(payload []byte) (s signal, err error) {
	if err := codec.CheckJSON(payload); err != nil {
		return s, err
	}
	s.quality = "null"
	for name, member := range codec.JSONPath("").Find(payload).ForEach {
		switch name.Str {
		case "pair":
			s.pair = member.Str
		case "tag":
			s.tag = member.Str
		case "time":
			s.time = member.Str
		case "quality":
			s.quality = member.Raw
		case "value":
			if member.Type != gjson.JSON {
				s.value = member.Raw
			}
		}
	}
	if s.tag == "" || s.value == "" || s.time == "" {
		return s, errors.New("not a signal: it needs a tag, a plain value and a time")
	}
	return s, nil
}

// Expand implements [bridge.Join]. A signal costs only the units that use its tag.
func (n *Units) Expand(_ context.Context, m *bridge.Message, out []bridge.Message) ([]bridge.Message, error) {
	first := len(out)
	s, err := parseSignal(m.Value)
	users := n.users[s.tag]
	var at time.Time
	if err == nil && len(users) > 0 {
		at, err = time.Parse(time.RFC3339, s.time)
	}
	switch arrived := time.Unix(0, m.Stored); {
	case m.Replayed:
		m.Reject("units", errors.New("only the route's owner may change a unit; publish the signal again instead"))
	case err != nil:
		m.Reject("units", err)
	case m.Stored != 0 && at.Sub(arrived) > maxAhead:
		m.Fault = &bridge.Fault{Stage: "units", Routine: true, Reason: fmt.Errorf("the time of tag %.100q is %s ahead of its arrival", s.tag, at.Sub(arrived).Round(time.Second))}
	default:
		out, m.Outcome = n.apply(m, &s, at, users, out)
	}
	if len(out) == first {
		return append(out, *m), nil
	}
	for i := first; i < len(out); i++ {
		out[i].Position.Left = int32(len(out) - 1 - i)
	}
	return out, nil
}

// apply also returns the signal's outcome, should it change no state.
func (n *Units) apply(m *bridge.Message, s *signal, at time.Time, users []user, out []bridge.Message) ([]bridge.Message, bridge.Outcome) {
	outcome, news := bridge.Filtered, false
	for _, user := range users {
		if pair := user.input.Pair; pair == "" || pair == s.pair {
			if user.input.take(s.value, s.quality, at, n.clock) {
				news = true
			} else {
				outcome = bridge.Stale
			}
		}
		if user.last && news {
			n.touch(user.unit)
			out, news = n.settle(user.unit, m, at, out), false
		}
	}
	return out, outcome
}

func (n *Units) touch(u *unit) {
	if !u.unsaved {
		u.unsaved, n.unsaved = true, append(n.unsaved, u)
	}
}

// settle appends a message at the place of its cause, if the unit's state has changed.
func (n *Units) settle(u *unit, cause *bridge.Message, at time.Time, out []bridge.Message) []bridge.Message {
	state, reason := u.evaluate(&n.machine, n.values)
	if state == u.state {
		return out
	}
	n.touch(u)
	n.text = u.change(n.text[:0], state, reason, at)
	return append(out, bridge.Message{
		Cursor: cause.Cursor, Position: cause.Position, Stored: cause.Stored, Path: cause.Path, Time: n.now(),
		Out: bridge.Output{Target: u.topic, Key: u.key, Value: n.kept.Keep(n.text)},
	})
}

// Tick implements [bridge.Join]. The first after a restore also applies rules that have changed.
func (n *Units) Tick(cursor *bridge.Cursor, out []bridge.Message) []bridge.Message {
	now, restored := n.now(), n.ticked.IsZero()
	if !restored {
		n.clock += min(now.Sub(n.ticked), maxStep)
	}
	if n.ticked = now; !restored && n.clock-n.reviewed < reviewEvery {
		return out
	}
	n.reviewed = n.clock
	// With some left after it, such a message moves no position.
	cause := &bridge.Message{Cursor: cursor, Position: bridge.Position{Epoch: cursor.Settled.Epoch, Left: 1, Offset: cursor.Settled.Offset}}
	for state := range n.counts {
		n.counts[state] = 0
	}
	defer n.Count(n.counts)
	for _, u := range n.all {
		at, due := u.time, restored
		for i := range u.inputs {
			if in := &u.inputs[i]; u.StaleAfter.Duration > 0 && in.value != "" && !in.stale && n.clock-in.heard > u.StaleAfter.Duration {
				in.stale, due, at = true, true, now
				n.touch(u)
			} else if in.time.After(at) {
				at = in.time
			}
		}
		if due {
			out = n.settle(u, cause, at, out)
		}
		n.counts[u.state]++
	}
	return out
}
