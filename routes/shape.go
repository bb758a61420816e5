package routes

import (
	"encoding"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxNodes stops aliases from multiplying a small file into endless work.
const maxNodes = 1 << 20

// shaper checks a YAML tree against the config's types while line numbers are still known, and
// returns what fits as the untyped tree that koanf takes.
type shaper struct {
	*report
	nodes int
}

func (s *shaper) value(key string, node *yaml.Node, want reflect.Type) (setting any, ok bool) {
	if node = s.resolve(key, node); node == nil {
		return nil, false
	}
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	parser, parses := reflect.TypeAssert[encoding.TextUnmarshaler](reflect.New(want))
	switch {
	case parses:
	case node.Kind == yaml.ScalarNode && shortField(want) != "": // as "avro" is short for {format: avro}
		s.lines[childKey(key, shortField(want))] = node.Line
		if setting, ok := s.value(key, node, fieldsOf(want)[shortField(want)]); ok {
			return map[string]any{shortField(want): setting}, true
		}
		return map[string]any{}, true
	case want.Kind() == reflect.Slice && want.Elem().Kind() != reflect.String:
		return s.sections(key, node, want.Elem()), true
	case want.Kind() == reflect.Struct, want.Kind() == reflect.Map:
		return s.object(key, node, want), true
	case want.Kind() == reflect.Slice:
		return s.list(key, node), true
	}
	text, ok := s.text(key, node)
	if !ok {
		return nil, false
	}
	switch {
	case parses:
		if err := parser.UnmarshalText([]byte(text)); err != nil {
			s.addf(key, "%v", err)
			return nil, false
		}
	case want.Kind() == reflect.Bool:
		var on bool
		if yaml.Unmarshal([]byte(text), &on) != nil {
			s.addf(key, "%q is not valid; write true or false", text)
			return nil, false
		}
		return on, true
	case want.Kind() == reflect.Int:
		number, err := strconv.Atoi(text)
		if err != nil || number < 0 {
			s.addf(key, "%q is not a whole number of 0 or more", text)
			return nil, false
		}
		return number, true
	}
	return text, true
}

// resolve follows an alias, and returns nil once the file has expanded past its limit.
func (s *shaper) resolve(key string, node *yaml.Node) *yaml.Node {
	if s.nodes++; s.nodes > maxNodes {
		s.addf(strings.Split(key, ".")[0], "aliases expand to more than %d values", maxNodes)
		return nil
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (s *shaper) text(key string, node *yaml.Node) (string, bool) {
	switch {
	case node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
		s.addf(key, "expected one value; put it in quotes if it starts with {")
	case node.Kind != yaml.ScalarNode:
		s.addf(key, "expected one value, not a list or a section")
	case isNull(node):
		s.addf(key, "has no value; write one or remove the key")
	default:
		text, err := expand(node.Value)
		if text = strings.TrimSpace(text); err != nil {
			s.addf(key, "%v", err)
		} else if text == "" {
			s.addf(key, "is empty; write a value or remove the key")
		}
		return text, err == nil && text != ""
	}
	return "", false
}

// list also takes commas as separators, so that one variable can hold a whole list.
func (s *shaper) list(key string, node *yaml.Node) []string {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	var texts []string
	for _, item := range items {
		if item = s.resolve(key, item); item == nil {
			break
		}
		itemKey := childKey(key, strconv.Itoa(len(texts)))
		s.lines[itemKey] = item.Line
		text, _ := s.text(itemKey, item)
		for part := range strings.SplitSeq(text, ",") {
			texts = append(texts, strings.TrimSpace(part))
		}
	}
	return texts
}

// sections takes a list of sections, or a single one.
func (s *shaper) sections(key string, node *yaml.Node, want reflect.Type) (all []any) {
	if node.Kind != yaml.SequenceNode {
		section, _ := s.value(key, node, want)
		return []any{section}
	}
	for i, item := range node.Content {
		s.lines[itemKey(key, i)] = item.Line
		section, _ := s.value(itemKey(key, i), item, want)
		all = append(all, section)
	}
	return all
}

func (s *shaper) object(key string, node *yaml.Node, want reflect.Type) map[string]any {
	settings := map[string]any{}
	if node.Kind != yaml.MappingNode {
		if !isNull(node) {
			s.addf(key, "expected keys with values")
		}
		return settings
	}
	fields := fieldsOf(want)
	for _, entry := range s.entries(key, node, 0) {
		name := entry.name.Value
		entryKey := childKey(key, name)
		s.lines[entryKey] = entry.name.Line
		field := fields[name]
		switch {
		case want.Kind() == reflect.Map && !IsName(name):
			s.addf(entryKey, nameRule)
			continue
		case want.Kind() == reflect.Map:
			field = want.Elem()
		case field == nil:
			s.addf(entryKey, "unknown key; %s", suggest(name, sortedKeys(fields)))
			if meant, ok := closest(name, sortedKeys(fields)); ok && !s.written(childKey(key, meant)) {
				s.faulty[childKey(key, meant)] = true // its absence is the same mistake
			}
			continue
		}
		if setting, ok := s.value(entryKey, entry.value, field); ok {
			settings[name] = setting
		}
	}
	return settings
}

type entry struct{ name, value *yaml.Node }

// entries lists a mapping's own keys, then those that it merges in with "<<" and does not override.
func (s *shaper) entries(key string, node *yaml.Node, depth int) []entry {
	const maxMergeDepth = 16
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		name, value := node.Content[i], node.Content[i+1]
		if first := lines[name.Value]; first > 0 {
			s.problems = append(s.problems, Problem{name.Line, childKey(key, name.Value),
				"is already set on line " + strconv.Itoa(first)})
			continue
		}
		lines[name.Value] = name.Line
		if name.Tag != "!!merge" {
			own = append(own, entry{name, value})
		} else if value = s.resolve(key, value); value == nil || value.Kind != yaml.MappingNode || depth == maxMergeDepth {
			s.addf(key, "<< takes one section that does not contain itself")
		} else {
			merged = s.entries(key, value, depth+1)
		}
	}
	s.nodes += len(own)
	for _, inherited := range merged {
		if lines[inherited.name.Value] == 0 {
			own = append(own, inherited)
		}
	}
	return own
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if name := field.Tag.Get("koanf"); field.Anonymous {
				maps.Copy(fields, fieldsOf(field.Type))
			} else if name != "" {
				fields[name] = field.Type
			}
		}
	}
	return fields
}

// shortField names the key that a plain value in place of a section stands for, if there is one.
func shortField(t reflect.Type) string {
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if field.Tag.Get("short") != "" {
				return field.Tag.Get("koanf")
			}
		}
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
