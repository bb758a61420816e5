package codec

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
)

// branchMark starts the one member of an object that names a union's branch. No Avro name has it.
const branchMark = "$"

var errTooMuchWork = errors.New("its unions or its nesting take too much work to resolve")

// maxWork is counted in bytes of JSON looked at.
func maxWork(payload []byte) int { return 16<<20 + maxDepth*len(payload) }

// avroWriter turns JSON into Avro. hamba writes each number, but cannot take back a failed trial of
// a union's branch, so the payload is put together here.
type avroWriter struct {
	out     []byte
	numbers *avro.Writer
	// members holds the values of the records being written, in the order of their fields.
	members     []gjson.Result
	work, depth int
	// inDefault is true within a field's default, where a string's characters stand for bytes.
	inDefault bool
}

func newAvroWriter(out []byte, work int) *avroWriter {
	return &avroWriter{out: out, work: work, numbers: avro.NewWriter(nil, 16), members: make([]gjson.Result, 0, 8)}
}

func parseJSON(json string) gjson.Result { return gjson.Parse(strings.TrimSpace(json)) }

// AppendEncoded implements [Type].
func (t avroType) AppendEncoded(out, json []byte) ([]byte, error) {
	w, value := newAvroWriter(out, maxWork(json)), parseJSON(view(json))
	if t.isRaw() {
		stored, err := w.parseOctets(t.root, value)
		return append(out, stored...), err
	}
	err := w.value(t.root, value)
	return w.out, err
}

func (w *avroWriter) long(value int64) {
	w.numbers.WriteLong(value)
	w.keep()
}

func (w *avroWriter) keep() {
	w.out = append(w.out, w.numbers.Buffer()...)
	w.numbers.Reset(nil)
}

func (w *avroWriter) value(n *avroNode, value gjson.Result) error {
	if w.work -= len(value.Raw) + 16; w.work < 0 {
		return errTooMuchWork
	}
	if n.kind == avroUnion {
		return w.union(n, value)
	}
	if class := classOf(value.Raw[0]); class != n.kind.class() && !w.alsoTakes(n, class) {
		return fmt.Errorf("expected %s, not %s", n.name, class)
	}
	switch n.kind {
	case avroNull:
	case avroBoolean:
		w.numbers.WriteBool(value.Bool())
		w.keep()
	case avroInteger, avroInstant, avroEnum:
		return w.counted(n, value)
	case avroFloat, avroDouble:
		return w.float(n, value)
	case avroString:
		w.text(value.Str)
	case avroRecord, avroArray, avroMap:
		return w.nested(n, value)
	default:
		stored, err := w.parseOctets(n, value)
		if n.size < 0 {
			w.long(int64(len(stored)))
		} else if err == nil && len(stored) != n.size {
			return fmt.Errorf("%s takes %d bytes, not %d", n.name, n.size, len(stored))
		}
		w.out = append(w.out, stored...)
		return err
	}
	return nil
}

// alsoTakes lets in a time as its count, and a number as text, which is how JavaScript keeps it exact.
func (w *avroWriter) alsoTakes(n *avroNode, class jsonClass) bool {
	return class == '0' && n.kind == avroInstant || class == '"' && (n.kind.class() == '0' || w.inDefault && n.kind == avroDuration)
}

func (c jsonClass) String() string {
	return map[jsonClass]string{'n': "null", 't': "a boolean", '0': "a number", '"': "a string", '[': "a list", '{': "an object"}[c]
}

func (w *avroWriter) text(text string) {
	w.long(int64(len(text)))
	w.out = append(w.out, text...)
}

func (w *avroWriter) counted(n *avroNode, value gjson.Result) (err error) {
	var count int64
	switch text, _ := Text(value); {
	case n.kind == avroEnum:
		index, found := n.index[text]
		if !found {
			return fmt.Errorf("it is not a symbol of enum %s", n.name)
		}
		count = int64(index)
	case n.kind == avroInstant && value.Type == gjson.String:
		count, err = n.clock.parse(text)
	default:
		var whole bool
		if count, whole = parseWhole(text); !whole {
			return fmt.Errorf("expected a whole number that fits type %s", n.name)
		}
	}
	if n.narrow && int64(int32(count)) != count {
		return errors.New("expected a whole number that fits type int")
	}
	w.long(count)
	return err
}

func (w *avroWriter) float(n *avroNode, value gjson.Result) error {
	bits := 64
	if n.kind == avroFloat {
		bits = 32
	}
	text, _ := Text(value)
	number, err := parseFloat(text, bits)
	if err != nil {
		return err
	}
	if bits == 32 {
		w.numbers.WriteFloat(float32(number))
	} else {
		w.numbers.WriteDouble(number)
	}
	w.keep()
	return nil
}

func (w *avroWriter) parseOctets(n *avroNode, value gjson.Result) (stored []byte, err error) {
	switch text, _ := Text(value); {
	case w.inDefault && value.Type == gjson.String:
		for _, r := range text {
			stored = append(stored, byte(r))
		}
		return stored, nil
	case n.kind == avroDecimal:
		return parseDecimal(text, n)
	case n.kind == avroUUID:
		return parseUUID(text)
	case n.kind == avroDuration:
		return parseDuration(value)
	}
	if stored, err = base64.StdEncoding.Strict().DecodeString(value.Str); err != nil || value.Type != gjson.String {
		return nil, errNotBase64
	}
	return stored, nil
}

func (w *avroWriter) nested(n *avroNode, value gjson.Result) error {
	if w.depth++; w.depth > maxDepth {
		return errTooDeep
	}
	defer func() { w.depth-- }()
	if n.kind == avroRecord {
		return w.record(n, value)
	}
	start, count := len(w.out), 0
	for key, item := range value.ForEach {
		if n.kind == avroMap {
			w.text(key.Str)
		}
		if err := w.value(n.items, item); err != nil {
			return inItem(count, err)
		}
		count++
	}
	if count > 0 {
		w.numbers.WriteLong(int64(count))
		w.out = slices.Insert(w.out, start, w.numbers.Buffer()...)
		w.numbers.Reset(nil)
	}
	w.long(0)
	return nil
}

func (w *avroWriter) record(n *avroNode, value gjson.Result) error {
	base, next := len(w.members), 0
	w.members, w.work = append(w.members, make([]gjson.Result, len(n.fields))...), w.work-len(n.fields)
	defer func() { w.members = w.members[:base] }()
	for key, member := range value.ForEach {
		index, found := next, next < len(n.fields) && n.fields[next].name == key.Str
		if !found {
			index, found = n.index[key.Str]
		}
		if !found {
			return inField(key.Str, ErrUnknownField)
		} else if w.members[base+index].Exists() {
			return inField(key.Str, errors.New("it is given twice"))
		}
		w.members[base+index], next = member, index+1
	}
	for i := range n.fields {
		if err := w.field(&n.fields[i], w.members[base+i]); err != nil {
			return inField(n.fields[i].name, err)
		}
	}
	return nil
}

func (w *avroWriter) field(field *avroField, value gjson.Result) error {
	if value.Exists() {
		return w.value(field.node, value)
	}
	if field.fallback == "" && field.node.kind != avroNull && !field.node.has(avroNull, avroNull) {
		return errors.New("it is missing, and has no default")
	}
	defer func(was bool) { w.inDefault = was }(w.inDefault)
	w.inDefault = true
	if err := w.value(field.node, parseJSON(cmp.Or(field.fallback, "null"))); err != nil {
		return fmt.Errorf("it is missing, and its default is unusable: %w", err)
	}
	return nil
}
