package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protoWriter turns JSON into Protobuf, with the fields in the order of the JSON's members.
type protoWriter struct {
	out []byte
	// given marks the fields, and then the oneofs, that the messages being written have had.
	given []bool
	depth int
}

// AppendEncoded implements [Type].
func (t *protoType) AppendEncoded(out, json []byte) ([]byte, error) {
	w := protoWriter{out: out, given: make([]bool, 0, 64)}
	err := w.message(t, parseJSON(view(json)))
	return w.out, err
}

func (w *protoWriter) message(t *protoType, value gjson.Result) error {
	// An Any without a type is the two plain fields that the reader falls back on.
	if t.special != "" && (t.special != "Any" || !value.Get("type_url").Exists()) {
		return w.wellKnown(t, value)
	} else if !value.IsObject() {
		return fmt.Errorf("expected an object, not %s", classOf(value.Raw[0]))
	} else if w.depth++; w.depth > maxDepth {
		return errTooDeep
	}
	base := len(w.given)
	w.given = append(w.given, make([]bool, len(t.fields)+t.message.Oneofs().Len())...)
	for name, member := range value.ForEach {
		index, found := t.byName[name.Str]
		if !found {
			return inField(name.Str, ErrUnknownField)
		}
		if err := w.member(&t.fields[index], member, base+index, base+len(t.fields)); err != nil {
			return inField(name.Str, err)
		}
	}
	for i := range t.fields {
		if t.fields[i].required && !w.given[base+i] {
			return inField(string(t.fields[i].Name()), errRequired)
		}
	}
	w.given, w.depth = w.given[:base], w.depth-1
	return nil
}

var errRequired = errors.New("it is required, and missing")

func (w *protoWriter) member(field *protoField, value gjson.Result, mark, oneofMarks int) error {
	if value.Type == gjson.Null && (field.isList || field.message == nil || field.message.special != "Value") {
		return nil
	}
	if w.given[mark] || field.oneof >= 0 && w.given[oneofMarks+field.oneof] {
		return errors.New("it, or another field of its oneof, is given twice")
	}
	if w.given[mark] = true; field.oneof >= 0 {
		w.given[oneofMarks+field.oneof] = true
	}
	if !field.isList && !field.isMap {
		return w.single(field, value, !field.optional)
	} else if field.isList != value.IsArray() || value.Type != gjson.JSON {
		return fmt.Errorf("expected %s, not %s", map[bool]string{true: "a list", false: "an object"}[field.isList], classOf(value.Raw[0]))
	}
	return w.repeated(field, value)
}

func (w *protoWriter) repeated(field *protoField, items gjson.Result) (err error) {
	start, index, packed := len(w.out), 0, field.IsPacked()
	for key, item := range items.ForEach {
		switch entry := len(w.out); {
		case packed:
			_, err = w.scalar(field, item)
		case field.isList:
			err = w.single(field, item, false)
		default:
			if err = w.single(&field.message.fields[0], key, false); err == nil {
				err = w.single(&field.message.fields[1], item, false)
			}
			w.enclose(field, entry)
		}
		if err != nil {
			return inItem(index, err)
		}
		index++
	}
	if packed && index > 0 {
		w.enclose(field, start)
	}
	return nil
}

// enclose puts a field's tag and length before what was written from start on.
func (w *protoWriter) enclose(field *protoField, start int) {
	var head [2 * binary.MaxVarintLen64]byte
	tag := protowire.AppendTag(head[:0], field.Number(), protowire.BytesType)
	w.out = slices.Insert(w.out, start, protowire.AppendVarint(tag, uint64(len(w.out)-start))...)
}

func (w *protoWriter) single(field *protoField, value gjson.Result, omitZero bool) error {
	start := len(w.out)
	if field.kind == protoreflect.MessageKind {
		err := w.message(field.message, value)
		w.enclose(field, start)
		return err
	}
	if w.out = protowire.AppendTag(w.out, field.Number(), field.wire); field.kind == protoreflect.GroupKind {
		err := w.message(field.message, value)
		w.out = protowire.AppendTag(w.out, field.Number(), protowire.EndGroupType)
		return err
	}
	zero, err := w.scalar(field, value)
	if zero && omitZero {
		w.out = w.out[:start]
	}
	return err
}

func (w *protoWriter) wellKnown(t *protoType, value gjson.Result) (err error) {
	if t.isWrapper() {
		return w.single(&t.fields[0], value, true)
	}
	if t.special == "Timestamp" {
		at, err := time.Parse(time.RFC3339, value.Str)
		if err != nil || at.Unix() < firstSecond || at.Unix() > lastSecond {
			return errors.New("expected a Timestamp such as 2026-12-31T08:00:00Z")
		}
		for i, count := range [...]int64{at.Unix(), int64(at.Nanosecond())} {
			if count != 0 {
				w.out = protowire.AppendVarint(protowire.AppendTag(w.out, protowire.Number(i+1), protowire.VarintType), uint64(count))
			}
		}
		return nil
	}
	// The library's own words would quote the value.
	message := dynamicpb.NewMessage(t.message)
	if (protojson.UnmarshalOptions{RecursionLimit: maxDepth, Resolver: t.types}).Unmarshal([]byte(value.Raw), message) != nil {
		return fmt.Errorf("it is not a valid %s", t.special)
	}
	w.out, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(w.out, message)
	return err
}
