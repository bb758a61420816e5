package stage

import (
	"strconv"
	"strings"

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
		if m.Cursor.Stream != "" {
			return f.nth(m.Origin, "/", 2)
		}
		return f.found(m.Cursor.Topic)
	case routes.PartitionField:
		if m.Cursor.Stream != "" {
			return f.nth(m.Origin, "/", 3)
		}
		f.text = strconv.AppendInt(f.text[:0], int64(m.Cursor.Partition), 10)
		return f.text, routes.Present
	case routes.SubjectField:
		if field.Token == 0 {
			return f.found(m.Subject)
		}
		return f.nth(m.Subject, ".", field.Token)
	case routes.KeyField:
		return orElse(m.Key, routes.Null)
	case routes.HeaderField:
		return orElse(m.Header(field.Name), routes.Missing)
	default:
		return f.value(field.Name)
	}
}

func (f *fields) found(text string) ([]byte, routes.Presence) {
	f.text = append(f.text[:0], text...)
	return f.text, routes.Present
}

// nth returns a token, counted from 1, with its escapes undone.
func (f *fields) nth(text, separator string, n int) ([]byte, routes.Presence) {
	for token := range strings.SplitSeq(text, separator) {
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
	return f.found(text)
}

func orElse(text []byte, absent routes.Presence) ([]byte, routes.Presence) {
	if text == nil {
		return nil, absent
	}
	return text, routes.Present
}
