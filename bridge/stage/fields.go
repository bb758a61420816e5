package stage

import (
	"context"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// fields is the message in hand as templates and filters see it. A route's stages share one.
type fields struct {
	message *bridge.Message
	// value and key are JSON, or nil where nothing was decoded.
	value, key []byte
	// partial is why the value's JSON lacks some of its payload.
	partial error
	// joined is true if the value that counts is the JSON that a join has made.
	joined bool

	paths map[string]codec.JSONPath
	text  []byte
}

// Process implements [bridge.Stage]: it comes first, and takes the next message in hand.
func (f *fields) Process(_ context.Context, m *bridge.Message) error {
	if f.message, f.value, f.key, f.partial = m, nil, nil, nil; f.joined {
		f.value = m.Out.Value
	}
	return nil
}

// Idle implements [bridge.Idler].
func (f *fields) Idle() { f.message, f.value, f.key = nil, nil, nil }

// Lookup implements [routes.Values].
func (f *fields) Lookup(field routes.Field) ([]byte, routes.Presence) {
	m := f.message
	switch field.Kind {
	case routes.TopicField, routes.PartitionField:
		topic, partition, known := m.Topic()
		if !known {
			return nil, routes.Missing
		} else if field.Kind == routes.TopicField {
			return f.found(topic)
		}
		f.text = strconv.AppendInt(f.text[:0], int64(partition), 10)
		return f.text, routes.Present
	case routes.PairField, routes.TagField:
		field = routes.Field{Kind: routes.ValueField, Name: string(field.Kind)}
	case routes.SubjectField:
		return f.subject(field.Token)
	case routes.HeaderField:
		return orElse(m.Header(field.Name), routes.Missing)
	case routes.KeyField:
		if m.Key == nil || f.key == nil && field.Name == "" {
			return orElse(m.Key, routes.Null)
		}
	default:
		if m.Value == nil {
			return nil, routes.Null
		}
	}
	found := f.JSON(field)
	if text, plain := codec.Text(found); plain {
		return f.found(text)
	} else if field.Name == "" && field.Kind == routes.KeyField {
		return f.found(found.Raw) // a key that is a record
	}
	return nil, routes.Missing
}

// JSON finds a field of the value or the key. A key that is not decoded may be JSON as it is.
func (f *fields) JSON(field routes.Field) gjson.Result {
	json := f.value
	if field.Kind == routes.KeyField {
		if f.key == nil && codec.CheckJSON(f.message.Key) == nil {
			return f.path(field.Name).Find(f.message.Key)
		}
		json = f.key
	}
	return f.path(field.Name).Find(json)
}

func (f *fields) path(dotted string) codec.JSONPath {
	path, compiled := f.paths[dotted]
	if !compiled {
		path = codec.NewJSONPath(dotted)
		f.paths[dotted] = path
	}
	return path
}

// native returns a field as an expression sees it: nil if it is absent.
func (f *fields) native(field routes.Field) (any, error) {
	if field.Kind == routes.ValueField || field.Kind == routes.KeyField && (f.key != nil || field.Name != "") {
		return codec.Native(f.JSON(field))
	}
	text, presence := f.Lookup(field)
	switch {
	case presence != routes.Present:
		return nil, nil
	case field.Kind == routes.PartitionField:
		return strconv.Atoi(string(text))
	}
	return string(text), nil
}

func (f *fields) found(text string) ([]byte, routes.Presence) {
	f.text = append(f.text[:0], text...)
	return f.text, routes.Present
}

// subject returns a token, counted from 1 and with its escapes undone, or with 0 the whole subject.
func (f *fields) subject(n int) ([]byte, routes.Presence) {
	if n == 0 {
		return f.found(f.message.Subject)
	}
	for token := range strings.SplitSeq(f.message.Subject, ".") {
		if n--; n > 0 {
			continue
		}
		if value, null := routes.ParseToken(token); !null {
			return f.found(value)
		}
		return nil, routes.Null
	}
	return nil, routes.Missing
}

func orElse(text []byte, absent routes.Presence) ([]byte, routes.Presence) {
	if text == nil {
		return nil, absent
	}
	return text, routes.Present
}
