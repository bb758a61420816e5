package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"kanat/bridge"
	"kanat/test/rig"
)

const (
	labV1 = `{"type":"record","name":"Lab","fields":[{"name":"grade","type":"string"}]}`
	labV2 = `{"type":"record","name":"Lab","fields":[{"name":"grade","type":"string"},
		{"name":"mass","type":["null",{"type":"bytes","logicalType":"decimal","precision":20,"scale":3}],"default":null},
		{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null}]}`
	eventProto = `syntax = "proto3"; package plant; message Event { string message_uuid = 1; string event_uuid = 2; string camera_uuid = 3; }`
)

// framed is a payload as an Avro library other than Kanat's writes it for a registry.
func (s *site) framed(id int, schema, json string) []byte {
	s.t.Helper()
	var value any
	parsed := must(avro.Parse(schema))(s.t)
	s.check(parsed.DecodeJSON([]byte(json), &value))
	return must(parsed.AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value))(s.t)
}

func (s *site) lines(stream string, line func(*nats.Msg) string) string {
	var all []string
	for _, m := range s.messages(stream) {
		all = append(all, line(m))
	}
	return strings.Join(all, "\n")
}

func subjectAndData(m *nats.Msg) string { return m.Subject + " " + string(m.Data) }

func reason(m *nats.Msg) string {
	return m.Header.Get("Kanat-Stage") + ": " + m.Header.Get("Kanat-Reason")
}

func TestAvroBecomesJSONAndAvroAgain(t *testing.T) {
	s := newSite(t)
	registry := s.registry()
	feed, out := s.topic("in", 1, 0), s.topic("out", 1, 0).Topic
	registry.SeedSchema(feed.Topic+"-value", 1, 1, sr.Schema{Schema: labV1})
	registry.SeedSchema(feed.Topic+"-value", 2, 2, sr.Schema{Schema: labV2})
	registry.SeedSchema(feed.Topic+"-key", 1, 3, sr.Schema{Schema: `"string"`})
	registry.SeedSchema(out+"-value", 1, 2, sr.Schema{Schema: labV2})
	registry.SeedSchema(out+"-key", 1, 3, sr.Schema{Schema: `"string"`})
	client := must(sr.NewClient(sr.URLs(registry.URL())))(t)
	guid := must((&sr.ConfluentHeader{}).AppendEncodeGUID(nil, must(client.SchemaByVersion(s.ctx, feed.Topic+"-value", 1))(t).GUID, nil))(t)

	key := s.framed(3, `"string"`, `"печь"`)
	exact := s.framed(2, labV2, `{"grade":"A","mass":{"bytes":"\u0020\u0000\u0000\u0000\u0000\u0000\u0001"},"at":{"long":1700000000123456}}`)
	record := func(value []byte, headers ...kgo.RecordHeader) *kgo.Record {
		return &kgo.Record{Topic: feed.Topic, Key: key, Value: value, Headers: headers}
	}
	s.produce(
		record(exact),
		record(s.framed(1, labV1, `{"grade":"test"}`)),
		record(s.framed(1, labV1, `{"grade":"B"}`)[5:], kgo.RecordHeader{Key: "__value_schema_id", Value: guid}),
		record(exact[:len(exact)-1]),
		record(nil),
	)
	k := s.start(`
  main:
    from: {kafka: main, topics: [@in]}
    decode: {format: avro, key: avro, subject: "{topic}-value"}
    filter: 'value.grade != "test" && key == "печь"'
    encode: json
    to: {stream: OUT, subject: "out.{key}.{value.grade}"}
  back:
    from: {stream: OUT}
    encode: {format: avro, key: avro}
    to: {kafka: main, topic: @out, key: "{subject.2}"}`)
	s.awaitCommitted("main", feed)
	s.check(want("stream", s.lines("OUT", func(m *nats.Msg) string { return subjectAndData(m) + m.Header.Get("__value_schema_id") }),
		`out.печь.A {"grade":"A","mass":9007199254740.993,"at":"2023-11-14T22:13:20.123456Z"}
out.печь.B {"grade":"B"}
out.печь.%null `))
	s.check(want("letters", s.lines("KANAT_DEAD", reason), "decode: not a valid Lab (schema 2): field at: the payload ends too soon"))
	k.awaitMetric(1, "kanat_messages_settled_total", `outcome="filtered"`)

	back := s.records(out, 3)
	s.check(errors.Join(want("value", string(back[0].Value), string(exact)), want("key", string(back[0].Key), string(key)),
		want("defaults", string(back[1].Value), string(s.framed(2, labV2, `{"grade":"B"}`))), want("tombstone", back[2].Value == nil, true)))
}

