package codec_test

import (
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/codec"
	"kanat/routes"
)

// seeded holds schemas 1 to 6: two of each format, the second referring to the first.
func seeded(t testing.TB, options ...srfake.Option) *srfake.Registry {
	fake := srfake.New(options...)
	t.Cleanup(fake.Close)
	refer := func(name, subject string) []sr.SchemaReference {
		return []sr.SchemaReference{{Name: name, Subject: subject, Version: 1}}
	}
	for i, s := range []sr.SubjectSchema{
		{Subject: "kind", Schema: sr.Schema{Schema: `{"type":"enum","name":"p.Kind","symbols":["A","B"]}`}},
		{Subject: "avro-value", Schema: sr.Schema{Schema: `{"type":"record","name":"p.R","fields":[{"name":"k","type":"Kind"}]}`, References: refer("p.Kind", "kind")}},
		{Subject: "box", Schema: sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Box { int32 x = 1; }`}},
		{Subject: "protobuf-value", Schema: sr.Schema{Type: sr.TypeProtobuf, References: refer("a/box.proto", "box"),
			Schema: `syntax = "proto3"; import "a/box.proto"; message First { Box box = 1; } message Second { message Inner { string s = 1; } }`}},
		{Subject: "size", Schema: sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"integer","maximum":9}`}},
		{Subject: "json-value", Schema: sr.Schema{Type: sr.TypeJSON, References: refer("size.json", "size"),
			Schema: `{"$id":"https://plant.example/j","title":"J","required":["n"],"properties":{"n":{"$ref":"size.json"}}}`}},
	} {
		fake.SeedSchema(s.Subject, 1, i+1, s.Schema)
	}
	return fake
}

func connect(t testing.TB, config routes.Registry) *codec.Registry {
	t.Helper()
	registry, err := codec.NewRegistry("main", &config, func(string, time.Time) {})
	if err != nil {
		t.Fatal(err)
	}
	return registry
}

// decode returns the JSON, or else the error and whether it is an outage. The record is an old one.
func decode(t testing.TB, registry *codec.Registry, config routes.Schema, payload []byte) string {
	decoder, _ := codec.NewDecoder(&config)
	json, err := decoder.Decode(t.Context(), &codec.Payload{Bytes: payload, Topic: "avro", Registry: registry})
	if _, down := errors.AsType[*codec.OutageError](err); down {
		return "outage: " + err.Error()
	} else if err != nil {
		return "bad: " + err.Error()
	}
	return string(json)
}

func TestFramedPayloads(t *testing.T) {
	fake := seeded(t)
	fake.SeedSchema("far", 1, 7, sr.Schema{Type: sr.TypeJSON, Schema: `{"$ref":"file:///no/such/file.json"}`})
	registry := connect(t, routes.Registry{URL: []string{fake.URL()}})
	avro, protobuf, json := routes.Schema{Format: routes.Avro}, routes.Schema{Format: routes.Protobuf}, routes.Schema{Format: routes.JSON}
	for _, c := range []struct {
		config        routes.Schema
		payload, want string
	}{
		{avro, "\x00\x00\x00\x00\x02\x02", `{"k":"B"}`},
		{avro, "\x00\x00\x00\x00\x02\x08", "bad: not a valid p.R (schema 2): field k: enum p.Kind has no symbol number 4"},
		{avro, "\x00\x00\x00\x00\x63", "bad: the registry of kafka cluster main has no schema 99"},
		{avro, "\x00\x00\x00\x00\x04\x00", "bad: schema 4 is protobuf, not avro"},
		{avro, `{"k":"B"}`, "bad: not avro: it does not name its schema"},
		{routes.Schema{Format: routes.Avro, Subject: "{topic}-value"}, "\x00\x00\x00\x00\x02\x00", `{"k":"A"}`},
		{routes.Schema{Format: routes.Avro, Subject: "{topic}-{record}"}, "\x00\x00\x00\x00\x02\x00", "bad: schema 2 does not belong to subject avro-p.R"},
		{protobuf, "\x00\x00\x00\x00\x04\x00\x0a\x02\x08\x07", `{"box":{"x":7}}`},
		{protobuf, "\x00\x00\x00\x00\x04\x04\x02\x00", `{"s":""}`},
		{protobuf, "\x00\x00\x00\x00\x04\x02\x0a", "bad: schema 4: it has no message at the indexes [5]"},
		{json, "\x00\x00\x00\x00\x06{\"n\": 3}", `{"n": 3}`},
		{json, "\x00\x00\x00\x00\x06{\"n\": 31}", `bad: not a valid J (schema 6): field n: it breaks the rule "maximum"`},
		{json, "\x00\x00\x00\x00\x06{\"n\": 1e999999999}", "bad: not a valid J (schema 6): a number has over 1000 digits"},
		{json, "\x00\x00\x00\x00\x07{}", "bad: schema 7 cannot be used"},
		{routes.Schema{Format: routes.JSON, Subject: "json-value"}, `{}`, "bad: not a valid J (schema 6, version 1 of subject json-value): field n: it is missing"},
		{routes.Schema{Format: routes.JSON, Subject: "absent"}, `{}`, "outage: ask the registry of kafka cluster main for subject absent: it has no such subject"},
	} {
		if got := decode(t, registry, c.config, []byte(c.payload)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q:\n got %s\nwant %s", c.payload, got, c.want)
		}
	}
}

