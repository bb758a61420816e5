package natsio

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"strings"
	"unicode/utf8"

	"kanat/routes"
)

// A header value that NATS would alter is written after one of these marks.
const (
	valueMark = "=?"
	nullValue = valueMark + "null"
	base64Val = valueMark + "b64:"
)

// escapedName starts the name of a header that NATS would refuse or obey, or that Kanat uses.
const escapedName = "Kafka-Header-"

// serverPrefix may appear nowhere in a record's headers: nats-server 2.10 gives up looking for
// Nats-Msg-Id when it first meets that text inside another header.
const serverPrefix = "Nats-"

func appendValue(text, value []byte) []byte {
	switch {
	case value == nil:
		return append(text, nullValue...)
	case isPlainValue(value):
		return append(text, value...)
	}
	return base64.StdEncoding.AppendEncode(append(text, base64Val...), value)
}

func isPlainValue(value []byte) bool {
	for _, b := range value {
		if b < ' ' || b == 0x7f {
			return false
		}
	}
	return len(value) == 0 || value[0] != ' ' && value[len(value)-1] != ' ' && utf8.Valid(value) &&
		!bytes.HasPrefix(value, []byte(valueMark)) && !bytes.Contains(value, []byte(serverPrefix))
}

// parseValue undoes appendValue. Text that no escaping could have produced stands for itself.
func parseValue(text string) []byte {
	if text == nullValue {
		return nil
	}
	if encoded, marked := strings.CutPrefix(text, base64Val); marked {
		if value, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return value
		}
	}
	return append([]byte{}, text...)
}

func escapeName(name string) string {
	if name != "" && !isReserved(name) && !strings.ContainsFunc(name, isIllegalInName) {
		return name
	}
	escaped := []byte(escapedName)
	for i := range len(name) {
		if b := name[i]; isIllegalInName(rune(b)) || b == '%' || strings.HasSuffix(name[:i+1], serverPrefix) {
			escaped = routes.AppendPercent(escaped, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

func parseName(name string) string {
	if escaped, marked := strings.CutPrefix(name, escapedName); marked {
		if original, err := url.PathUnescape(escaped); err == nil {
			return original
		}
	}
	return name
}

// isReserved includes Status, which makes nats.go take an empty message for a control message.
func isReserved(name string) bool {
	family, _, dashed := strings.Cut(name, "-")
	return strings.EqualFold(name, "Status") || strings.Contains(name, serverPrefix) ||
		dashed && (strings.EqualFold(family, "Nats") || strings.EqualFold(family, "Kafka") || strings.EqualFold(family, "Kanat"))
}

func isIllegalInName(r rune) bool {
	return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}
