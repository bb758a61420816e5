package codec_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	oracle "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"kanat/codec"
	"kanat/routes"
)

// One reading of a camera in each format. The large one has 200 boxes.
const (
	readingAvro = `{"type":"record","name":"Reading","fields":[{"name":"uuid","type":"string"},{"name":"count","type":"long"},
		{"name":"score","type":["null","double"]},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"boxes","type":{"type":"array","items":{"type":"record","name":"Box","fields":[{"name":"x","type":"int"},{"name":"label","type":"string"}]}}}]}`
	readingProto = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message Reading { string uuid = 1; int64 count = 2; optional double score = 3; google.protobuf.Timestamp at = 4; repeated Box boxes = 5; }
		message Box { int32 x = 1; string label = 2; }`
	readingSchema = `{"type":"object","required":["uuid"],"properties":{"uuid":{"type":"string"},"count":{"type":"integer"},"score":{"type":["null","number"]},
		"at":{"type":"string"},"boxes":{"type":"array","items":{"type":"object","properties":{"x":{"type":"integer"},"label":{"type":"string"}}}}}}`
)

func reading(boxes int) []byte {
	return []byte(`{"uuid":"0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10","count":1234567,"score":0.875,"at":"2026-12-31T08:00:00.123Z","boxes":[` +
		strings.TrimSuffix(strings.Repeat(`{"x":640,"label":"person"},`, boxes), ",") + `]}`)
}

func TestAvroToJSONAllocatesNothing(t *testing.T) {
	schema := parseAvro(t, readingAvro)
	payload, err := schema.AppendEncoded(nil, reading(200))
	json := make([]byte, 0, 1<<16)
	if allocations := testing.AllocsPerRun(10, func() { json, err = schema.AppendJSON(json[:0], payload) }); allocations > 0 || err != nil || string(json) != string(reading(200)) {
		t.Errorf("%v allocations, %v: %s", allocations, err, json)
	}
}

func BenchmarkFormats(b *testing.B) {
	fake := seeded(b)
	fake.SeedSchema("avro", 1, 11, sr.Schema{Schema: readingAvro})
	fake.SeedSchema("protobuf", 1, 12, sr.Schema{Schema: readingProto, Type: sr.TypeProtobuf})
	fake.SeedSchema("json-schema", 1, 13, sr.Schema{Schema: readingSchema, Type: sr.TypeJSON})
	registry := connect(b, routes.Registry{URL: []string{fake.URL()}})
	run := func(name string, work func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := work(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	for i, plain := range [][]byte{reading(1), reading(200)} {
		size := []string{"small/", "large/"}[i]
		run(size+"json/read", func() error { return codec.CheckJSON(plain) })
		for _, subject := range []string{"avro", "protobuf", "json-schema"} {
			format := routes.Format(strings.TrimSuffix(subject, "-schema"))
			encoder, _ := codec.NewEncoder(&routes.Schema{Format: format, Subject: subject}, "", registry)
			decoder, _ := codec.NewDecoder(&routes.Schema{Format: format})
			framed, _, _ := encoder.Encode(b.Context(), plain, "", time.Time{})
			payload := &codec.Payload{Bytes: framed, Registry: registry}
			run(size+subject+"/read", func() error { _, err := decoder.Decode(b.Context(), payload); return err })
			run(size+subject+"/write", func() error { _, _, err := encoder.Encode(b.Context(), plain, "", time.Time{}); return err })
		}
		theirs := oracle.MustParse(readingAvro)
		payload, _ := parseAvro(b, readingAvro).AppendEncoded(nil, plain)
		var out []byte
		run(size+"twmb-avro/read", func() (err error) {
			var value any
			if _, err = theirs.Decode(payload, &value); err == nil {
				out, err = theirs.AppendEncodeJSON(out[:0], value)
			}
			return err
		})
		run(size+"twmb-avro/write", func() (err error) {
			var value any
			if err = json.Unmarshal(plain, &value); err == nil {
				out, err = theirs.AppendEncode(out[:0], value)
			}
			return err
		})
	}
}
