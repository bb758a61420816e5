package codec_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	oracle "github.com/twmb/avro"

	"kanat/codec"
)

// agree holds Kanat's JSON against what twmb/avro reads, there and back again.
func agree(t *testing.T, schema string, payload []byte) string {
	t.Helper()
	ours, theirs := parseAvro(t, schema), oracle.MustParse(schema)
	json, err := ours.AppendJSON(nil, payload)
	if err != nil {
		t.Fatalf("%s\n% x: %v", schema, payload, err)
	}
	again, err := ours.AppendEncoded(nil, json)
	if err != nil {
		t.Fatalf("%s\n%s: %v", schema, json, err)
	}
	var before, after any
	_, beforeErr := theirs.Decode(payload, &before)
	rest, afterErr := theirs.Decode(again, &after)
	if beforeErr != nil || afterErr != nil || len(rest) > 0 || !same(before, gjson.ParseBytes(json)) || !same(after, gjson.ParseBytes(json)) || !sameTypes(before, after) {
		t.Fatalf("%s\n%s\nbefore %#v, %v\nafter  %#v, %v", schema, json, before, beforeErr, after, afterErr)
	}
	return string(json)
}

// sameTypes lets only plain numbers change their type.
func sameTypes(a, b any) bool {
	switch a := a.(type) {
	case int32, int64, float32, float64:
		return slices.Contains([]string{"int32", "int64", "float32", "float64"}, fmt.Sprintf("%T", b))
	case []any:
		other, _ := b.([]any)
		return slices.EqualFunc(a, other, sameTypes)
	case map[string]any:
		other, _ := b.(map[string]any)
		return maps.EqualFunc(a, other, sameTypes)
	}
	return fmt.Sprintf("%T", a) == fmt.Sprintf("%T", b)
}

func same(value any, json gjson.Result) bool {
	if members := json.Map(); json.IsObject() && len(members) == 1 && strings.HasPrefix(json.Raw, `{"$`) {
		for _, inner := range members {
			return same(value, inner)
		}
	}
	text, _ := codec.Text(json)
	switch v := value.(type) {
	case nil:
		return json.Raw == "null"
	case float32:
		parsed, err := strconv.ParseFloat(text, 32)
		return err == nil && (float32(parsed) == v || math.IsNaN(parsed) && v != v)
	case float64:
		parsed, err := strconv.ParseFloat(text, 64)
		return err == nil && (parsed == v || math.IsNaN(parsed) && v != v)
	case []byte:
		return text == base64.StdEncoding.EncodeToString(v)
	case *big.Rat:
		parsed, ok := new(big.Rat).SetString(json.Raw)
		return ok && parsed.Cmp(v) == 0
	case time.Time:
		return text == v.UTC().Format(time.RFC3339Nano) || text == v.UTC().Format(time.DateOnly)
	case []any:
		return json.IsArray() && slices.EqualFunc(v, json.Array(), same)
	case map[string]any:
		return json.IsObject() && maps.EqualFunc(v, json.Map(), same)
	}
	return text == fmt.Sprint(value)
}

// generator makes a schema, and a function that writes random payloads of it.
type generator struct {
	*rand.Rand
	names int
}

type writer func([]byte) []byte

func (g *generator) number(bits uint) writer {
	return func(out []byte) []byte { return binary.AppendVarint(out, int64(g.Uint64())>>(64-1-g.UintN(bits))) }
}

