package codec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// occurrence is one value of a field as it stands on the wire.
type occurrence struct {
	field  int32
	packed bool
	number uint64
	bytes  []byte
}

// consume reads one value. A negative size is an error.
func consume(payload []byte, number protowire.Number, wire protowire.Type) (o occurrence, size int) {
	switch wire {
	case protowire.VarintType:
		o.number, size = protowire.ConsumeVarint(payload)
	case protowire.Fixed64Type:
		o.number, size = protowire.ConsumeFixed64(payload)
	case protowire.Fixed32Type:
		narrow, used := protowire.ConsumeFixed32(payload)
		o.number, size = uint64(narrow), used
	case protowire.BytesType:
		o.bytes, size = protowire.ConsumeBytes(payload)
	case protowire.StartGroupType:
		o.bytes, size = protowire.ConsumeGroup(number, payload)
	default:
		size = -1
	}
	return o, size
}

// scan appends a message's values to the reader's, in the order of the message's fields, and returns them.
func (r *protoReader) scan(t *protoType, payload []byte) ([]occurrence, error) {
	base, sorted := len(r.found), true
	for len(payload) > 0 {
		number, wire, tagSize := protowire.ConsumeTag(payload)
		if tagSize < 0 || number > protowire.MaxValidNumber {
			return nil, errNotProtobuf
		}
		o, size := consume(payload[tagSize:], number, wire)
		index := t.index(number)
		if index < 0 {
			if size < 0 {
				return nil, errNotProtobuf
			} else if r.unknown == nil {
				r.unknown = fmt.Errorf("field number %d of %s: %w", number, t.Name(), ErrUnknownField)
			}
			payload = payload[tagSize+size:]
			continue
		}
		field := &t.fields[index]
		o.field, o.packed = int32(index), wire != field.wire
		if o.packed && (!field.isList || wire != protowire.BytesType || field.wire == protowire.StartGroupType) {
			return nil, inField(string(field.Name()), fmt.Errorf("it is not of type %s", field.kind))
		} else if size < 0 {
			return nil, inField(string(field.Name()), errCutShort)
		}
		sorted = sorted && (len(r.found) == base || r.found[len(r.found)-1].field <= o.field)
		r.found, payload = append(r.found, o), payload[tagSize+size:]
	}
	found := r.found[base:]
	if t.hasOneofs {
		found = t.lastOfEachOneof(found)
	}
	if !sorted {
		slices.SortStableFunc(found, func(a, b occurrence) int { return cmp.Compare(a.field, b.field) })
	}
	return found, nil
}

var errNotProtobuf = errors.New("it is not Protobuf, or it is cut short")

// lastOfEachOneof drops the values that a later member of their oneof has replaced.
func (t *protoType) lastOfEachOneof(found []occurrence) []occurrence {
	const unset, replaced = 0, -1
	var few [8]int32
	chosen := append(few[:0], make([]int32, t.message.Oneofs().Len())...)
	kept := len(found)
	for _, o := range slices.Backward(found) {
		if oneof := t.fields[o.field].oneof; oneof >= 0 && chosen[oneof] == unset {
			chosen[oneof] = o.field + 1
		} else if oneof >= 0 && chosen[oneof] != o.field+1 {
			chosen[oneof] = replaced
			continue
		}
		kept--
		found[kept] = o
	}
	return found[kept:]
}

// final returns what a field that is not repeated comes to: its last value or, for a message, all
// of them merged.
func final(field *protoField, values []occurrence) (o occurrence) {
	if len(values) > 0 && (len(values) == 1 || field.message == nil) {
		return values[len(values)-1]
	}
	for _, part := range values {
		o.bytes = append(o.bytes, part.bytes...)
	}
	return o
}

// valuesOf splits off the values of the field that comes first.
func valuesOf(index int, found []occurrence) (values, rest []occurrence) {
	count := 0
	for count < len(found) && int(found[count].field) == index {
		count++
	}
	return found[:count], found[count:]
}
