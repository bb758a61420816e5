package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

var errCutShort = errors.New("the payload ends too soon")

// avroReader walks Avro bytes and writes JSON. It trusts no length, and allocates only for an error
// or where a union is ambiguous.
type avroReader struct {
	rest []byte
	json []byte
	// limit is the length that json may reach.
	limit int
	depth int
	// work is what the trials of ambiguous unions have left to spend.
	work int
}

// AppendJSON implements [Type].
func (t avroType) AppendJSON(json, payload []byte) ([]byte, error) {
	if t.isRaw() {
		return appendBase64(json, payload), nil
	}
	r := avroReader{rest: payload, json: json, limit: len(json) + jsonLimit(payload), work: maxWork(payload)}
	err := r.value(t.root)
	switch {
	case err != nil:
	case len(r.rest) > 0:
		err = fmt.Errorf("%d bytes are left over after the last field", len(r.rest))
	case len(r.json) > r.limit:
		err = errTooLarge
	}
	return r.json, err
}

func (r *avroReader) value(n *avroNode) error {
	switch n.kind {
	case avroNull:
		r.json = append(r.json, "null"...)
		return nil
	case avroInteger, avroInstant, avroEnum:
		return r.counted(n)
	case avroBoolean, avroFloat, avroDouble:
		return r.sized(n)
	case avroRecord, avroArray, avroMap:
		if r.depth++; r.depth > maxDepth {
			return errTooDeep
		}
		var err error
		if n.kind == avroRecord {
			err = r.record(n)
		} else {
			err = r.blocks(n)
		}
		r.depth--
		return err
	case avroUnion:
		return r.union(n)
	default:
		return r.octets(n)
	}
}

func (r *avroReader) long() (int64, error) {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // as most lengths, counts and branches are
		small := int64(r.rest[0])
		r.rest = r.rest[1:]
		return small>>1 ^ -(small & 1), nil
	}
	value, size := binary.Varint(r.rest)
	switch {
	case size == 0:
		return 0, errCutShort
	case size < 0:
		return 0, errors.New("a number overflows a long")
	}
	r.rest = r.rest[size:]
	return value, nil
}

// take returns the next size bytes or, for a negative size, as many as the length before them says.
func (r *avroReader) take(size int) ([]byte, error) {
	length := int64(size)
	if size < 0 {
		var err error
		if length, err = r.long(); err != nil {
			return nil, err
		} else if length < 0 {
			return nil, errors.New("a length is negative")
		}
	}
	if length > int64(len(r.rest)) {
		return nil, errCutShort
	}
	taken := r.rest[:length]
	r.rest = r.rest[length:]
	return taken, nil
}

func (r *avroReader) counted(n *avroNode) error {
	value, err := r.long()
	switch {
	case err != nil:
		return err
	case n.narrow && int64(int32(value)) != value:
		return errors.New("a number overflows an int")
	case n.kind == avroInteger:
		r.json = strconv.AppendInt(r.json, value, 10)
	case n.kind == avroInstant:
		r.json = n.clock.appendJSON(r.json, value)
	case value < 0 || value >= int64(len(n.symbols)):
		return fmt.Errorf("enum %s has no symbol number %d", n.name, value)
	default:
		r.json = append(r.json, n.symbols[value]...)
	}
	return nil
}

func (r *avroReader) sized(n *avroNode) error {
	stored, err := r.take([...]int{avroBoolean: 1, avroFloat: 4, avroDouble: 8}[n.kind])
	switch {
	case err != nil:
		return err
	case n.kind == avroFloat:
		r.json = appendFloat(r.json, float64(math.Float32frombits(binary.LittleEndian.Uint32(stored))), 32)
	case n.kind == avroDouble:
		r.json = appendFloat(r.json, math.Float64frombits(binary.LittleEndian.Uint64(stored)), 64)
	case stored[0] > 1:
		return errors.New("a boolean is neither 0 nor 1")
	default:
		r.json = strconv.AppendBool(r.json, stored[0] == 1)
	}
	return nil
}