func TestEncodeFollowsTheLatestVersionUnlessPinned(t *testing.T) {
	fake := seeded(t)
	registry := connect(t, routes.Registry{URL: []string{fake.URL()}})
	encode := func(config routes.Schema, json string) string {
		encoder, _ := codec.NewEncoder(&config, "", registry)
		payload, _, err := encoder.Encode(t.Context(), []byte(json), "avro", time.Now())
		if err != nil {
			return err.Error()
		}
		return string(payload)
	}
	latest := routes.Schema{Format: routes.Avro, Subject: "{topic}-value"}
	inner := routes.Schema{Format: routes.Protobuf, Subject: "protobuf-value", Message: "Second.Inner"}
	if avro, protobuf := encode(latest, `{"k":"B"}`), encode(inner, `{"s":"a"}`); avro != "\x00\x00\x00\x00\x02\x02" || protobuf != "\x00\x00\x00\x00\x04\x04\x02\x00\x0a\x01a" {
		t.Errorf("got %q and %q", avro, protobuf)
	}
	fake.SeedSchema("avro-value", 2, 8, sr.Schema{Schema: `{"type":"record","name":"p.R","fields":[{"name":"n","type":"int"}]}`})
	pinned := latest
	pinned.Version.Number = 1
	// The very first message of the new kind must find the new version.
	if now, then := encode(latest, `{"n":1}`), encode(pinned, `{"n":1}`); now != "\x00\x00\x00\x00\x08\x02" || !strings.Contains(then, "version 1 of subject avro-value): field n") {
		t.Errorf("got %q and %q", now, then)
	}
}

func TestHeaderFramingThereAndBack(t *testing.T) {
	registry := connect(t, routes.Registry{URL: []string{seeded(t).URL()}})
	config := &routes.Schema{Format: routes.Protobuf, Subject: "protobuf-value", Message: "Second.Inner"}
	encoder, _ := codec.NewEncoder(config, routes.HeaderFraming, registry)
	payload, frame, err := encoder.Encode(t.Context(), []byte(`{"s":"a"}`), "", time.Now())
	if err != nil || string(payload) != "\x0a\x01a" || len(frame) != 20 || frame[0] != 1 {
		t.Fatalf("got % x with the header % x, %v", payload, frame, err)
	}
	decoder, _ := codec.NewDecoder(config)
	if json, err := decoder.Decode(t.Context(), &codec.Payload{Bytes: payload, Frame: frame, Registry: registry}); err != nil || string(json) != `{"s":"a"}` {
		t.Errorf("got %s, %v", json, err)
	}
}

