package stage

import (
	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// Subject gives each message the subject that it goes to.
type Subject struct {
	template *routes.Template
	fields   fields
	text     []byte
	last     string
}

// NewSubject returns the stage for one route.
func NewSubject(template *routes.Template) *Subject {
	return &Subject{template: template, fields: fields{paths: map[string]codec.JSONPath{}}}
}

// Process implements [bridge.Stage].
func (s *Subject) Process(m *bridge.Message) {
	var err error
	s.fields.message = m
	if s.text, err = s.template.AppendSubject(s.text[:0], &s.fields); err != nil {
		m.Reject("subject", err)
		return
	}
	if string(s.text) != s.last {
		s.last = string(s.text)
	}
	m.Target = s.last
}
