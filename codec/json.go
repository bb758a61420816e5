// Package codec validates payloads and converts them. Every format is read by way of plain JSON,
// and written from it.
package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// CheckJSON returns why a payload is not one well-formed JSON value. The error quotes no more of
// the payload than one character.
func CheckJSON(payload []byte) error {
	repeats := jsontext.AllowDuplicateNames(true)
	if jsontext.Value(payload).IsValid(repeats) {
		return nil
	}
	_, err := jsontext.AppendFormat(nil, payload, repeats)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return fmt.Errorf("not JSON: %w", err)
}

// JSONPath leads to a field: names of object members and indexes of array items. The empty path
// leads to the whole value.
type JSONPath string

// NewJSONPath compiles a dotted path, in which no character but the dot is special.
func NewJSONPath(dotted string) JSONPath {
	steps := strings.Split(dotted, ".")
	for i, step := range steps {
		steps[i] = gjson.Escape(step)
	}
	return JSONPath(strings.Join(steps, "."))
}

// Find returns a field of valid JSON. The result shares the JSON's memory.
func (p JSONPath) Find(json []byte) gjson.Result {
	if p == "" {
		return gjson.Parse(view(json))
	}
	return gjson.Get(view(json), string(p))
}

// view spares a copy of the payload for each field that is read.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// Text returns a field if it is a string, a number or a boolean. Numbers keep their digits.
func Text(field gjson.Result) (string, bool) {
	switch field.Type {
	case gjson.String:
		return field.Str, true
	case gjson.Number, gjson.True, gjson.False:
		return strings.TrimSpace(field.Raw), true
	default:
		return "", false
	}
}

// Native returns a field as expressions see it, with whole numbers exact.
func Native(field gjson.Result) (any, error) { return native(field, 0, nativeNumber) }

func nativeNumber(field gjson.Result) (any, error) {
	digits := strings.TrimSpace(field.Raw)
	if whole, err := strconv.Atoi(digits); err == nil {
		return whole, nil
	}
	return field.Num, nil
}

func native(field gjson.Result, depth int, number func(gjson.Result) (any, error)) (_ any, err error) {
	switch {
	case field.Type == gjson.Number:
		return number(field)
	case field.Type != gjson.JSON:
		return field.Value(), nil
	case depth == maxDepth:
		return nil, errTooDeep
	}
	isArray, items := field.IsArray(), []any{}
	var members map[string]any
	if !isArray {
		members = map[string]any{}
	}
	for name, member := range field.ForEach {
		var value any
		if value, err = native(member, depth+1, number); err != nil {
			return nil, err
		} else if isArray {
			items = append(items, value)
		} else {
			members[name.Str] = value
		}
	}
	if isArray {
		return items, nil
	}
	return members, nil
}

// AppendString appends UTF-8 text as a JSON string, and fails for other bytes.
func AppendString[Text []byte | string](json []byte, text Text) ([]byte, error) {
	plain := 0
	for plain < len(text) && needsNoEscape[text[plain]] {
		plain++
	}
	if plain == len(text) { // as most are
		return append(append(append(json, '"'), text...), '"'), nil
	}
	json, err := jsontext.AppendQuote(json, text)
	if err != nil {
		return json, errNotUTF8
	}
	return json, nil
}

var needsNoEscape = func() (plain [256]bool) {
	for b := ' '; b < utf8.RuneSelf; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

var errNotUTF8 = errors.New("a string is not UTF-8")

// appendFloat writes the three values that JSON lacks as the strings that Protobuf's JSON has for them.
func appendFloat(json []byte, value float64, bits int) []byte {
	switch {
	case math.IsNaN(value):
		return append(json, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(json, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(json, `"-Infinity"`...)
	}
	return jsontext.AppendFloat(json, value, bits)
}

// The years 1 to 9999, which RFC 3339 can write.
const firstSecond, lastSecond = -62135596800, 253402300799

// AppendTime appends a time as RFC 3339 text in UTC.
func AppendTime(json []byte, t time.Time) []byte {
	return appendTime(json, t.Unix(), int64(t.Nanosecond()), time.RFC3339Nano)
}

func appendTime(json []byte, seconds, nanos int64, layout string) []byte {
	return append(time.Unix(seconds, nanos).UTC().AppendFormat(append(json, '"'), layout), '"')
}

func appendBase64(json, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(json, '"'), value), '"')
}

// separate puts a comma before every member or item but the first.
func separate(json []byte) []byte {
	if last := json[len(json)-1]; last == '{' || last == '[' {
		return json
	}
	return append(json, ',')
}
