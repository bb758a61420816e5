package routes

import (
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

var update = flag.Bool("update", false, "rewrite the JSON Schema from the reference")

const schemaFile = "../deploy/kanat.schema.json"

// node is as much of JSON Schema as the routes file needs.
type node struct {
	Dialect     string           `json:"$schema,omitempty"`
	Description string           `json:"description,omitempty"`
	Type        []string         `json:"type,omitempty"`
	Enum        []string         `json:"enum,omitempty"`
	Pattern     string           `json:"pattern,omitempty"`
	AnyOf       []*node          `json:"anyOf,omitempty"`
	Items       *node            `json:"items,omitempty"`
	Required    []string         `json:"required,omitempty"`
	Properties  map[string]*node `json:"properties,omitempty"`
	// Each describes the entries of a map. With Others false, no key is allowed that is not named.
	Each   map[string]*node `json:"patternProperties,omitempty"`
	Others *bool            `json:"additionalProperties,omitempty"`
}

// reference has the meaning of each key on the page, and learns which the loader has.
type reference struct {
	t       *testing.T
	meaning map[string]string
	unused  map[string]bool
}

func readReference(t *testing.T) *reference {
	r, prefixes := &reference{t, map[string]string{}, map[string]bool{}}, []string(nil)
	quoted := func(cell string) []string { return regexp.MustCompile("`[^`]+`").FindAllString(cell, -1) }
	for line := range strings.Lines(read(t, "../docs/reference.md")) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if strings.HasPrefix(line, "| Key") {
			if prefixes = quoted(cells[0]); prefixes == nil {
				prefixes = []string{""}
			}
		} else if strings.HasPrefix(line, "| `") {
			meaning := strings.TrimLeft(cells[len(cells)-1], "| ")
			if len(cells) == 3 {
				meaning = strings.TrimSuffix(meaning, ".") + ". Default: " + cells[1]
			}
			for _, prefix := range prefixes {
				for _, name := range quoted(cells[0]) {
					key := childKey(strings.Trim(prefix, "`"), strings.Trim(name, "`"))
					r.meaning[key], r.unused[key] = strings.NewReplacer("**", "", `\|`, "|").Replace(meaning), true
				}
			}
		}
	}
	return r
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (r *reference) describe(key string, t reflect.Type) *node {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[TLS]() {
		key = "tls"
	}
	parser, parses := reflect.TypeAssert[encoding.TextUnmarshaler](reflect.New(t))
	switch {
	case parses:
	case t.Kind() == reflect.Slice:
		item := r.describe(key, t.Elem())
		return &node{Description: item.Description, AnyOf: []*node{{Type: []string{"array"}, Items: item}, item}}
	case t.Kind() == reflect.Map:
		return &node{Type: []string{"object", "null"}, Each: map[string]*node{".": r.describe(key+".NAME", t.Elem())}}
	case t.Kind() == reflect.Struct:
		section := &node{Type: []string{"object", "null"}, Properties: map[string]*node{}, Others: new(false)}
		for name, field := range fieldsOf(t) {
			section.Properties[name] = r.describe(childKey(key, name), field)
		}
		if short := shortField(t); short != "" {
			return &node{AnyOf: []*node{section, section.Properties[short]}}
		}
		return section
	}
	if delete(r.unused, key); r.meaning[key] == "" {
		r.t.Errorf("the reference lacks %s", key)
	}
	value := &node{Type: []string{"string", "number", "boolean"}}
	switch {
	case t.Kind() == reflect.Bool || t.Kind() == reflect.Int:
		value.Type = []string{map[reflect.Kind]string{reflect.Bool: "boolean", reflect.Int: "integer"}[t.Kind()]}
	case parses && t.Kind() == reflect.String:
		_, choices, _ := strings.Cut(parser.UnmarshalText([]byte("?")).Error(), "; write ")
		value = &node{Enum: strings.Split(choices, " or ")}
	default:
		value.Description = r.meaning[key]
		return value
	}
	return &node{Description: r.meaning[key], AnyOf: []*node{value, {Type: []string{"string"}, Pattern: `\$\{`}}}
}

func TestReferenceAndSchemaMatchTheLoader(t *testing.T) {
	r := readReference(t)
	root := r.describe("", reflect.TypeFor[Config]())
	if root.Dialect, root.Required = "http://json-schema.org/draft-07/schema#", []string{"nats"}; len(r.unused) > 0 {
		t.Errorf("the loader has no %v", sortedKeys(r.unused))
	}
	text, err := json.MarshalIndent(root, "", " ")
	if text = append(text, '\n'); err == nil && *update {
		err = os.WriteFile(schemaFile, text, 0o600)
	}
	if err != nil || read(t, schemaFile) != string(text) {
		t.Errorf("%s is out of date (%v); run this test with -update", schemaFile, err)
	}
}

// shownConfigs returns every routes file in the docs and under deploy, by where it is.
func shownConfigs(t *testing.T) map[string]string {
	var chart struct{ Config string }
	if err := yaml.Unmarshal([]byte(read(t, "../deploy/helm/kanat/values.yaml")), &chart); err != nil {
		t.Fatal(err)
	}
	configs := map[string]string{"the chart": chart.Config}
	for _, path := range []string{"../deploy/kanat.yaml", "../deploy/plant/kanat.yaml", "../deploy/compose/kanat/kanat.yaml"} {
		configs[path] = read(t, path)
	}
	pages, _ := filepath.Glob("../docs/*.md")
	for _, path := range append(pages, "../README.md") {
		for i, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, path), -1) {
			// A page may leave out the brokers.
			if !strings.Contains(block[1], "servers:") {
				block[1] += "kafka: {main: {brokers: 'localhost:9092'}}\nnats: {servers: localhost}\n"
			}
			configs[fmt.Sprint(path, " #", i+1)] = block[1]
		}
	}
	return configs
}

func TestEveryConfigShownLoadsAndFitsTheSchema(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var tree map[string]any
		if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
			return err
		}
		return schema.Validate(tree)
	}
	configs := shownConfigs(t)
	for where, text := range configs {
		if _, err := Parse(where, []byte(text)); err != nil {
			t.Error(err)
		}
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", where, err)
		}
	}
	for right, wrong := range map[string]string{"topics:": "topcs:", "decode: json": "decode: xml", "max_age: 3d": "replicas: many"} {
		if validate(strings.Replace(configs["../deploy/kanat.yaml"], right, wrong, 1)) == nil {
			t.Errorf("the schema allows %s", wrong)
		}
	}
}
