package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const unitsRoute = `
  units:
    from: {stream: OUT}
    rules:
      kiln: {tags: {temp: "{unit}.T"}, states: [{name: hot, when: "temp > 900"}, cold]}
    units:
      k0: {uuid: 00000000-0000-4000-8000-000000000000, rules: kiln}
      k1: {uuid: 00000000-0000-4000-8000-000000000001, rules: kiln}
    to: {kafka: main, topic: "@unit_{unit}"}`

func (s *site) states(unit string, count int) (all []string) {
	s.t.Helper()
	for _, record := range s.records(s.prefix+"unit_"+unit, count) {
		s.check(want("the key", string(record.Key), gjson.GetBytes(record.Value, "unit_uuid").Str))
		all = append(all, gjson.GetBytes(record.Value, "[version,state,values.temp]").Raw)
	}
	return all
}

// Samples come late and again, data keys change, and Kanat is killed at each step of the chain.
func TestPlantChainMatchesTheModelThroughCrashes(t *testing.T) {
	s := newSite(t)
	registry := s.registry()
	s.kafkaSettings += ", create_topics: true"
	pairs := []*rig.Pair{s.pair(registry, "a", 3), s.pair(registry, "b", 1)}
	random := rand.New(rand.NewPCG(11, 12))
	type sample struct{ unit, value, second int }
	var wanted [2][]string
	var newest [2]int
	states, seen := [2]string{"unknown", "unknown"}, map[sample]bool{}
	send := func(round int) {
		key := "key" + strconv.Itoa(round)
		var records, tags []*kgo.Record
		for i := range 150 {
			next := sample{random.IntN(2), []int{100, 950}[random.IntN(2)], 100*round + 5 + i/2 - random.IntN(5)}
			record := pairs[next.unit].Sample(key, next.value, shift.Add(time.Duration(next.second)*time.Second))
			records = append(records, record)
			state := map[bool]string{true: "hot", false: "cold"}[next.value > 900]
			if !seen[next] && next.second >= newest[next.unit] {
				if newest[next.unit] = next.second; state != states[next.unit] {
					wanted[next.unit] = append(wanted[next.unit], fmt.Sprintf("[%d,%q,%d]", len(wanted[next.unit])+1, state, next.value))
					states[next.unit] = state
				}
			}
			seen[next] = true
		}
		for unit, pair := range pairs {
			tags = append(tags, pair.Tag(1, fmt.Sprintf("k%d.T", unit), key))
		}
		s.produce(records...)
		s.produce(tags...) // after the samples that need them
	}
	expect := func() {
		for unit, pair := range pairs {
			s.awaitPair(pair)
			s.check(want("states", fmt.Sprint(s.states("k"+strconv.Itoa(unit), len(wanted[unit]))), fmt.Sprint(wanted[unit])))
		}
		s.awaitAcked("OUT", "units")
	}
	k := s.start(signalsRoute + unitsRoute)
	for round, step := range []func(rig.Frame) bool{isAck, isRequest("EndTxn"), isResponse("EndTxn")} {
		k.awaitState("main", bridge.Running)
		k.awaitState("units", bridge.Running)
		send(2 * round)
		expect()
		lose, lost := drop(step)
		s.natsLink.Filter(lose)
		s.kafkaLink.Filter(lose)
		send(2*round + 1)
		s.await(lost)
		k.Kill()
		s.natsLink.Filter(nil)
		s.kafkaLink.Filter(nil)
		k = s.start(signalsRoute + unitsRoute)
		expect()
	}
	s.check(errors.Join(want("signals", s.stored("OUT"), len(seen)), want("letters", s.stored("KANAT_DEAD"), 0)))
}

func TestUnitGoesStaleOnceAndHoldsForItsTopic(t *testing.T) {
	s := newSite(t)
	s.stream(func(*jetstream.StreamConfig) {})
	s.topic("unit_k0", 1, 0)
	route := strings.Replace(unitsRoute, "cold]}", "cold], stale_after: 1s}", 1)
	signal := func(value int, at time.Time) *nats.Msg {
		return &nats.Msg{Subject: "out.t", Data: fmt.Appendf(nil, `{"tag":"k0.T","value":%d,"time":%q}`, value, at.Format(time.RFC3339))}
	}
	s.publishMsg(signal(1, time.Now().Add(24*time.Hour)), &nats.Msg{Subject: "out.t", Data: []byte("{}")}, signal(950, shift))
	k := s.start(route)
	k.awaitState("units", bridge.Held, "topic "+s.prefix+"unit_k1 does not exist")
	// The change that time alone brings is committed, and the reply to that is lost.
	s.topic("unit_k1", 1, 0)
	s.states("k0", 1)
	lose, _ := drop(isResponse("EndTxn"))
	s.kafkaLink.Filter(lose)
	s.states("k0", 2)
	k.awaitLog("write to kafka cluster main")
	s.kafkaLink.Filter(nil)
	k.awaitState("units", bridge.Running)
	k.stop()

	s.publishMsg(signal(950, shift), signal(5, shift.Add(time.Second)))
	s.start(route)
	s.check(want("states", fmt.Sprint(s.states("k0", 4)), `[[1,"hot",950] [2,"unknown",950] [3,"cold",5] [4,"unknown",5]]`))
	s.check(contains(s.lines("KANAT_DEAD", reason), "ahead of its arrival", "not a signal"))
}
