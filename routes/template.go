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
	case TopicField, PartitionField:
		if dotted {
			return field, fmt.Errorf("%s has no fields; write {%[1]s}", kind)
		}
	case HeaderField:
		if name == "" {
			return field, errors.New("name the header, as in {header.site}")
		}
	case ValueField, KeyField:
		if (dotted || field.Kind == ValueField) && slices.Contains(strings.Split(name, "."), "") {
			return field, fmt.Errorf("name the field, as in {%s.camera.uuid}", kind)
		}
	case SubjectField:
		if field.Token, _ = strconv.Atoi(name); dotted && field.Token < 1 {
			return field, errors.New("a subject's tokens are counted from 1, as in {subject.2}")
		}
	default:
		return field, fmt.Errorf("unknown field %q; %s", kind, suggest(kind, []string{"topic", "partition", "key", "header", "value", "subject"}))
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

// IsFixed reports whether the template has no placeholder.
func (t *Template) IsFixed() bool { return len(t.parts) == 1 }

// AppendText renders the template with its values as they are. A null renders as it does in a
// subject, unless it is all that the template holds: then null is true.
func (t *Template) AppendText(text []byte, values Values) (_ []byte, null bool, err error) {
	for i := range t.parts {
		p := &t.parts[i]
		if p.choices == nil {
			text = append(text, p.text...)
			continue
		}
		switch value, _, presence := p.lookup(values); {
		case presence == Missing:
			return text, false, p.errMissing()
		case presence == Present:
			text = append(text, value...)
		case p.text == t.Text:
			return text, true, nil
		default:
			text = append(text, nullToken...)
		}
	}
	return text, false, nil
}

// AppendIdentity renders only the template's values, so that no two lists of values give the same
// text, and UUIDs in lower case. It reports false if a value is missing or empty.
func (t *Template) AppendIdentity(text []byte, values Values) ([]byte, bool) {
	first := len(text)
	for i := range t.parts {
		if t.parts[i].choices == nil {
			continue
		}
		value, _, _ := t.parts[i].lookup(values)
		if len(value) == 0 {
			return text, false
		}
		if len(text) > first {
			text = append(text, '.')
		}
		start := len(text)
		if text = AppendToken(text, value); isUUID(value) {
			for i := start; i < len(text); i++ {
				if 'A' <= text[i] && text[i] <= 'F' {
					text[i] += 'a' - 'A'
				}
			}
		}
	}
	return text, true
}

// isUUID knows the forms with dashes, in braces or not, and without.
func isUUID(text []byte) bool {
	if len(text) == 38 && text[0] == '{' && text[37] == '}' {
		text = text[1:37]
	}
	if len(text) != 36 && len(text) != 32 {
		return false
	}
	for i, b := range text {
		if len(text) == 36 && (i == 8 || i == 13 || i == 18 || i == 23) {
			if b != '-' {
				return false
			}
		} else if (b < '0' || b > '9') && (b|0x20 < 'a' || b|0x20 > 'f') {
			return false
		}
	}
	return true
}

// lookup returns the first choice that has some text, with its kind: Protobuf cannot tell an empty
// field from an absent one. If none has, an empty field outweighs a null, and a null a missing one.
func (p *part) lookup(values Values) ([]byte, FieldKind, Presence) {
	best := Missing
	for _, field := range p.choices {
		if field.Kind == literalField {
			return []byte(field.Name), field.Kind, Present
		}
		text, presence := values.Lookup(field)
		if len(text) > 0 {
			return text, field.Kind, Present
		}
		best = max(best, presence)
	}
	return nil, "", best
}

func (p *part) errMissing() error {
	return fmt.Errorf("%s has no text, number or boolean in this message, and no fallback", p.text)
}
