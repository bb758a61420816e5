package routes

import (
	"errors"
	"slices"
	"strings"
)

// AppendSubject renders the template as a subject, with each value escaped into one token.
func (t *Template) AppendSubject(subject []byte, values Values) ([]byte, error) {
	for i := range t.parts {
		p := &t.parts[i]
		if p.choices == nil {
			subject = append(subject, p.text...)
			continue
		}
		switch text, kind, presence := p.lookup(values); {
		case presence == Missing:
			return subject, p.errMissing()
		case presence == Null:
			subject = append(subject, nullToken...)
		case kind == TopicField:
			subject = appendTopic(subject, text)
		default:
			subject = AppendToken(subject, text)
		}
	}
	return subject, nil
}

// pattern returns the subject with * for each token that holds a placeholder.
func (t *Template) pattern() string {
	var shape strings.Builder
	for _, p := range t.parts {
		if p.choices == nil {
			shape.WriteString(p.text)
		} else {
			shape.WriteByte('*')
		}
	}
	tokens := strings.Split(shape.String(), ".")
	for i, token := range tokens {
		if strings.Contains(token, "*") && checkPattern("x."+strings.ReplaceAll(token, "*", "x")) == nil {
			tokens[i] = "*"
		}
	}
	return strings.Join(tokens, ".")
}

// Filter returns a pattern that matches every subject the template can render: its plain prefix.
func (t *Template) Filter() string { return plainPrefix(t.pattern()) }

// AlwaysFits reports whether every subject that the template can render matches one of the patterns.
func (t *Template) AlwaysFits(patterns []string) bool { return AnyCovers(patterns, t.Reach()) }

// CanFit reports whether some subject that the template can render may match one of the patterns.
func (t *Template) CanFit(patterns []string) bool { return OverlapsAny(t.Reach(), patterns) }

// Reach is the narrowest pattern of the template's subjects. {topic} can be any number of tokens.
func (t *Template) Reach() string {
	if t.Uses(TopicField) {
		return t.Filter()
	}
	return t.pattern()
}

func (t *Template) checkSubject() error {
	if slices.ContainsFunc(t.parts, func(p part) bool { return p.choices == nil && strings.ContainsAny(p.text, "*>") }) {
		return errors.New("a subject to publish on has no wildcards; use a placeholder such as {key}")
	}
	if err := checkPattern(t.pattern()); err != nil {
		return err
	}
	return checkPattern(t.Filter())
}
