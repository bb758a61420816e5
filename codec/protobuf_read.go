package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protoReader writes JSON straight from the wire. Building the library's dynamic message first
// would take ten times as long.
type protoReader struct {
	json         []byte
	limit, depth int
	// found holds the values of the messages being read, outermost first.
	found []occurrence
	// unknown is the first field met that the schema does not have.
	unknown error
}

// AppendJSON implements [Type].
func (t *protoType) AppendJSON(json, payload []byte) ([]byte, error) {
	r := protoReader{json: json, limit: len(json) + jsonLimit(payload), found: make([]occurrence, 0, 16)}
	err := r.message(t, payload)
	return r.json, cmp.Or(err, r.unknown)
}

func (r *protoReader) message(t *protoType, payload []byte) error {
	if len(r.json) > r.limit {
		return errTooLarge
	} else if r.depth++; r.depth > maxDepth {
		return errTooDeep
	}
	base := len(r.found)
	found, err := r.scan(t, payload)
	if err == nil && t.special != "" {
		err = r.wellKnown(t, found, payload)
	} else if err == nil {
		err = r.object(t, found)
	}
	r.found, r.depth = r.found[:base], r.depth-1
	return err
}

func (r *protoReader) object(t *protoType, found []occurrence) (err error) {
	r.json = append(r.json, '{')
	for i := range t.fields {
		var values []occurrence
		field := &t.fields[i]
		if values, found = valuesOf(i, found); len(values) == 0 && field.required {
			return inField(string(field.Name()), errRequired)
		} else if len(values) == 0 && field.optional {
			continue
		}
		switch r.json = append(separate(r.json), field.label...); {
		case field.isList:
			err = r.list(field, values)
		case field.isMap:
			err = r.entries(field.message, values)
		default:
			err = r.single(field, final(field, values))
		}
		if err != nil {
			return inField(string(field.Name()), err)
		}
	}
	r.json = append(r.json, '}')
	return nil
}

func (r *protoReader) list(field *protoField, values []occurrence) error {
	r.json = append(r.json, '[')
	for i, o := range values {
		for packed := o.bytes; !o.packed || len(packed) > 0; {
			item, size := o, 0
			if o.packed {
				if item, size = consume(packed, 0, field.wire); size < 0 {
					return errCutShort
				}
			}
			r.json, packed = separate(r.json), packed[size:]
			if err := r.single(field, item); err != nil {
				return inItem(i, err)
			} else if !o.packed {
				break
			}
		}
	}
	r.json = append(r.json, ']')
	return nil
}

// entries writes a map in the order of its keys, each with its last value.
func (r *protoReader) entries(entry *protoType, values []occurrence) error {
	type pair struct{ key, value occurrence }
	pairs, base := make([]pair, len(values)), len(r.found)
	for i, o := range values {
		found, err := r.scan(entry, o.bytes)
		if err != nil {
			return inItem(i, err)
		}
		keys, rest := valuesOf(0, found)
		pairs[i], r.found = pair{final(&entry.fields[0], keys), final(&entry.fields[1], rest)}, r.found[:base]
	}
	byKey := func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.key.number, b.key.number), bytes.Compare(a.key.bytes, b.key.bytes))
	}
	slices.SortStableFunc(pairs, byKey)
	r.json = append(r.json, '{')
	for i, p := range pairs {
		if i+1 < len(pairs) && byKey(p, pairs[i+1]) == 0 {
			continue
		}
		quotes := `"`
		if entry.fields[0].kind == protoreflect.StringKind {
			quotes = ""
		}
		r.json = append(separate(r.json), quotes...)
		err := r.single(&entry.fields[0], p.key)
		r.json = append(append(r.json, quotes...), ':')
		if err = cmp.Or(err, r.single(&entry.fields[1], p.value)); err != nil {
			return inItem(i, err)
		}
	}
	r.json = append(r.json, '}')
	return nil
}

func (r *protoReader) single(field *protoField, o occurrence) (err error) {
	switch field.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return r.message(field.message, o.bytes)
	case protoreflect.StringKind:
		r.json, err = AppendString(r.json, o.bytes)
	case protoreflect.BytesKind:
		r.json = appendBase64(r.json, o.bytes)
	case protoreflect.BoolKind:
		r.json = strconv.AppendBool(r.json, o.number != 0)
	case protoreflect.FloatKind:
		r.json = appendFloat(r.json, float64(math.Float32frombits(uint32(o.number))), 32)
	case protoreflect.DoubleKind:
		r.json = appendFloat(r.json, math.Float64frombits(o.number), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		r.json = strconv.AppendUint(r.json, o.number, 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		r.json = strconv.AppendUint(r.json, o.number&math.MaxUint32, 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		r.json = strconv.AppendInt(r.json, int64(o.number), 10)
	case protoreflect.Sint64Kind:
		r.json = strconv.AppendInt(r.json, protowire.DecodeZigZag(o.number), 10)
	case protoreflect.Sint32Kind:
		r.json = strconv.AppendInt(r.json, protowire.DecodeZigZag(o.number&math.MaxUint32), 10)
	case protoreflect.EnumKind:
		if symbol := field.Enum().Values().ByNumber(protoreflect.EnumNumber(o.number)); symbol != nil {
			r.json, err = AppendString(r.json, string(symbol.Name()))
			break
		}
		fallthrough
	default:
		r.json = strconv.AppendInt(r.json, int64(int32(o.number)), 10)
	}
	return err
}

// wellKnown leaves the rarer types to the library. An Any of a type that the schema lacks is written
// as the two fields that it is.
func (r *protoReader) wellKnown(t *protoType, found []occurrence, payload []byte) error {
	if t.isWrapper() {
		return r.single(&t.fields[0], final(&t.fields[0], found))
	}
	if t.special == "Timestamp" && len(t.fields) == 2 {
		first, second := valuesOf(0, found)
		seconds, nanos := int64(final(&t.fields[0], first).number), int64(int32(final(&t.fields[1], second).number))
		if seconds < firstSecond || seconds > lastSecond || nanos < 0 || nanos >= int64(time.Second) {
			return errors.New("it is not a valid Timestamp")
		}
		r.json = appendTime(r.json, seconds, nanos, time.RFC3339Nano)
		return nil
	}
	message := dynamicpb.NewMessage(t.message)
	var standard []byte
	err := proto.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(payload, message)
	if err == nil {
		standard, err = protojson.MarshalOptions{UseProtoNames: true, Resolver: t.types}.Marshal(message)
	}
	if err != nil && t.special == "Any" {
		return r.object(t, found)
	} else if err != nil {
		return fmt.Errorf("it is not a valid %s", t.special)
	}
	r.json, err = jsontext.AppendFormat(r.json, standard)
	return err
}
