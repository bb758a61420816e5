// Package codec validates payloads and reads their fields.
package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// CheckJSON returns why a payload is not one well-formed JSON value. The error quotes no more of
// the payload than one character.
func CheckJSON(payload []byte) error {
	if !utf8.Valid(payload) {
		return errors.New("not JSON: it is not UTF-8 text")
	}
	if json.Valid(payload) {
		return nil
	}
	err := json.Unmarshal(payload, &struct{}{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not JSON at byte %d: %w", syntax.Offset, syntax)
	}
	return fmt.Errorf("not JSON: %w", err)
}

// JSONPath leads to a field: names of object members and indexes of array items.
type JSONPath string

// NewJSONPath compiles a dotted path, in which no character but the dot is special.
func NewJSONPath(dotted string) JSONPath {
	steps := strings.Split(dotted, ".")
	for i, step := range steps {
		steps[i] = gjson.Escape(step)
	}
	return JSONPath(strings.Join(steps, "."))
}

// Text returns the field of a valid payload if it is a string, a number or a boolean. Numbers keep
// the digits they were written with.
func (p JSONPath) Text(payload []byte) (string, bool) {
	switch field := gjson.GetBytes(payload, string(p)); field.Type {
	case gjson.String:
		return field.Str, true
	case gjson.Number, gjson.True, gjson.False:
		return field.Raw, true
	default:
		return "", false
	}
}