func TestFamilyMixesBareProtobufWithJSON(t *testing.T) {
	s := newSite(t)
	s.file("events.proto", eventProto)
	protobuf, json := s.topic("statistic_cam", 1, 0), s.topic("cam", 1, 0)
	kept := []byte("\x12\x02e1\x1a\x02c1\x78\x01") // with a field that the file lacks
	s.produce(&kgo.Record{Topic: protobuf.Topic, Value: kept}, &kgo.Record{Topic: protobuf.Topic, Value: []byte("\x12\x02e1\x1a\x02c2")},
		&kgo.Record{Topic: protobuf.Topic, Value: []byte("\x12\x02e2\x1a\x02c3")})
	route := `
    from: {kafka: main, topics: ["@*"]}
    decode:
      - {topics: ["@statistic_*"], format: protobuf, proto_file: events.proto, message: plant.Event}
      - {format: json}
    dedup: {id: "{value.message_uuid|value.event_uuid}"}`
	s.start("\n  main:" + route + "\n    to: {stream: OUT, subject: 'out.{value.camera_uuid}'}" +
		"\n  json:" + route + "\n    encode: json\n    to: {stream: JSON, subject: json}")
	s.awaitCommitted("main", protobuf)
	s.awaitCommitted("json", protobuf)
	s.produce(&kgo.Record{Topic: json.Topic, Value: []byte(`{"event_uuid":"e1","camera_uuid":"c4"}`)})
	s.awaitCommitted("main", json)
	s.awaitCommitted("json", json)
	s.check(want("kept", s.lines("OUT", subjectAndData), "out.c1 "+string(kept)+"\nout.c3 \x12\x02e2\x1a\x02c3\n"+`out.c4 {"event_uuid":"e1","camera_uuid":"c4"}`))
	s.check(want("converted", s.lines("JSON", subjectAndData), `json {"message_uuid":"","event_uuid":"e1","camera_uuid":"c2"}
json {"message_uuid":"","event_uuid":"e2","camera_uuid":"c3"}
json {"event_uuid":"e1","camera_uuid":"c4"}`))
	s.check(contains(s.lines("KANAT_DEAD", reason), "encode: ", "field number 15 of plant.Event", "converting would lose it"))
}

func TestUnknownSchemaCostsFewCallsAndHoldsOnlyInARun(t *testing.T) {
	s := newSite(t)
	registry := s.registry()
	registry.SeedSchema("lab", 1, 1, sr.Schema{Schema: labV1})
	var calls atomic.Int64
	registry.Intercept(func(http.ResponseWriter, *http.Request) bool { calls.Add(1); return false })
	feed := s.topic("in", 1, 0)
	send := func(ids ...int) {
		var records []*kgo.Record
		good := s.framed(1, labV1, `{"grade":"A"}`)
		for range 1000 {
			for _, id := range ids {
				records = append(records, &kgo.Record{Topic: feed.Topic, Value: append([]byte{0, 0, 0, 0, byte(id)}, good[5:]...)})
			}
		}
		s.produce(records...)
	}
	send(99, 1)
	k := s.start(plainRoute + "\n    decode: avro")
	s.awaitCommitted("main", feed)
	s.check(errors.Join(want("stored", s.stored("OUT"), 1000), want("letters", s.stored("KANAT_DEAD"), 1000), want("few calls", calls.Load() < 10, true)))
	send(99)
	k.awaitState("main", bridge.Held, "100 messages in a row", "has no schema 99")
	s.check(want("the run was drained", s.stored("KANAT_DEAD") >= 1100, false))
}

func TestRegistryOutageHoldsAndMakesNoLetters(t *testing.T) {
	s := newSite(t)
	registry := s.registry()
	const schema = `{"type":"record","name":"L","fields":[{"name":"n","type":"long"},{"name":"message_uuid","type":"string"},{"name":"pad","type":"string"}]}`
	feed, other := s.topic("in", 2, 10), s.topic("other", 1, 1)
	other.Ledger = rig.NewLedger(50)
	send := func(id int) {
		registry.SeedSchema("ledger", id, id, sr.Schema{Schema: strings.Replace(schema, `"L"`, fmt.Sprintf(`"L%d"`, id), 1)})
		for range 50 {
			record := feed.Record()
			record.Value = s.framed(id, schema, string(record.Value))
			s.produce(record)
		}
	}
	send(1)
	k := s.start(plainRoute + "\n    decode: avro\n    encode: json\n  other: {from: {kafka: main, topics: [@other]}, to: {stream: OTHER, subject: other}}")
	s.expectExact(feed)
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	send(2)
	k.awaitState("main", bridge.Held, "registry", "503")
	k.awaitMetrics(func(m rig.Metrics) error { return want("retried", m.Sum("kanat_retries_total") >= 6, true) })
	s.send(other, 10)
	s.awaitCommitted("other", other)
	registry.ClearInterceptors()
	s.expectExact(feed)
	s.check(want("dead letters", s.stored("KANAT_DEAD"), 0))
	k.awaitMetric(100, "kanat_messages_received_total", `route="main"`)
}

// Converted, one fetch takes far more memory than the route allows a batch.
func TestBatchThatGrowsIsCarriedInParts(t *testing.T) {
	s := newSite(t)
	schema := `{"type":"record","name":"Wide","fields":[{"name":"` + strings.Repeat("n", 50_000) + `","type":"int"}]}`
	s.registry().SeedSchema("wide", 1, 1, sr.Schema{Schema: schema})
	s.source(func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy })
	out := s.topic("out", 1, 0).Topic
	const count = 600
	for i := range count {
		s.publishMsg(&nats.Msg{Subject: "in.a", Data: binary.AppendVarint([]byte{0, 0, 0, 0, 1}, int64(i))})
	}
	s.start(backRoute + "\n    decode: avro\n    encode: json")
	s.awaitAcked("IN", "main")
	for i, record := range s.records(out, count) {
		s.check(want("the record's end", string(record.Value[50_003:]), fmt.Sprintf(":%d}", i)))
	}
}