func (g *generator) text(out []byte) []byte {
	choices := []string{"", "A", "NaN", "AQI=", "12", "2020-01-01", "2020-01-01T00:00:00Z", "Печь \"1\"\n\x00", "😀"}
	text := choices[g.IntN(len(choices))]
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func (g *generator) octets(out []byte, size int) []byte {
	for range size {
		out = append(out, []byte{0, 0xff, 0x80, byte(g.Uint32())}[g.IntN(4)])
	}
	return out
}

// schema also returns what may appear only once in a union.
func (g *generator) schema(depth int, inUnion bool) (text, unique string, write writer) {
	g.names++
	name, kinds := "N"+strconv.Itoa(g.names), 17
	if depth == 0 {
		kinds = 13
	} else if inUnion {
		kinds = 16
	}
	switch kind := g.IntN(kinds); kind {
	case 0:
		return `"null"`, "null", func(out []byte) []byte { return out }
	case 1:
		return `"boolean"`, "boolean", func(out []byte) []byte { return append(out, byte(g.IntN(2))) }
	case 2:
		return `"int"`, "int", g.number(32)
	case 3:
		return `"long"`, "long", g.number(64)
	case 4:
		return `"float"`, "float", func(out []byte) []byte { return g.octets(out, 4) }
	case 5:
		return `"double"`, "double", func(out []byte) []byte { return g.octets(out, 8) }
	case 6:
		return `"string"`, "string", g.text
	case 7:
		return `"bytes"`, "bytes", g.text
	case 8:
		return `{"type":"fixed","name":"` + name + `","size":2}`, name, func(out []byte) []byte { return g.octets(out, 2) }
	case 9:
		return `{"type":"enum","name":"` + name + `","symbols":["A","NaN"]}`, name, func(out []byte) []byte { return append(out, byte(2*g.IntN(2))) }
	case 10:
		return logical("long", "timestamp-"+[]string{"millis", "micros", "nanos"}[g.IntN(3)], ""), "long", g.number(44)
	case 11:
		return logical("int", "date", ""), "int", g.number(18)
	case 12:
		return logical("bytes", "decimal", `,"precision":40,"scale":`+strconv.Itoa(g.IntN(25))), "bytes", func(out []byte) []byte {
			size := 1 + g.IntN(14)
			return g.octets(binary.AppendVarint(out, int64(size)), size)
		}
	case 13, 14:
		return g.collection(depth, kind == 14)
	default:
		return g.composite(depth, name, kind == 16)
	}
}

func (g *generator) collection(depth int, keyed bool) (text, unique string, write writer) {
	items, _, item := g.schema(depth-1, false)
	if text, unique = `{"type":"array","items":`+items+`}`, "array"; keyed {
		text, unique = `{"type":"map","values":`+items+`}`, "map"
	}
	return text, unique, func(out []byte) []byte {
		for block := range g.IntN(3) {
			var body []byte
			count := 1 + g.IntN(2)
			for i := range count {
				if keyed {
					body = append(body, 4, 'f', byte('0'+2*block+i))
				}
				body = item(body)
			}
			if g.IntN(2) == 0 {
				out = binary.AppendVarint(out, int64(-count))
				count = len(body)
			}
			out = append(binary.AppendVarint(out, int64(count)), body...)
		}
		return append(out, 0)
	}
}

func (g *generator) composite(depth int, name string, union bool) (text, unique string, write writer) {
	var parts, taken []string
	var writers []writer
	for range 1 + g.IntN(5) {
		part, once, write := g.schema(depth-1, union)
		if !union {
			part = fmt.Sprintf(`{"name":"f%d","type":%s}`, len(parts), part)
		} else if slices.Contains(taken, once) {
			continue
		}
		parts, taken, writers = append(parts, part), append(taken, once), append(writers, write)
	}
	if union {
		return "[" + strings.Join(parts, ",") + "]", "", func(out []byte) []byte {
			branch := g.IntN(len(writers))
			return writers[branch](binary.AppendVarint(out, int64(branch)))
		}
	}
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(parts, ",") + "]}", name, func(out []byte) []byte {
		for _, write := range writers {
			out = write(out)
		}
		return out
	}
}

func randomRecord(seed uint64) (*generator, string, writer) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 9))}
	schema, _, write := g.composite(4, "Root", false)
	return g, schema, write
}

func TestAvroAgreesWithTheOracleOnRandomSchemas(t *testing.T) {
	for seed := range uint64(1500) {
		g, schema, write := randomRecord(seed)
		for range 3 {
			agree(t, schema, write(nil))
		}
		ours, payload := parseAvro(t, schema), write(nil)
		for cut := range payload {
			if json, err := ours.AppendJSON(nil, payload[:cut]); err == nil {
				t.Fatalf("seed %d: a payload cut at %d of %d gave %s", seed, cut, len(payload), json)
			}
		}
		if len(payload) > 0 {
			payload[g.IntN(len(payload))] = byte(g.Uint32())
			checkWalker(t, schema, payload)
		}
	}
}

// checkWalker lets Kanat refuse more than the oracle does, but never take more.
func checkWalker(t *testing.T, schema string, payload []byte) {
	json, err := parseAvro(t, schema).AppendJSON(nil, payload)
	if err != nil {
		return
	}
	if err := codec.CheckJSON(json); err != nil {
		t.Fatalf("%s\n% x gave %s: %v", schema, payload, json, err)
	}
	// The oracle has narrower limits on items without bytes, and on numbers written with spare bytes.
	if rest, err := oracle.MustParse(schema).Decode(payload, new(any)); len(rest) > 0 && err == nil || errors.As(err, new(*oracle.ShortBufferError)) {
		t.Fatalf("%s\n% x gave %s; the oracle leaves % x, %v", schema, payload, json, rest, err)
	}
}

func FuzzAvroWalker(f *testing.F) {
	for seed := range uint64(20) {
		_, _, write := randomRecord(seed)
		f.Add(uint8(seed), write(nil))
	}
	f.Fuzz(func(t *testing.T, seed uint8, payload []byte) {
		_, schema, _ := randomRecord(uint64(seed))
		checkWalker(t, schema, payload)
	})
}

// Whatever schema and JSON are accepted give a payload that reads back.
func FuzzAvroWriter(f *testing.F) {
	f.Add(nested, `{"id":1,"tags":["a"],"next":{"id":2,"tags":[]},"price":"1.5"}`)
	f.Add(`["string","bytes",{"type":"map","values":{"type":"int","logicalType":"date"}}]`, `{"$bytes":"AQI="}`)
	f.Add(`{"type":"record","name":"a","fields":[{"name":"f","type":{"type":"fixed","name":"b","size":1,"logicalType":"decimal","precision":2},"default":"x"}]}`, `{}`)
	f.Fuzz(func(t *testing.T, text, json string) {
		schema, err := codec.ParseAvro(text)
		if err != nil || codec.CheckJSON([]byte(json)) != nil {
			return
		}
		if payload, err := schema.AppendEncoded(nil, []byte(json)); err == nil {
			if _, err := schema.AppendJSON(nil, payload); err != nil {
				t.Errorf("%s\n%s gave % x: %v", text, json, payload, err)
			}
		}
	})
}
