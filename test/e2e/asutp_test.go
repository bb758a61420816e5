package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/bridge"
	"kanat/test/rig"
)

// signalsRoute ends in its asutp section, so that a test can add to that.
const signalsRoute = `
  main:
    from: {kafka: main, pairs: ["@*"]}
    to: {stream: OUT, subject: "out.{tag}"}` + rig.PlantFields

var shift = time.Date(2026, 12, 31, 8, 0, 0, 0, time.UTC)

func (s *site) pair(registry *srfake.Registry, name string, partitions int) *rig.Pair {
	s.t.Helper()
	return must(kafka.CreatePair(s.ctx, registry, s.prefix+name, partitions))(s.t)
}

func (s *site) awaitPair(pair *rig.Pair) {
	s.t.Helper()
	s.awaitCommitted("main", &rig.Feed{Topic: pair.Meta}, &rig.Feed{Topic: pair.Data})
}

// old makes records look as if they were written long ago.
func old(records ...*kgo.Record) []*kgo.Record {
	for _, record := range records {
		record.Timestamp = time.Now().Add(-time.Hour)
	}
	return records
}

func tagAndValue(m *nats.Msg) string { return gjson.GetBytes(m.Data, "[tag,value]").Raw }

func TestSamplesBecomeNamedSignals(t *testing.T) {
	s := newSite(t)
	registry := s.registry()
	kiln, other := s.pair(registry, "kiln", 1), s.pair(registry, "other", 1)
	s.topic("lonely_data", 1, 0)
	foreign, _, err := registry.RegisterSchema("elsewhere-value", sr.Schema{Schema: labV1})
	s.check(err)
	s.produce(kiln.Tag(17, "Печь.T1", "k1"), other.Tag(17, "Other", "k1"), &kgo.Record{Topic: kiln.Meta, Value: []byte("junk"), Timestamp: time.Now().Add(time.Second)})
	s.produce(old(
		kiln.Sample("k1", 900, shift), kiln.Sample("k1", 900, shift), kiln.Sample("k1", 901, shift), kiln.Sample("k1", 5, shift.Add(-time.Hour)),
		kiln.Sample("k1", 6, time.UnixMilli(shift.Unix())), &kgo.Record{Topic: kiln.Data, Key: []byte("k1"), Value: s.framed(foreign, labV1, `{"grade":"A"}`)},
		&kgo.Record{Topic: kiln.Data, Key: []byte("k1")}, kiln.Sample("k1", 902, shift.Add(time.Second)),
	)...)
	route, half := strings.Replace(signalsRoute, "{tag}", "{pair}.{tag}", 1), "topic "+s.prefix+"lonely_data is half a pair"
	s.operate(route, "check --connect", 1, half, "_meta/0/0, would be a dead letter")
	s.operate(route, "try main --topic @kiln_data", 0, "out."+s.prefix+"kiln.Печь%2ET1", `"value":902`)
	s.operate(strings.Replace(route, `"@*"`, "@lonely", 1), "check --connect", 1, "has no topic "+s.prefix+"lonely_meta")
	s.check(want("streams", must(s.nats.JS.AccountInfo(s.ctx))(t).Streams, 0))

	k := s.start(route)
	s.awaitPair(kiln)
	s.check(want("the first signal", subjectAndData(s.messages("OUT")[0]),
		fmt.Sprintf(`out.%skiln.Печь%%2ET1 {"pair":"%[1]skiln","id":17,"tag":"Печь.T1","key":"k1","value":900,"time":"2026-12-31T08:00:00Z","quality":null}`, s.prefix)))
	s.check(want("values", s.lines("OUT", func(m *nats.Msg) string { return gjson.GetBytes(m.Data, "value").Raw }), "900\n901\n5\n902"))
	s.check(errors.Join(want("letters", s.stored("KANAT_DEAD"), 3),
		contains(s.lines("KANAT_DEAD", reason), "not avro", "set asutp.data.time_unit", "does not belong to subject "+kiln.Data+"-value")))
	s.check(contains(fmt.Sprint(must(k.status("main"))(t).Notes), half))
}

func TestSampleWaitsForItsTagAndThenIsALetter(t *testing.T) {
	s := newSite(t)
	kiln := s.pair(s.registry(), "kiln", 1)
	// A backlog of unknown keys costs no waiting, and is no run of bad messages.
	for i := range 150 {
		s.produce(old(kiln.Sample("never", i, shift))...)
	}
	s.produce(kiln.Sample("late", 1, shift))
	patient := signalsRoute + "\n      wait: 10m"
	k := s.start(patient)
	k.awaitState("main", bridge.Held, "waiting up to 10m0s", `"late"`)
	s.check(want("letters", s.stored("KANAT_DEAD"), 150))
	s.produce(kiln.Tag(1, "Late", "late"))
	s.awaitPair(kiln)
	s.check(want("signals", s.lines("OUT", tagAndValue), `["Late",1]`))
	k.stop()

	s.start(signalsRoute+"\n      wait: 2s").awaitState("main", bridge.Running)
	written := time.Now()
	s.produce(kiln.Sample("never", 150, shift), kiln.Sample("late", 2, shift))
	s.awaitPair(kiln)
	letters := s.messages("KANAT_DEAD")
	s.check(errors.Join(want("letters", len(letters), 151), want("it waited", time.Since(written) >= 2*time.Second, true),
		contains(reason(letters[150]), `join: no tag in `+kiln.Meta+` has the data key "never"`)))

	s.operate(patient, "dead replay 1", 1, "1 still bad")
	s.produce(kiln.Tag(2, "Never", "never"))
	s.operate(patient, "dead replay --all", 0, "151 delivered")
	s.check(want("signals", s.stored("OUT"), 153))
}

