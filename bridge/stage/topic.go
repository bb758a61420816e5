package stage

import (
	"context"

	"kanat/bridge"
	"kanat/routes"
)

// topic gives each message the topic that it goes to, and its key there.
type topic struct {
	fields *fields
	to     *routes.To
	text   []byte
	keys   bridge.Arena
	// legal remembers names, which spares each message a check and a copy.
	legal map[string]string
}

// Process implements [bridge.Stage].
func (t *topic) Process(_ context.Context, m *bridge.Message) (err error) {
	if m.Out.Target, err = t.name(); err != nil {
		return judge(m, "topic", err)
	}
	m.Out.Key, err = t.key()
	return judge(m, "key", err)
}

func (t *topic) name() (name string, err error) {
	if t.to.Topic.IsFixed() {
		return t.to.Topic.Text, nil
	}
	if t.text, _, err = t.to.Topic.AppendText(t.text[:0], t.fields); err != nil {
		return "", err
	}
	if name, known := t.legal[string(t.text)]; known {
		return name, nil
	}
	const maxRemembered = 4096
	if len(t.legal) == maxRemembered {
		clear(t.legal)
	}
	name = string(t.text)
	if err = routes.CheckTopic(name); err == nil {
		t.legal[name] = name
	}
	return name, err
}

func (t *topic) key() (_ []byte, err error) {
	if t.to.Key.Text == "" {
		return t.fields.message.Key, nil
	}
	var null bool
	if t.text, null, err = t.to.Key.AppendText(t.text[:0], t.fields); null || err != nil {
		return nil, err
	}
	return t.keys.Keep(t.text), nil
}
