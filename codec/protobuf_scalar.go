package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scalar writes a value without its tag, and reports whether it is its type's zero.
func (w *protoWriter) scalar(field *protoField, value gjson.Result) (zero bool, err error) {
	if field.wire == protowire.BytesType {
		text := value.Str
		if value.Type != gjson.String {
			return false, fmt.Errorf("expected a string, not %s", classOf(value.Raw[0]))
		} else if field.kind == protoreflect.BytesKind {
			text, err = decodeAnyBase64(text)
		}
		w.out = protowire.AppendString(w.out, text)
		return text == "", err
	}
	number, err := wireNumber(field, value)
	switch field.wire {
	case protowire.Fixed32Type:
		w.out = protowire.AppendFixed32(w.out, uint32(number))
	case protowire.Fixed64Type:
		w.out = protowire.AppendFixed64(w.out, number)
	default:
		w.out = protowire.AppendVarint(w.out, number)
	}
	return number == 0, err
}

// decodeAnyBase64 takes both alphabets, padded or not, as Protobuf's JSON does.
func decodeAnyBase64(text string) (string, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	decoded, err := encoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return "", errNotBase64
	}
	return view(decoded), nil
}

// wireNumber also takes each as text, which is how a map's keys come.
func wireNumber(field *protoField, value gjson.Result) (uint64, error) {
	text, _ := Text(value)
	switch field.kind {
	case protoreflect.BoolKind:
		if text != "true" && text != "false" {
			return 0, errors.New("expected true or false")
		}
		return protowire.EncodeBool(text == "true"), nil
	case protoreflect.FloatKind:
		number, err := parseFloat(text, 32)
		return uint64(math.Float32bits(float32(number))), err
	case protoreflect.DoubleKind:
		number, err := parseFloat(text, 64)
		return math.Float64bits(number), err
	case protoreflect.EnumKind:
		if symbol := field.Enum().Values().ByName(protoreflect.Name(value.Str)); symbol != nil {
			return uint64(symbol.Number()), nil
		} else if value.Type != gjson.Number {
			return 0, fmt.Errorf("it is not a symbol of enum %s", field.Enum().FullName())
		}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		if number, err := strconv.ParseUint(text, 10, 64); err == nil {
			return number, nil
		}
	}
	number, whole := parseWhole(text)
	switch field.kind {
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		whole = whole && number >= 0
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		whole = whole && number == int64(uint32(number))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		whole = whole && number == int64(int32(number))
	}
	if !whole {
		return 0, fmt.Errorf("expected a whole number that fits type %s", field.kind)
	} else if field.kind == protoreflect.Sint32Kind || field.kind == protoreflect.Sint64Kind {
		return protowire.EncodeZigZag(number), nil
	}
	return uint64(number), nil
}
