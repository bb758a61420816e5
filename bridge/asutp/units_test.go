package asutp

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"kanat/bridge"
	"kanat/routes"
)

const plant = `kafka: {main: {brokers: ["k:1"]}}
nats: {servers: [n]}
routes:
  units:
    from: {stream: SIGNALS}
    rules:
      kiln:
        tags: {temp: "{unit}.T", count: {pair: line, tag: Fans}}
        states: [{name: hot, when: "temp > 900 && count > 0"}, {name: warm, when: "temp > 500"}, cold]
        stale_after: 1m
    units:
      a: {uuid: 00000000-0000-4000-8000-00000000000A, rules: kiln}
      b: {uuid: 00000000-0000-4000-8000-00000000000b, rules: kiln}
    to: {kafka: main, topic: "unit_{unit}"}`

var epoch = time.Date(2026, 12, 31, 0, 0, 0, 0, time.UTC)

// owner is one instance's units, on a clock that the test moves.
type owner struct {
	*Units
	t      *testing.T
	stored map[string][]byte
	time   time.Time
}

func newOwner(t *testing.T, stored map[string][]byte) *owner {
	config, err := routes.Parse("plant", []byte(plant))
	if err != nil {
		t.Fatal(err)
	}
	o := &owner{NewUnits(config.Routes["units"]), t, stored, epoch}
	o.now = func() time.Time { return o.time }
	if err := o.Restore(stored); err != nil {
		t.Fatal(err)
	}
	return o
}

type event struct {
	pair, tag, value, quality string
	second                    int
}

// batch returns the messages that the events make, with the faults of those that are rejected.
func (o *owner) batch(events ...event) (made []string) {
	var out []bridge.Message
	for _, e := range events {
		m := bridge.Message{Stored: epoch.Add(time.Hour).UnixNano(), Value: fmt.Appendf(nil, `{"pair":%q,"tag":%q,"value":%s,"time":%q,"quality":%s}`,
			e.pair, e.tag, e.value, epoch.Add(time.Duration(e.second)*time.Second).Format(time.RFC3339), e.quality)}
		out, _ = o.Expand(o.t.Context(), &m, out)
	}
	for _, m := range o.Tick(&bridge.Cursor{}, out) {
		if m.Fault != nil {
			made = append(made, m.Fault.Reason.Error())
		} else if m.Outcome == bridge.Pending {
			made = append(made, string(m.Out.Value))
		}
	}
	return made
}

func (o *owner) commit() {
	maps.Insert(o.stored, o.Changed)
	o.Stored()
}

// model is the rules above, written plainly.
func model(events []event) (changes []string) {
	latest, seen := map[string]event{}, map[event]bool{}
	states, versions := map[string]string{"a": "unknown", "b": "unknown"}, map[string]int{}
	for _, e := range events {
		if last, known := latest[e.tag]; e.second > 3660 || seen[e] || known && e.second < last.second || e.tag == "Fans" && e.pair != "line" {
			continue
		}
		latest[e.tag], seen[e] = e, true
		for _, name := range []string{"a", "b"} {
			temp, fans, state := latest[name+".T"], latest["Fans"], "cold"
			switch degrees := gjson.Parse(temp.value).Int(); {
			case slices.ContainsFunc([]event{temp, fans}, func(e event) bool { return e.value == "" || e.value == "null" || e.quality == "0" }):
				state = "unknown"
			case degrees > 900 && fans.value != "0":
				state = "hot"
			case degrees > 500:
				state = "warm"
			}
			if state != states[name] {
				versions[name]++
				changes, states[name] = append(changes, fmt.Sprintf(`[%q,%q,%q,%d]`, name, states[name], state, versions[name])), state
			}
		}
	}
	return changes
}

