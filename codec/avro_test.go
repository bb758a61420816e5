package codec_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	oracle "github.com/twmb/avro"

	"kanat/codec"
)

func parseAvro(t testing.TB, texts ...string) codec.Type {
	t.Helper()
	parsed, err := codec.ParseAvro(texts...)
	if err != nil {
		t.Fatalf("%s: %v", texts, err)
	}
	return parsed
}

func unhex(text string) []byte {
	stored, _ := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	return stored
}

func logical(stored, name, more string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q%s}`, stored, name, more)
}

func TestAvroFormsInJSON(t *testing.T) {
	decimal := logical("bytes", "decimal", `,"precision":30,"scale":2`)
	for _, c := range []struct{ schema, payload, json string }{
		{`"long"`, "fe ff ff ff ff ff ff ff ff 01", "9223372036854775807"},
		{`"float"`, "cd cc cc 3d", "0.1"},
		{`"double"`, "00 00 00 00 00 00 f0 ff", `"-Infinity"`},
		{`"double"`, "00 00 00 00 00 00 00 80", "-0"},
		{`"bytes"`, "01 02", `"AQI="`}, // at the top, bytes have no length
		{`["null",` + decimal + `]`, "02 02 fb", "-0.05"},
		{`["null",` + decimal + `]`, "02 1a 01 8e e9 0f f6 c3 73 e0 ee 4e 3f 0a d2", "1234567890123456789012345678.90"},
		{logical("fixed", "decimal", `,"name":"d","size":3,"precision":5`), "ff ff 80", "-128"},
		{`["null",` + logical("long", "timestamp-millis", "") + `]`, "02 f6 a1 ab fe f9 62", `"2023-11-14T22:13:20.123Z"`},
		{logical("long", "timestamp-micros", ""), "01", `"1969-12-31T23:59:59.999999Z"`},
		{logical("long", "timestamp-nanos", ""), "02", `"1970-01-01T00:00:00.000000001Z"`},
		{logical("long", "timestamp-millis", ""), "fe ff ff ff ff ff ff ff ff 01", "9223372036854775807"},
		{logical("long", "local-timestamp-millis", ""), "d0 0f", `"1970-01-01T00:00:01"`},
		{logical("int", "date", ""), "01", `"1969-12-31"`},
		{logical("int", "time-millis", ""), "b8 17", `"00:00:01.5"`},
		{logical("long", "date", ""), "02", "1"},
		{logical("fixed", "uuid", `,"name":"u","size":16`), "0b0f6c1e6f0a4c539d0e3f1f6f1f2a10", `"0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10"`},
		{logical("fixed", "duration", `,"name":"d","size":12`), "01000000 02000000 03000000", `{"months":1,"days":2,"millis":3}`},
		{`["null","long","double","string"]`, "04 00 00 00 00 00 00 14 40", "5.0"},
		{`["string","bytes"]`, "02 04 01 02", `{"$bytes":"AQI="}`},
		{`["string","double"]`, "02 00 00 00 00 00 00 f0 7f", `{"$double":"Infinity"}`},
		{`["string",{"type":"enum","name":"e","symbols":["A"]}]`, "00 02 41", `{"$string":"A"}`},
		{`["string",{"type":"enum","name":"e","symbols":["A"]}]`, "00 02 42", `"B"`},
	} {
		schema := parseAvro(t, c.schema)
		if json, err := schema.AppendJSON(nil, unhex(c.payload)); err != nil || string(json) != c.json {
			t.Errorf("%s: %s gave %s, %v; want %s", c.schema, c.payload, json, err, c.json)
		}
		if payload, err := schema.AppendEncoded(nil, []byte(c.json)); err != nil || !bytes.Equal(payload, unhex(c.payload)) {
			t.Errorf("%s: %s gave % x, %v; want %s", c.schema, c.json, payload, err, c.payload)
		}
	}
}

// hamba's parser refuses or misreads each of these, and registries hold them all.
func TestSchemasThatRegistriesAccept(t *testing.T) {
	schema := parseAvro(t, `{"type":"enum","name":"my-site.Kind","symbols":["горячий"]}`, `{"type":"record","name":"R","namespace":"my-site","fields":[
		{"name":"late_null","type":["string","null"],"default":null},
		{"name":"wrong-default","type":"int","default":"x"},
		{"name":"big","type":"long","default":9007199254740993},
		{"name":"raw","type":"bytes","default":"\u00ff"},
		{"name":"optional","type":["null","int"]},
		{"name":"a","type":{"type":"fixed","name":"F","namespace":"","size":1}},
		{"name":"b","type":{"type":"fixed","name":"F","size":2}},
		{"name":"kind","type":"Kind"}]}`)
	payload, err := schema.AppendEncoded(nil, []byte(`{"kind":"горячий","wrong-default":1e2,"a":"AQ==","b":"AQI="}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"late_null":null,"wrong-default":100,"big":9007199254740993,"raw":"/w==","optional":null,"a":"AQ==","b":"AQI=","kind":"горячий"}`
	if json, err := schema.AppendJSON(nil, payload); err != nil || string(json) != want || schema.Name() != "my-site.R" {
		t.Errorf("%s gave %s, %v", schema.Name(), json, err)
	}
}

const nested = `{"type":"record","name":"R","fields":[{"name":"id","type":"int"},{"name":"tags","type":{"type":"array","items":"string"}},
	{"name":"next","type":["null","R"]},{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}]}]}`

func TestBadAvroIsNamedAndRefusedEarly(t *testing.T) {
	doubling := `{"type":"record","name":"r0","fields":[]}`
	for i := 1; i < 50; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"r%d","fields":[{"name":"a","type":%s},{"name":"b","type":"r%d"}]}`, i, doubling, i-1)
	}
	for _, c := range []struct{ schema, payload, want string }{
		{nested, "02 04 02 61 02 ff 00 00 00", "field tags.1: a string is not UTF-8"},
		{nested, "02 00 02 02", "field next.tags: the payload ends too soon"},
		{nested, "02 00 00 00 00", "1 bytes are left over"},
		{nested, "80 80 80 80 10 00 00 00", "field id: a number overflows an int"},
		{nested, "02 00 04", "field next: the union has no branch number 2"},
		{nested, "02 01 06 02 61 00 00 00", "not of the size that it states"},
		{nested, strings.Repeat("02 00 02", 300), "nested more than 200 deep"},
		{`"boolean"`, "02", "neither 0 nor 1"},
		{`{"type":"array","items":"null"}`, "fe ff ff ff 0f 00", "200 times its size"},
		{doubling, "", "200 times its size"},
	} {
		if json, err := parseAvro(t, c.schema).AppendJSON(nil, unhex(c.payload)); err == nil || !strings.Contains(err.Error(), c.want) || len(json) > 2<<20 {
			t.Errorf("%.40s: got %d bytes and %v; want %s", c.payload, len(json), err, c.want)
		}
	}
	for json, want := range map[string]string{
		`{"id":1,"tags":["a",7]}`:                   "field tags.1: expected string, not a number",
		`{"id":2147483648,"tags":[]}`:               "field id: expected a whole number that fits type int",
		`{"id":1.5,"tags":[]}`:                      "field id: expected a whole number",
		`{"id":1e999999999,"tags":[]}`:              "field id: expected a whole number",
		`{"id":1}`:                                  "field tags: it is missing",
		`{"id":1,"id":2,"tags":[]}`:                 "field id: it is given twice",
		`{"id":1,"tags":[],"extra":"secret"}`:       "field extra: the schema does not have it",
		`{"id":1,"tags":[],"price":1.005}`:          "field price: the number does not fit a decimal of 4 digits with 2",
		`{"id":1,"tags":[],"price":100}`:            "field price: the number does not fit",
		`{"id":1,"tags":[],"next":{"id":"secret"}}`: "field next.id: expected a whole number",
		`{"id":1,"tags":[],"next":true}`:            "field next: no branch of the union takes a boolean",
	} {
		if _, err := parseAvro(t, nested).AppendEncoded(nil, []byte(json)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v; want %s", json, err, want)
		}
	}
}

