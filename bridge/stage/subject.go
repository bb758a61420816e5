package stage

import (
	"context"

	"kanat/bridge"
	"kanat/routes"
)

// subject gives each message the subject that it goes to.
type subject struct {
	fields   *fields
	template *routes.Template
	text     []byte
	last     string
}

// Process implements [bridge.Stage].
func (s *subject) Process(_ context.Context, m *bridge.Message) (err error) {
	if s.text, err = s.template.AppendSubject(s.text[:0], s.fields); err != nil {
		return judge(m, "subject", err)
	}
	if string(s.text) != s.last {
		s.last = string(s.text)
	}
	m.Out.Target = s.last
	return nil
}