func TestUnitsMatchTheModelThroughDisorderAndCrashes(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		var events []event
		for i := range 200 {
			e := event{"kiln", pick("a.T", "b.T", "unused"), pick("100", "600", "950", "950", "null"), pick("null", "192", `"Good"`, "null", "0"), i/4 - random.IntN(3)}
			switch kind := random.IntN(12); {
			case kind < 3:
				e.pair, e.tag, e.value = pick("line", "line", "other"), "Fans", pick("0", "2")
			case kind == 3 && i > 0:
				e = events[random.IntN(i)]
			case kind == 4:
				e.second = 86400
			}
			events = append(events, e)
		}
		var got []string
		times := map[string]time.Time{}
		o := newOwner(t, map[string][]byte{})
		for rest := events; len(rest) > 0; {
			count := min(1+random.IntN(10), len(rest))
			made := o.batch(rest[:count]...)
			if random.IntN(4) > 0 {
				o.commit()
				rest = rest[count:]
				for _, json := range slices.DeleteFunc(made, func(text string) bool { return strings.Contains(text, "ahead of its arrival") }) {
					name, at := gjson.Get(json, "unit").Str, gjson.Get(json, "time").Time()
					if got = append(got, gjson.Get(json, "[unit,previous,state,version]").Raw); at.Before(times[name]) {
						t.Fatalf("seed %d: the time goes back in %s", seed, json)
					}
					times[name] = at
				}
				if random.IntN(4) > 0 {
					continue
				}
			}
			o = newOwner(t, o.stored)
		}
		if want := model(events); !slices.Equal(got, want) || len(want) < 5 {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
}

func TestOnlySilenceMakesAUnitStale(t *testing.T) {
	o := newOwner(t, map[string][]byte{})
	fans := func(second int) event { return event{"line", "Fans", "1", "null", second} }
	const hot = `{"unit":"a","unit_uuid":"00000000-0000-4000-8000-00000000000A","state":"hot","previous":"unknown",` +
		`"time":"2026-12-30T00:00:01Z","version":1,"values":{"count":1,"temp":950}}`
	// A day's backlog, then an hour in which the route itself stands still.
	made := o.batch(fans(-86400), event{"kiln", "a.T", "950", "null", -86399})
	o.time = o.time.Add(time.Hour)
	if made = append(made, o.batch()...); !slices.Equal(made, []string{hot}) {
		t.Fatalf("got %v", made)
	}
	for second := 0; len(made) == 1; second += 2 {
		o.time = o.time.Add(2 * time.Second)
		if made = append(made, o.batch(fans(second))...); len(made) > 1 != (second >= 56) {
			t.Fatalf("after %d s: %v", second, made)
		}
	}
	o.commit()
	o = newOwner(t, o.stored)
	made = slices.Concat(made[1:], o.batch(fans(100)), o.batch(event{"kiln", "a.T", `"n/a"`, "null", 1}, event{"kiln", "a.T", "1", "null", 2}))
	if got := gjson.Get("["+strings.Join(made, ",")+"]", "#.[state,reason]").Raw; got != `[["unknown","temp is stale"],["cold"]]` {
		t.Errorf("got %s", got)
	}
}

// What is stored must open in every later release, so this expectation never changes.
func TestUnitStateFormat1(t *testing.T) {
	const key, stored = "00000000-0000-4000-8000-00000000000a", `{"kanat":1,"state":"unknown","version":7,"time":"2026-12-31T00:00:00Z","inputs":[` +
		`{"tag":"Fans","pair":"line","value":1,"quality":"Good","time":"2026-12-31T00:00:00Z","ties":["0 null"]},` +
		`{"tag":"a.T","value":950,"quality":null,"time":"2026-12-31T00:00:01Z","stale":true}]}`
	o := newOwner(t, map[string][]byte{key: []byte(stored)})
	o.touch(o.all[0])
	if o.commit(); string(o.stored[key]) != stored {
		t.Errorf("wrote %s", o.stored[key])
	}
	if made := o.batch(event{"kiln", "a.T", "951", "null", 2}); len(made) != 1 || !strings.Contains(made[0], `"state":"hot","previous":"unknown"`) || !strings.Contains(made[0], `"version":8`) {
		t.Errorf("got %v", made)
	}
}
