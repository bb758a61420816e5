package routes

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// FieldKind is the part of a message that a template looks up.
type FieldKind string

// The fields, by the names that templates use.
const (
	TopicField     FieldKind = "topic"
	PartitionField FieldKind = "partition"
	KeyField       FieldKind = "key"
	HeaderField    FieldKind = "header"
	ValueField     FieldKind = "value"
	SubjectField   FieldKind = "subject"
	SampleField    FieldKind = "sample"
	PairField      FieldKind = "pair"
	TagField       FieldKind = "tag"
	UnitField      FieldKind = "unit"
	literalField   FieldKind = `"`
)

// Field is one thing to look up.
type Field struct {
	Kind FieldKind
	// Name is a header's name, the dotted path into a value or key, or a literal's text.
	Name string
	// Token is the number of a subject's token, from 1, or 0 for the whole subject.
	Token int
}

// Presence says what a lookup found.
type Presence uint8

// The results of a lookup.
const (
	Missing Presence = iota
	// Null is a null key or a tombstone's field: absent, but no fault of the message.
	Null
	Present
)

// Values gives a template the fields of one message. The text is valid until the next lookup.
type Values interface {
	Lookup(Field) ([]byte, Presence)
}

// Template is text with placeholders such as {value.a|header.b|"none"}.
type Template struct {
	Text  string
	parts []part
}

// part is plain text or, with choices, a placeholder.
type part struct {
	text    string
	choices []Field
}

var (
	placeholder = regexp.MustCompile(`\{(?:"[^"]*"|[^{}"])*\}`)
	choice      = regexp.MustCompile(`^\s*("[^"]*"|[^|"]*?)\s*(\||\})`)
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Template) UnmarshalText(source []byte) error {
	*t = Template{Text: string(source)}
	end := 0
	for _, span := range placeholder.FindAllStringIndex(t.Text, -1) {
		written := t.Text[span[0]:span[1]]
		choices, err := parseChoices(written[1:])
		if err != nil {
			return fmt.Errorf("in %s: %w", written, err)
		}
		t.parts = append(t.parts, part{text: t.Text[end:span[0]]}, part{written, choices})
		end = span[1]
	}
	t.parts = append(t.parts, part{text: t.Text[end:]})
	if slices.ContainsFunc(t.parts, func(p part) bool { return p.choices == nil && strings.ContainsAny(p.text, "{}") }) {
		return errors.New("a brace or quote has no partner; a placeholder looks like {key}")
	}
	return nil
}

// parseChoices reads a placeholder from after its opening brace.
func parseChoices(rest string) ([]Field, error) {
	var choices []Field
	for rest != "" {
		match := choice.FindStringSubmatch(rest)
		if match == nil {
			return nil, errors.New("separate fallbacks with |")
		}
		field, err := parseField(match[1])
		if err != nil {
			return nil, err
		}
		if rest = rest[len(match[0]):]; field.Kind == literalField && rest != "" {
			return nil, errors.New("a quoted fallback comes last")
		}
		choices = append(choices, field)
	}
	return choices, nil
}

func parseField(text string) (Field, error) {
	if strings.HasPrefix(text, `"`) {
		return Field{Kind: literalField, Name: strings.Trim(text, `"`)}, nil
	}
	kind, name, dotted := strings.Cut(text, ".")
	field := Field{Kind: FieldKind(kind), Name: name}
	switch field.Kind {
	case TopicField, PartitionField, PairField, TagField:
		if dotted {
			return field, fmt.Errorf("%s has no fields; write {%[1]s}", kind)
		}
	case HeaderField:
		if name == "" {
			return field, errors.New("name the header, as in {header.site}")
		}
	case UnitField:
		if dotted && name != "uuid" {
			return field, errors.New("write {unit} or {unit.uuid}")
		}
	case ValueField, KeyField, SampleField:
		if dotted && slices.Contains(strings.Split(name, "."), "") {
			return field, fmt.Errorf("name the field, as in {%s.camera.uuid}", kind)
		}
	case SubjectField:
		if field.Token, _ = strconv.Atoi(name); dotted && field.Token < 1 {
			return field, errors.New("a subject's tokens are counted from 1, as in {subject.2}")
		}
	default:
		return field, fmt.Errorf("unknown field %q; %s", kind, suggest(kind, []string{"topic", "partition", "key", "header", "value", "subject", "sample", "pair", "tag", "unit"}))
	}
	return field, nil
}

// Uses reports whether the template looks up a field of this kind.
func (t *Template) Uses(kind FieldKind) bool {
	return slices.ContainsFunc(t.Fields(), func(f Field) bool { return f.Kind == kind })
}

// Fields returns all that the template may look up.
func (t *Template) Fields() []Field {
	var fields []Field
	for _, p := range t.parts {
		fields = append(fields, p.choices...)
	}
	return fields
}

// Sole returns the choices of a template that is one placeholder with no quoted fallback, or nil.
func (t *Template) Sole() []Field {
	if len(t.parts) != 3 || t.parts[1].text != t.Text || t.Uses(literalField) {
		return nil
	}
	return t.parts[1].choices
}

// IsFixed reports whether the template has no placeholder.
func (t *Template) IsFixed() bool { return len(t.parts) == 1 }
