package stage

import (
	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// Topic gives each message the topic that it goes to, and its key there.
type Topic struct {
	to     *routes.To
	fields fields
	text   []byte
	keys   bridge.Arena
	// legal remembers names, which spares each message a check and a copy.
	legal map[string]string
}

// NewTopic returns the stage for one route.
func NewTopic(to *routes.To) *Topic {
	return &Topic{to: to, fields: fields{paths: map[string]codec.JSONPath{}}, legal: map[string]string{}}
}

// Process implements [bridge.Stage].
func (t *Topic) Process(m *bridge.Message) {
	var err error
	t.fields.message = m
	if m.Target, err = t.topic(); err != nil {
		m.Reject("topic", err)
	} else if m.TargetKey, err = t.key(); err != nil {
		m.Reject("key", err)
	}
}

func (t *Topic) topic() (name string, err error) {
	if t.to.Topic.IsFixed() {
		return t.to.Topic.Text, nil
	}
	if t.text, _, err = t.to.Topic.AppendText(t.text[:0], &t.fields); err != nil {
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

func (t *Topic) key() (_ []byte, err error) {
	if t.to.Key.Text == "" {
		return t.fields.message.Key, nil
	}
	var null bool
	if t.text, null, err = t.to.Key.AppendText(t.text[:0], &t.fields); null || err != nil {
		return nil, err
	}
	return t.keys.Keep(t.text), nil
}
