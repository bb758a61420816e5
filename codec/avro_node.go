package codec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hamba/avro/v2"
)

// avroKind is a type together with its logical type. Where a union has several branches that can
// take a JSON value, the lowest kind does.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInteger
	avroDouble
	avroFloat
	avroDecimal
	avroEnum
	avroInstant
	avroUUID
	avroString
	avroBytes
	avroDuration
	avroRecord
	avroMap
	avroArray
	avroUnion
)

// jsonClass is a sort of JSON value, by its first byte; '0' stands for any number and 't' for a boolean.
type jsonClass byte

func classOf(first byte) jsonClass {
	switch first {
	case '"', '{', '[', 'n':
		return jsonClass(first)
	case 't', 'f':
		return 't'
	}
	return '0'
}

func (k avroKind) class() jsonClass { return jsonClass(`nt0000"""""{{{[?`[k]) }

// avroNode is one type of a compiled schema.
type avroNode struct {
	kind avroKind
	// name is a named type's full name, or else the type's own.
	name string
	// narrow is true for what is stored as an int, not a long.
	narrow bool
	// size is the length of what is stored as a fixed, or -1.
	size             int
	precision, scale int
	clock            *avroClock

	fields []avroField
	// symbols are in quotes. index finds a field or a symbol by its name.
	symbols []string
	index   map[string]int
	items   *avroNode

	branches []*avroNode
	// preferred lists the branches in the order that they are offered a JSON value.
	preferred []int
	// contested marks the branches whose JSON an earlier one in that order might take.
	contested []bool
}

type avroField struct {
	name string
	// label is the name as it starts a JSON member, with the comma before it.
	label string
	node  *avroNode
	// fallback is the default, in Avro's own JSON encoding.
	fallback string
}

// avroClock is how a date or time counts, and how it is written.
type avroClock struct {
	unit   time.Duration
	layout string
	stored avro.Type
}

const (
	localLayout     = "2006-01-02T15:04:05.999999999"
	timeOfDayLayout = "15:04:05.999999999"
	day             = 24 * time.Hour
)

func clockOf(logical string) *avroClock {
	family, unitName, _ := strings.Cut(strings.Replace(logical, "local-", "local", 1), "-")
	unit := map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}[unitName]
	switch {
	case logical == "date":
		return &avroClock{day, time.DateOnly, avro.Int}
	case logical == "time-millis":
		return &avroClock{unit, timeOfDayLayout, avro.Int}
	case logical == "time-micros":
		return &avroClock{unit, timeOfDayLayout, avro.Long}
	case family == "timestamp" && unit != 0:
		return &avroClock{unit, time.RFC3339Nano, avro.Long}
	case family == "localtimestamp" && unit != 0:
		return &avroClock{unit, localLayout, avro.Long}
	}
	return nil
}

// avroCompiler holds the named types met so far.
type avroCompiler map[string]*avroNode

func (c avroCompiler) compile(schema avro.Schema) *avroNode {
	if ref, ok := schema.(*avro.RefSchema); ok {
		schema = ref.Schema()
	}
	n := &avroNode{name: string(schema.Type()), size: -1, narrow: schema.Type() == avro.Int, index: map[string]int{}}
	if named, ok := schema.(avro.NamedSchema); ok {
		if n.name = reveal(named.FullName()); c[n.name] != nil {
			return c[n.name]
		}
		c[n.name] = n
	}
	n.kind = map[avro.Type]avroKind{
		avro.Boolean: avroBoolean, avro.Int: avroInteger, avro.Long: avroInteger, avro.Float: avroFloat, avro.Double: avroDouble,
		avro.String: avroString, avro.Bytes: avroBytes, avro.Fixed: avroBytes, avro.Enum: avroEnum,
		avro.Record: avroRecord, avro.Map: avroMap, avro.Array: avroArray, avro.Union: avroUnion,
	}[schema.Type()]
	switch s := schema.(type) {
	case *avro.PrimitiveSchema:
		n.applyLogical(s, s.Type())
	case *avro.FixedSchema:
		n.size = s.Size()
		n.applyLogical(s, s.Type())
	case *avro.EnumSchema:
		for i, symbol := range s.Symbols() {
			n.symbols, n.index[reveal(symbol)] = append(n.symbols, quote(reveal(symbol))), i
		}
	case *avro.ArraySchema:
		n.items = c.compile(s.Items())
	case *avro.MapSchema:
		n.items = c.compile(s.Values())
	case *avro.RecordSchema:
		for i, field := range s.Fields() {
			name := reveal(field.Name())
			fallback, _ := field.Prop(defaultProperty).(string)
			label := strings.Repeat(",", min(i, 1)) + quote(name) + ":"
			n.fields, n.index[name] = append(n.fields, avroField{name, label, c.compile(field.Type()), fallback}), i
		}
	case *avro.UnionSchema:
		for _, branch := range s.Types() {
			n.branches = append(n.branches, c.compile(branch))
		}
		n.rankBranches()
	}
	return n
}

// applyLogical ignores a logical type that does not fit, as the specification says to.
func (n *avroNode) applyLogical(schema avro.PropertySchema, stored avro.Type) {
	var logical string
	property, _ := schema.Prop(logicalProperty).(string)
	_, _ = fmt.Sscan(property, &logical, &n.precision, &n.scale) // without a name there is nothing to apply
	switch clock := clockOf(logical); {
	case clock != nil && clock.stored == stored:
		n.kind, n.clock = avroInstant, clock
	case n.kind != avroBytes:
	case logical == "decimal" && 0 <= n.scale && max(n.scale, 1) <= n.precision && n.precision <= maxDigits:
		n.kind = avroDecimal
	case logical == "uuid" && n.size == 16:
		n.kind = avroUUID
	case logical == "duration" && n.size == 12:
		n.kind = avroDuration
	}
}

func (n *avroNode) rankBranches() {
	for i := range n.branches {
		n.preferred = append(n.preferred, i)
	}
	slices.SortStableFunc(n.preferred, func(a, b int) int { return cmp.Compare(n.branches[a].kind, n.branches[b].kind) })
	n.contested = make([]bool, len(n.branches))
	for rank, i := range n.preferred {
		// Plain numbers keep their digits in whichever branch takes them.
		n.contested[i] = n.branches[i].kind > avroFloat && slices.ContainsFunc(n.preferred[:rank], func(earlier int) bool {
			return n.branches[earlier].kind.class() == n.branches[i].kind.class()
		})
	}
}

// has reports whether a union has a branch of a kind from first to last.
func (n *avroNode) has(first, last avroKind) bool {
	return slices.ContainsFunc(n.branches, func(b *avroNode) bool { return first <= b.kind && b.kind <= last })
}

// avroType is a compiled schema.
type avroType struct{ root *avroNode }

func (t avroType) Name() string { return t.root.name }

// isRaw is true for the one schema whose payloads the registry's serializers write with no length.
func (t avroType) isRaw() bool { return t.root.kind == avroBytes && t.root.size < 0 }
