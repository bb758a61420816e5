package routes

import (
	"net/url"
	"unicode"
	"unicode/utf8"
)

// No escaped value looks like these, since "nu" and "em" are not hexadecimal.
const (
	nullToken  = "%null"
	emptyToken = "%empty"
)

// AppendToken escapes any bytes into exactly one subject token. Printable characters stay, except
// for those that mean something in a subject; every other byte becomes %XX.
func AppendToken(token, value []byte) []byte {
	if len(value) == 0 {
		return append(token, emptyToken...)
	}
	plain := 0
	for i := 0; i < len(value); {
		b := value[i]
		if b > ' ' && b < 0x7f && b != '.' && b != '*' && b != '>' && b != '%' {
			i++
			continue
		}
		if r, size := utf8.DecodeRune(value[i:]); size > 1 && unicode.IsPrint(r) {
			i += size
			continue
		}
		token = AppendPercent(append(token, value[plain:i]...), b)
		i++
		plain = i
	}
	return append(token, value[plain:]...)
}

// AppendPercent appends one byte as %XX.
func AppendPercent(text []byte, b byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(text, '%', digits[b>>4], digits[b&0xf])
}

// ParseToken undoes [AppendToken]. A token that is not well escaped, such as "50%", stands for itself.
func ParseToken(token string) (value string, null bool) {
	if token == nullToken || token == emptyToken {
		return "", token == nullToken
	}
	if value, err := url.PathUnescape(token); err == nil {
		return value, false
	}
	return token, false
}

// appendTopic keeps a topic's dots, except those that would make an empty token.
func appendTopic(subject, topic []byte) []byte {
	for i, b := range topic {
		if b == '.' && (i == 0 || i == len(topic)-1 || topic[i-1] == '.') {
			subject = AppendPercent(subject, b)
		} else {
			subject = append(subject, b)
		}
	}
	return subject
}