// Each level can be either record, and only the deepest value shows that it is neither.
func TestAmbiguousUnionsCannotTakeEndlessWork(t *testing.T) {
	schema := parseAvro(t, `{"type":"record","name":"A","fields":[{"name":"n","type":["A",
		{"type":"record","name":"B","fields":[{"name":"n","type":["A","B"]}]}]}]}`)
	json := strings.Repeat(`{"n":`, 60) + "1" + strings.Repeat("}", 60)
	if _, err := schema.AppendEncoded(nil, []byte(json)); err == nil || !strings.Contains(err.Error(), "too much work") {
		t.Errorf("got %v", err)
	}
}

// apacheFile reads Apache Avro's public test data, which is kept beside the project.
func apacheFile(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../shared/avro", name))
	if os.IsNotExist(err) {
		t.Skip("Apache's test data is absent")
	} else if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestApachesSchemasParse(t *testing.T) {
	inputs := regexp.MustCompile(`(?ms)^<<INPUT( [^\n]+$|\n.*?\nINPUT$)`).FindAllSubmatch(apacheFile(t, "schema-tests.txt"), -1)
	for _, input := range inputs {
		parseAvro(t, strings.TrimSuffix(string(input[1]), "INPUT"))
	}
	if len(inputs) != 34 {
		t.Errorf("found %d schemas", len(inputs))
	}
	const interop = `{"intField":12,"longField":15234324,"stringField":"hey","boolField":true,"floatField":1234,"doubleField":-1234,"bytesField":"MTIz",` +
		`"nullField":null,"arrayField":[5,0.5],"mapField":{"a":{"label":"a"}},"unionField":["AQ=="],"enumField":"C",` +
		`"fixedField":"MTAxOTE4MTcxNjE1MTQxMw==","recordField":{"label":"x","children":[{"label":"y","children":[]}]}}`
	text := string(apacheFile(t, "interop.avsc"))
	payload, err := parseAvro(t, text).AppendEncoded(nil, []byte(interop))
	if json := agree(t, text, payload); err != nil || json != interop {
		t.Errorf("got %s, %v", json, err)
	}
}

func TestApachesDataFiles(t *testing.T) {
	const singleObjectHeader = 10
	message := agree(t, string(apacheFile(t, "messageV1/test_schema.avsc")), apacheFile(t, "messageV1/test_message.bin")[singleObjectHeader:])
	if !strings.HasPrefix(message, `{"id":42,"name":"Bill","tags":["dog_lover","cat_hater"]`) {
		t.Errorf("got %s", message)
	}
	read := map[string]string{}
	for _, name := range []string{"weather.avro", "schemas/simple/data.avro", "schemas/withUnion/data.avro"} {
		var meta map[string][]byte
		rest, err := oracle.MustParse(`{"type":"map","values":"bytes"}`).Decode(apacheFile(t, name)[len("Obj\x01"):], &meta)
		if err != nil {
			t.Fatal(err)
		}
		const syncMarker = 16
		text := string(meta["avro.schema"])
		for rest = rest[syncMarker:]; len(rest) > 0; rest = rest[syncMarker:] {
			count, used := binary.Varint(rest)
			_, more := binary.Varint(rest[used:])
			for rest = rest[used+more:]; count > 0; count-- {
				after, _ := oracle.MustParse(text).Decode(rest, new(any))
				read[name], rest = read[name]+agree(t, text, rest[:len(rest)-len(after)])+"\n", after
			}
		}
	}
	if len(read) != 3 || read["weather.avro"] != string(apacheFile(t, "weather.json")) {
		t.Errorf("got %v", read)
	}
}
