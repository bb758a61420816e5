package codec

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protoType is one Protobuf message. Its JSON is the standard one, but with the fields' own names,
// zero values written out and 64-bit integers as numbers.
type protoType struct {
	message protoreflect.MessageDescriptor
	types   *dynamicpb.Types
	fields  []protoField
	// low finds a field's index plus one by its number, for the numbers that most fields have.
	low [64]int32
	// byName finds a field's index by its own name or its JSON name.
	byName    map[string]int
	hasOneofs bool
	// special is the name of a well-known type that has a JSON form of its own.
	special string
}

type protoField struct {
	protoreflect.FieldDescriptor
	// label is the name as it starts a JSON member.
	label                             string
	kind                              protoreflect.Kind
	wire                              protowire.Type
	isList, isMap, optional, required bool
	// oneof is the index of the field's oneof, or -1.
	oneof   int
	message *protoType
}

// typeOf compiles a message, and all that it contains, once.
func (p *protoFiles) typeOf(message protoreflect.MessageDescriptor) *protoType {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.compiled == nil {
		p.compiled, p.types = map[protoreflect.FullName]*protoType{}, dynamicpb.NewTypes(p.files)
	}
	return p.compile(message)
}

func (p *protoFiles) compile(message protoreflect.MessageDescriptor) *protoType {
	if known := p.compiled[message.FullName()]; known != nil {
		return known
	}
	t := &protoType{message: message, types: p.types, byName: map[string]int{}, fields: make([]protoField, message.Fields().Len())}
	p.compiled[message.FullName()] = t
	if name, found := strings.CutPrefix(string(message.FullName()), "google.protobuf."); found && wellKnown.MatchString(name) {
		t.special = name
	}
	for i := range t.fields {
		d := message.Fields().Get(i)
		t.fields[i] = protoField{
			FieldDescriptor: d, label: `"` + string(d.Name()) + `":`, kind: d.Kind(), wire: wireType(d.Kind()), oneof: -1,
			isList: d.IsList(), isMap: d.IsMap(), optional: d.HasPresence(), required: d.Cardinality() == protoreflect.Required,
		}
		if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			t.fields[i].oneof, t.hasOneofs = oneof.Index(), true
		}
		t.byName[d.JSONName()], t.byName[string(d.Name())] = i, i
		if int(d.Number()) < len(t.low) {
			t.low[d.Number()] = int32(i) + 1
		}
		if d.Message() != nil {
			t.fields[i].message = p.compile(d.Message())
		}
	}
	return t
}

var wellKnown = regexp.MustCompile(`^(Timestamp|Duration|FieldMask|Any|Struct|(|List|Bool|Bytes|String|Float|Double|U?Int(32|64))Value)$`)

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

func (t *protoType) Name() string { return string(t.message.FullName()) }

// index returns the place of a field among the message's, or -1.
func (t *protoType) index(number protowire.Number) int {
	if int(number) < len(t.low) {
		return int(t.low[number]) - 1
	} else if field := t.message.Fields().ByNumber(number); field != nil {
		return field.Index()
	}
	return -1
}

// indexes is the message's path within its file.
func (t *protoType) indexes() (path []int) {
	for d := protoreflect.Descriptor(t.message); d.Parent() != nil; d = d.Parent() {
		path = slices.Insert(path, 0, d.Index())
	}
	return path
}

// isWrapper is true for the well-known types that JSON has as their one value.
func (t *protoType) isWrapper() bool {
	return t.special != "" && len(t.fields) == 1 && t.fields[0].Name() == "value"
}
