package stage

import (
	"strconv"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// fields gives templates the fields of one message at a time.
type fields struct {
	message *bridge.Message
	paths   map[string]codec.JSONPath
	text    []byte
}

// Lookup implements [routes.Values].
func (f *fields) Lookup(field routes.Field) ([]byte, routes.Presence) {
	m := f.message
	switch field.Kind {
	case routes.TopicField:
		f.text = append(f.text[:0], m.Cursor.Topic...)
	case routes.PartitionField:
		f.text = strconv.AppendInt(f.text[:0], int64(m.Cursor.Partition), 10)
	case routes.KeyField:
		return orElse(m.Key, routes.Null)
	case routes.HeaderField:
		return orElse(m.Header(field.Name), routes.Missing)
	default:
		return f.value(field.Name)
	}
	return f.text, routes.Present
}

func (f *fields) value(dotted string) ([]byte, routes.Presence) {
	if f.message.Value == nil {
		return nil, routes.Null
	}
	path, compiled := f.paths[dotted]
	if !compiled {
		path = codec.NewJSONPath(dotted)
		f.paths[dotted] = path
	}
	text, found := path.Text(f.message.Value)
	if !found {
		return nil, routes.Missing
	}
	f.text = append(f.text[:0], text...)
	return f.text, routes.Present
}

func orElse(text []byte, absent routes.Presence) ([]byte, routes.Presence) {
	if text == nil {
		return nil, absent
	}
	return text, routes.Present
}