func TestDictionaryFollowsChangesAndOutlivesRetention(t *testing.T) {
	s := newSite(t)
	kiln := s.pair(s.registry(), "kiln", 1)
	route := signalsRoute + "\n      wait: 1s"
	s.produce(kiln.Tag(1, "A", "a"), kiln.Tag(2, "B", "b"), kiln.Tag(3, "C", "c"))
	k := s.start(route)
	s.awaitPair(kiln)
	gone := kiln.Tag(3, "", "")
	gone.Value = nil
	// The sample waits for the last of these, and so is read after them all.
	s.produce(kiln.Tag(1, "A2", "a"), gone, kiln.Tag(5, "D", "d"))
	s.produce(kiln.Sample("d", 1, shift), kiln.Sample("a", 2, shift), kiln.Sample("c", 3, shift))
	s.awaitPair(kiln)
	s.until(func() error {
		copies := s.lines("KV_KANAT_TAGS", subjectAndData)
		return errors.Join(contains(copies, `"A2"`, `"D"`), want("the deleted tag is in the copy", strings.Contains(copies, `"C"`), false))
	})
	k.Kill()

	var ends kadm.Offsets
	must(kafka.Admin.ListEndOffsets(s.ctx, kiln.Meta))(t).Each(func(end kadm.ListedOffset) { ends.AddOffset(end.Topic, end.Partition, end.Offset, -1) })
	s.check(must(kafka.Admin.DeleteRecords(s.ctx, ends))(t).Error())
	s.produce(kiln.Sample("b", 4, shift), kiln.Sample("a", 5, shift), kiln.Sample("c", 6, shift))
	s.start(route)
	s.awaitPair(kiln)
	s.check(errors.Join(want("signals", s.lines("OUT", tagAndValue), `["D",1]`+"\n"+`["A2",2]`+"\n"+`["B",4]`+"\n"+`["A2",5]`), want("letters", s.stored("KANAT_DEAD"), 2)))
}

func TestRecordWithManySamples(t *testing.T) {
	const value = `["null","boolean","long","double","string"]`
	t.Parallel()
	for name, c := range map[string]struct{ schema, record, fields string }{
		"list": {
			`{"type":"array","items":{"type":"record","name":"S","fields":[{"name":"K","type":"string"},{"name":"V","type":` + value + `},{"name":"Q","type":"int"}]}}`,
			`[{"K":"a","V":{"double":1.5},"Q":192},{"K":"x","V":{"boolean":true},"Q":192},{"K":"b","V":{"string":"вкл"},"Q":192},{"K":"c","V":null,"Q":192}]`,
			`samples: "{value.Items}", key: "{sample.K}", value: "{sample.V}", quality: "{sample.Q}"`,
		},
		"map": {
			`{"type":"map","values":` + value + `}`, `{"a":{"double":1.5},"x":{"boolean":true},"b":{"string":"вкл"},"c":null}`,
			`samples: "{value.Items}", value: "{sample}", quality: "{value.Q}"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.stream(func(c *jetstream.StreamConfig) { c.AllowBatchPublish, c.Duplicates = false, shortWindow })
			registry := s.registry()
			kiln := s.pair(registry, "kiln", 1)
			schema := `{"type":"record","name":"Many","fields":[{"name":"At","type":{"type":"long","logicalType":"timestamp-micros"}},{"name":"Q","type":"int"},{"name":"Items","type":` + c.schema + `}]}`
			registry.SeedSchema(kiln.Data+"-Many", 1, 50, sr.Schema{Schema: schema})
			s.produce(kiln.Tag(1, "A", "a"), kiln.Tag(2, "B", "b"), kiln.Tag(3, "C", "c"))
			s.produce(old(&kgo.Record{Topic: kiln.Data, Value: s.framed(50, schema, `{"At":1798704000000001,"Q":192,"Items":`+c.record+`}`)})...)
			route := strings.Replace(signalsRoute, `key: "{key}", value: "{value.Val}", time: "{value.Ts}"`, c.fields+`, time: "{value.At}"`, 1)

			lose, lostOne := drop(func(f rig.Frame) bool { return isPublish(f) && f.Subject == "out.B" })
			s.natsLink.Filter(lose)
			k := s.start(route)
			s.await(lostOne)
			s.awaitStored(2)
			s.killAndOutwaitWindow(k)
			s.check(want("committed with a sample missing", s.committed("main", &rig.Feed{Topic: kiln.Data}), 0))
			s.start(route)
			s.awaitPair(kiln)
			s.produce(kiln.Tag(4, "X", "x"))
			s.operate(route, "dead replay --all", 0, "1 delivered")

			got := strings.Split(s.lines("OUT", func(m *nats.Msg) string { return gjson.GetBytes(m.Data, "[tag,value,quality,time]").Raw }), "\n")
			slices.Sort(got)
			s.check(want("signals", strings.ReplaceAll(strings.Join(got, ""), `,192,"2026-12-31T08:00:00.000001Z"`, ""), `["A",1.5]["B","вкл"]["C",null]["X",true]`))
		})
	}
}
