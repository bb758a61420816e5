package codec

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
)

// ParseAvro compiles an Avro schema, given last, after the schemas that it refers to.
func ParseAvro(texts ...string) (Type, error) {
	// The global cache would resolve a name to whichever version was parsed last.
	cache, cleaner := &avro.SchemaCache{}, avroCleaner{defined: map[string]bool{}}
	var schema avro.Schema
	for _, text := range texts {
		if err := CheckJSON([]byte(text)); err != nil {
			return nil, err
		}
		cleaned, err := cleaner.clean(gjson.Parse(text), "", 0)
		if err == nil {
			schema, err = avro.ParseWithCache(cleaned, "", cache)
		}
		if err != nil {
			return nil, errors.New(reveal(err.Error()))
		}
	}
	return avroType{avroCompiler{}.compile(schema)}, nil
}

// avroCleaner rewrites a schema so that hamba reads it as a registry does. hamba refuses names and
// defaults that registries hold, rounds large defaults, ignores an empty namespace and knows only
// some logical types. So names are resolved and disguised, and the rest goes into properties.
type avroCleaner struct{ defined map[string]bool }

const (
	logicalProperty = "kanatLogical"
	defaultProperty = "kanatDefault"
)

var disguised = regexp.MustCompile(`X[0-9a-f]*X`)

func disguise(name string) string { return `"X` + hex.EncodeToString([]byte(name)) + `X"` }

func reveal(text string) string {
	return disguised.ReplaceAllStringFunc(text, func(match string) string {
		name, _ := hex.DecodeString(strings.Trim(match, "X")) // only disguise writes these
		return string(name)
	})
}

func quote(text string) string {
	quoted, _ := AppendString(nil, text) // it comes from valid JSON
	return string(quoted)
}

func (c avroCleaner) clean(schema gjson.Result, namespace string, depth int) (string, error) {
	if depth > maxDepth {
		return "", errTooDeep
	}
	inner := func(schema gjson.Result) (string, error) { return c.clean(schema, namespace, depth+1) }
	switch {
	case schema.IsArray():
		return cleanEach(schema, inner)
	case schema.Type == gjson.String:
		return c.reference(schema.Str, namespace), nil
	case !schema.IsObject():
		return "", errors.New("a type is a name, a list or an object")
	}
	keys := schema.Map()
	kind, body, err := keys["type"].Str, "", error(nil)
	if kind == "record" || kind == "error" || kind == "enum" || kind == "fixed" {
		if keys["name"].Str == "" {
			return "", fmt.Errorf("a %s has no name", kind)
		}
		if keys["namespace"].Type == gjson.String {
			namespace = keys["namespace"].Str
		}
		name := fullName(keys["name"].Str, namespace)
		c.defined[name], namespace, body = true, name[:max(strings.LastIndexByte(name, '.'), 0)], `,"name":`+disguise(name)
	}
	var part, text string
	switch kind {
	case "record", "error":
		part = "fields"
		text, err = cleanEach(keys[part], func(field gjson.Result) (string, error) {
			fieldType, err := inner(field.Get("type"))
			return fmt.Sprintf(`{"name":%s,"type":%s,%q:%s}`,
				disguise(field.Get("name").Str), fieldType, defaultProperty, quote(field.Get("default").Raw)), err
		})
	case "enum":
		part = "symbols"
		text, err = cleanEach(keys[part], func(symbol gjson.Result) (string, error) { return disguise(symbol.Str), nil })
	case "array", "map":
		part = map[string]string{"array": "items", "map": "values"}[kind]
		text, err = inner(keys[part])
	case "fixed":
		part, text = "size", fmt.Sprint(keys["size"].Int())
	default:
		if !isPrimitive(kind) {
			return inner(keys["type"])
		}
	}
	if part != "" {
		body += `,"` + part + `":` + text
	}
	logical := fmt.Sprint(keys["logicalType"].Str, " ", keys["precision"].Int(), keys["scale"].Int())
	return fmt.Sprintf(`{"type":%q,%q:%s%s}`, kind, logicalProperty, quote(logical), body), err
}

func cleanEach(list gjson.Result, clean func(gjson.Result) (string, error)) (string, error) {
	if !list.IsArray() {
		return "", errors.New("fields and symbols are lists")
	}
	var cleaned []string
	for _, item := range list.Array() {
		text, err := clean(item)
		if err != nil {
			return "", err
		}
		cleaned = append(cleaned, text)
	}
	return "[" + strings.Join(cleaned, ",") + "]", nil
}

// reference falls back on the empty namespace, as Apache's own parser does.
func (c avroCleaner) reference(name, namespace string) string {
	switch full := fullName(name, namespace); {
	case isPrimitive(name):
		return quote(name)
	case !c.defined[full] && c.defined[name]:
		return disguise(name)
	default:
		return disguise(full)
	}
}

func fullName(name, namespace string) string {
	if namespace != "" && !strings.Contains(name, ".") {
		return namespace + "." + name
	}
	return strings.TrimPrefix(name, ".")
}

func isPrimitive(name string) bool {
	return slices.Contains([]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}, name)
}