func TestOnlyTheRegistrysOwnNotFoundMakesARecordBad(t *testing.T) {
	var strayed atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	defer elsewhere.Close()
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, handler := range map[string]http.Handler{
		"404 Not Found":            answer(404, "<html>"),
		"401 Unauthorized":         answer(401, `{"error_code":40403}`),
		"429 Too Many":             answer(429, ""),
		"503 Service Unavailable":  answer(503, `{"error_code":50302,"message":"later"}`),
		"invalid character":        answer(200, "<html>"),
		"holds no schema":          answer(200, "{}"),
		"over the limit of 16 MiB": answer(200, strings.Repeat(" ", 17<<20)),
		"Kanat does not follow":    http.RedirectHandler(elsewhere.URL, http.StatusFound),
	} {
		server := httptest.NewServer(handler)
		registry := connect(t, routes.Registry{URL: []string{strings.Replace(server.URL, "//", "//user:hunter2@", 1)}})
		got := decode(t, registry, routes.Schema{Format: routes.Avro}, unhex("00 00000002 00"))
		if server.Close(); !strings.HasPrefix(got, "outage") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strayed.Load() > 0 {
			t.Errorf("got %s; want an outage with %s", got, want)
		}
	}
}

func TestNewSchemaGetsAGrace(t *testing.T) {
	fake := seeded(t)
	var asked atomic.Int64
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if asked.Add(1) > 1 {
			return false
		}
		http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		return true
	})
	decoder, _ := codec.NewDecoder(&routes.Schema{Format: routes.Avro})
	payload := codec.Payload{Bytes: unhex("00 00000001 00"), Time: time.Now().Add(time.Minute), Registry: connect(t, routes.Registry{URL: []string{fake.URL()}})}
	if json, err := decoder.Decode(t.Context(), &payload); err != nil || string(json) != `"A"` {
		t.Errorf("got %s, %v", json, err)
	}
}

func TestRegistryAuthTLSAndContext(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for authorization, config := range map[string]routes.Registry{
		"Basic a2FuYXQ6aHVudGVyMg==": {Login: routes.Login{User: "kanat", PasswordFile: write("password", "\ufeffhunter2\r\n")}},
		"Bearer abc":                 {Token: "abc"},
	} {
		fake := seeded(t, srfake.WithAuth(authorization))
		fake.SeedSchema(":.lab:t-value", 1, 50, sr.Schema{Schema: `"string"`})
		var path atomic.Value
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			path.Store(r.URL.Path)
			fake.Handler().ServeHTTP(w, r)
		}))
		defer server.Close()
		config.URL, config.Context = []string{server.URL}, ".lab"
		try := func() string {
			return decode(t, connect(t, config), routes.Schema{Format: routes.Avro}, unhex("00 00000032 02 61"))
		}
		if got := try(); !strings.Contains(got, "outage") || !strings.Contains(got, "certificate") {
			t.Errorf("an unknown authority gave %s", got)
		}
		config.TLS.CAFile = write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		if got := try(); got != `"a"` || path.Load() != "/contexts/.lab/schemas/ids/50" {
			t.Errorf("got %s from %s", got, path.Load())
		}
	}
}

// A decoder remembers the last frame, so it must judge a payload as a fresh one does.
func FuzzFraming(f *testing.F) {
	registry := connect(f, routes.Registry{URL: []string{seeded(f).URL()}})
	config := routes.Schema{Format: routes.Protobuf}
	f.Add(unhex("00 00000004 00 0a020807"), unhex("00 00000004 04 02 00"))
	f.Add(unhex("00 00000004 02 02"), unhex("01 00"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		used, _ := codec.NewDecoder(&config)
		_, _ = used.Decode(t.Context(), &codec.Payload{Bytes: first, Registry: registry})
		json, err := used.Decode(t.Context(), &codec.Payload{Bytes: second, Registry: registry})
		if fresh := decode(t, registry, config, second); err == nil && fresh != string(json) || err != nil && fresh != "bad: "+err.Error() {
			t.Errorf("after % x, % x gave %s, %v; alone it gives %s", first, second, json, err, fresh)
		}
	})
}