func (r *avroReader) octets(n *avroNode) error {
	stored, err := r.take(n.size)
	if err != nil {
		return err
	}
	switch n.kind {
	case avroString:
		r.json, err = AppendString(r.json, stored)
	case avroDecimal:
		r.json, err = appendDecimal(r.json, stored, n.scale)
	case avroUUID:
		r.json = appendUUID(r.json, stored)
	case avroDuration:
		r.json = appendDuration(r.json, stored)
	default:
		r.json = appendBase64(r.json, stored)
	}
	return err
}

func (r *avroReader) record(n *avroNode) error {
	if len(r.json) > r.limit {
		return errTooLarge
	}
	r.json = append(r.json, '{')
	for i := range n.fields {
		field := &n.fields[i]
		r.json = append(r.json, field.label...)
		if err := r.value(field.node); err != nil {
			return inField(field.name, err)
		}
	}
	r.json = append(r.json, '}')
	return nil
}

// blocks reads an array or a map. A block with a negative count also states its size.
func (r *avroReader) blocks(n *avroNode) error {
	opening := byte(n.kind.class())
	r.json = append(r.json, opening)
	for index := 0; ; {
		count, err := r.long()
		if err != nil || count == 0 {
			r.json = append(r.json, opening+2) // the closing bracket
			return err
		}
		stated, size := count < 0, int64(0)
		if stated {
			if size, err = r.long(); err != nil {
				return err
			}
			count = -max(count, -math.MaxInt64)
		}
		if count > int64(r.limit-len(r.json)) {
			return errTooLarge
		}
		before := len(r.rest)
		for ; count > 0; count, index = count-1, index+1 {
			if err := r.entry(n, index); err != nil {
				return err
			}
		}
		if stated && size != int64(before-len(r.rest)) {
			return errors.New("a block is not of the size that it states")
		}
	}
}

func (r *avroReader) entry(n *avroNode, index int) (err error) {
	if len(r.json) > r.limit {
		return errTooLarge
	}
	if r.json = separate(r.json); n.kind == avroMap {
		var key []byte
		if key, err = r.take(-1); err == nil {
			r.json, err = AppendString(r.json, key)
		}
		r.json = append(r.json, ':')
	}
	if err == nil {
		err = r.value(n.items)
	}
	if err != nil {
		return inItem(index, err)
	}
	return nil
}

// union writes the value bare, unless that would be read back as another branch.
func (r *avroReader) union(n *avroNode) error {
	index, err := r.long()
	if err != nil {
		return err
	}
	if index < 0 || index >= int64(len(n.branches)) {
		return fmt.Errorf("the union has no branch number %d", index)
	}
	branch, start := n.branches[index], len(r.json)
	if err := r.value(branch); err != nil {
		return err
	}
	written := r.json[start:]
	switch class := classOf(written[0]); {
	case class != branch.kind.class(), n.contested[index], class == '{' && bytes.HasPrefix(written, []byte(`{"`+branchMark)):
		return r.tagIfMistaken(n, int(index), start)
	case class == '0' && branch.kind != avroInteger && n.has(avroInteger, avroInteger) && !bytes.ContainsAny(written, ".e"):
		r.json = append(r.json, ".0"...)
	}
	return nil
}

func (r *avroReader) tagIfMistaken(n *avroNode, index, start int) error {
	written := string(r.json[start:])
	trial := newAvroWriter(nil, r.work)
	err := trial.union(n, parseJSON(written))
	if r.work = trial.work; r.work < 0 {
		return errTooMuchWork
	}
	if chosen, _ := binary.Varint(trial.out); err != nil || int(chosen) != index {
		r.json = append(r.json[:start], "{"+quote(branchMark+n.branches[index].name)+":"+written+"}"...)
	}
	return nil
}
