package routes

import "fmt"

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

// ForUnit renders a template that looks up nothing but the unit.
func (t *Template) ForUnit(name, uuid string) string {
	text, _, _ := t.AppendText(nil, unitValues{name, uuid}) // the loader admits no other field
	return string(text)
}

type unitValues struct{ name, uuid string }

func (u unitValues) Lookup(field Field) ([]byte, Presence) {
	if field.Name == "uuid" {
		return []byte(u.uuid), Present
	}
	return []byte(u.name), Present
}
