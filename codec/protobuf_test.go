package codec_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"kanat/codec"
	"kanat/routes"
)

const eventProto = "\ufeff" + `syntax = "proto3"; package plant;
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/any.proto";
import "google/type/date.proto"; import "confluent/meta.proto"; import "common/box.proto";
message Event {
  enum Kind { NONE = 0; SMOKE = 1; }
  string event_uuid = 1 [(confluent.field_meta).doc = "Печь"];
  int64 count = 2; uint64 big = 3; float score = 4; bytes image = 5; Kind kind = 6;
  repeated Box boxes = 7; map<string, int32> totals = 8; optional int32 zone = 9;
  google.protobuf.Timestamp at = 10; google.protobuf.Int64Value wrapped = 11; google.type.Date day = 12;
  Event parent = 13; google.protobuf.Any extra = 14;
  oneof place { string hall = 15; Box spot = 100; } repeated sint64 steps = 16; map<int32, Box> byZone = 17;
  fixed32 a = 18; sfixed64 b = 19; bool c = 20; double d = 21; uint32 e = 22;
}`

func loadProto(t testing.TB, text, message string) (codec.Type, error) {
	t.Helper()
	dir := t.TempDir()
	err := errors.Join(os.Mkdir(filepath.Join(dir, "common"), 0o700), os.WriteFile(filepath.Join(dir, "event.proto"), []byte(text), 0o600),
		os.WriteFile(filepath.Join(dir, "common", "box.proto"), []byte("syntax = \"proto3\";\r\npackage plant;\r\nmessage Box { sint32 x = 1; string label = 2; }"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return codec.LoadProtobuf(&routes.Schema{ProtoFile: filepath.Join(dir, "event.proto"), Message: message})
}

func event(t testing.TB) codec.Type {
	t.Helper()
	loaded, err := loadProto(t, eventProto, "plant.Event")
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestProtobufFormsInJSON(t *testing.T) {
	message := event(t)
	for _, json := range []string{
		`{"event_uuid":"","count":0,"big":0,"score":0,"image":"","kind":"NONE","boxes":[],"totals":{},` +
			`"steps":[],"byZone":{},"a":0,"b":0,"c":false,"d":0,"e":0}`,
		`{"event_uuid":"Печь","count":-9007199254740993,"big":18446744073709551615,"score":"NaN","image":"AQI=","kind":7,` +
			`"boxes":[{"x":-1,"label":""}],"totals":{"a":1,"b":2},"zone":0,"at":"2026-12-31T08:00:00.5Z","wrapped":9007199254740993,` +
			`"day":{"year":2026,"month":12,"day":31},"extra":{"@type":"x/plant.Box","x":1},` +
			`"spot":{"x":0,"label":"a"},"steps":[-1,2],"byZone":{"-1":{"x":1,"label":""}},"a":1,"b":-2,"c":true,"d":0.1,"e":4294967295}`,
	} {
		payload, err := message.AppendEncoded(nil, []byte(json))
		if got, readErr := message.AppendJSON(nil, payload); errors.Join(err, readErr) != nil || string(got) != json {
			t.Errorf("got %s, %v, %v\nwant %s", got, err, readErr, json)
		}
	}
	if payload, err := message.AppendEncoded(nil, []byte(`{"eventUuid":"a","count":150}`)); err != nil || !bytes.Equal(payload, unhex("0a 01 61 10 96 01")) {
		t.Errorf("got % x, %v", payload, err)
	}
}

func TestBadProtobufIsNamed(t *testing.T) {
	message := event(t)
	for payload, want := range map[string]string{
		"0a 05 61":             "field event_uuid: the payload ends too soon",
		"3a 03 12 01 ff":       "field boxes.0.label: a string is not UTF-8",
		"12 01 61":             "field count: it is not of type int64",
		"07 22 61 22 3a 31 7d": "not Protobuf",
		"f8 01 01":             "field number 31 of plant.Event: the schema does not have it",
		"52 02 10 ff":          "field at.nanos: the payload ends too soon",
	} {
		if _, err := message.AppendJSON(nil, unhex(payload)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", payload, err, want)
		}
	}
	for json, want := range map[string]string{`{"count":"secret"}`: "count", `{"nope":"secret"}`: "field nope: the schema does not have it",
		`{"at":"secret"}`: "field at: expected a Timestamp", `{"boxes":"secret"}`: "field boxes: expected a list", `{"e":-1}`: "fits type uint32",
		`{"boxes":[{"x":2147483648}]}`: "field boxes.0.x", `{"hall":"a","spot":{}}`: "field spot: it, or another", `{"kind":"secret"}`: "not a symbol",
		`{"extra":{"@type":"secret"}}`: "not a valid Any"} {
		if _, err := message.AppendEncoded(nil, []byte(json)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v; want %s", json, err, want)
		}
	}
}

func TestProtobufFiles(t *testing.T) {
	if _, err := loadProto(t, eventProto, "Event"); err == nil || !strings.Contains(err.Error(), "choose from confluent.Meta, plant.Box, plant.Event") {
		t.Errorf("got %v", err)
	}
	if _, err := loadProto(t, "syntax = \"proto3\";\nmessage A { strin a = 1; }", "A"); err == nil || !strings.Contains(err.Error(), "event.proto:2:") {
		t.Errorf("got %v", err)
	}
	set, _ := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(durationpb.File_google_protobuf_duration_proto)}})
	path := filepath.Join(t.TempDir(), "set.pb")
	if err := os.WriteFile(path, set, 0o600); err != nil {
		t.Fatal(err)
	}
	message, err := codec.LoadProtobuf(&routes.Schema{DescriptorSet: path, Message: "google.protobuf.Duration"})
	if err != nil {
		t.Fatal(err)
	}
	if json, err := message.AppendJSON(nil, unhex("08 03")); err != nil || string(json) != `"3s"` {
		t.Errorf("got %s, %v", json, err)
	}
}

// checkAgainstLibrary holds the JSON of a payload against the library's own reading of it. Kanat does
// not look into values that later ones replace, so it may take more.
func checkAgainstLibrary(t *testing.T, message codec.Type, descriptor protoreflect.MessageDescriptor, payload []byte) (compared bool) {
	json, err := message.AppendJSON(nil, payload)
	theirs, ours := dynamicpb.NewMessage(descriptor), dynamicpb.NewMessage(descriptor)
	if err != nil || proto.Unmarshal(payload, theirs) != nil || theirs.Has(descriptor.Fields().ByName("extra")) || bytes.Contains(json, []byte(`"extra"`)) {
		if err == nil && codec.CheckJSON(json) != nil {
			t.Fatalf("% x gave %s", payload, json)
		}
		return false
	}
	if err := protojson.Unmarshal(json, ours); err != nil || !proto.Equal(ours, theirs) {
		t.Fatalf("% x gave %s, %v; the library reads %v", payload, json, err, theirs)
	}
	// And back, from Kanat's JSON and from the library's.
	standard, _ := protojson.Marshal(theirs)
	for _, json := range [][]byte{json, standard} {
		again, err := message.AppendEncoded(nil, json)
		if err = errors.Join(err, proto.Unmarshal(again, ours)); err != nil || !proto.Equal(ours, theirs) {
			t.Fatalf("%s gave % x, %v", json, again, err)
		}
	}
	return true
}

// pieces are fields of an Event, to be put together in any order and any number of times.
func pieces() []string {
	return strings.Split("0a0161,0a00,109601,10ffffffffffffffffff01,1801,250000c03f,2a02ff00,3001,3009,3a020801,3a00,42050a01611001,42050a01611002,42021005,"+
		"4800,52020801,52021005,5a020807,6203 08ea0f,6a024801,6a030a0162,7a0168,a206020803,a20603120178,800103,8201020104,8a0106080112020801,8a01020801,"+
		"950101000000,9901feffffffffffffff,a00102,a901000000000000f87f,b001ffffffff1f", ",")
}

func TestProtobufAgreesWithTheLibrary(t *testing.T) {
	message, all, random := event(t), pieces(), rand.New(rand.NewPCG(1, 4))
	for range 5000 {
		var payload []byte
		for range random.IntN(12) {
			payload = append(payload, unhex(all[random.IntN(len(all))])...)
		}
		if !checkAgainstLibrary(t, message, codec.Descriptor(message), payload) {
			t.Fatalf("% x was refused", payload)
		}
	}
}

func FuzzProtobuf(f *testing.F) {
	message := event(f)
	f.Add(unhex(strings.Join(pieces(), "")))
	f.Fuzz(func(t *testing.T, payload []byte) {
		checkAgainstLibrary(t, message, codec.Descriptor(message), payload)
	})
}
