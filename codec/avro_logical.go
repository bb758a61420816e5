package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// appendJSON writes the plain count for a time that its layout cannot hold, such as one past 9999.
func (c *avroClock) appendJSON(json []byte, count int64) []byte {
	seconds, nanos := count*int64(c.unit/time.Second), int64(0)
	if c.unit < time.Second {
		perSecond := int64(time.Second / c.unit)
		seconds, nanos = count/perSecond, count%perSecond*int64(c.unit)
	}
	if seconds <= firstSecond || seconds > lastSecond || c.layout == timeOfDayLayout && (count < 0 || count >= int64(day/c.unit)) {
		return strconv.AppendInt(json, count, 10)
	}
	return appendTime(json, seconds, nanos, c.layout)
}

// parse drops digits that are finer than the clock's unit.
func (c *avroClock) parse(text string) (int64, error) {
	parsed, err := time.Parse(c.layout, text)
	if err != nil {
		return 0, fmt.Errorf("expected a time such as %s", time.Date(2026, 12, 31, 8, 0, 0, 0, time.UTC).Format(c.layout))
	}
	switch {
	case c.layout == timeOfDayLayout:
		return int64(parsed.Sub(parsed.Truncate(day)) / c.unit), nil
	case c.unit == day:
		return parsed.Unix() / int64(day/time.Second), nil
	case c.unit == time.Millisecond:
		return parsed.UnixMilli(), nil
	case c.unit == time.Microsecond:
		return parsed.UnixMicro(), nil
	case !time.Unix(0, parsed.UnixNano()).Equal(parsed):
		return 0, errors.New("the time is out of range for nanoseconds")
	}
	return parsed.UnixNano(), nil
}

// appendDecimal takes an unscaled number in big-endian two's complement.
func appendDecimal(json, stored []byte, scale int) ([]byte, error) {
	for len(stored) > 1 && stored[0] == byte(int8(stored[1])>>7) {
		stored = stored[1:] // it only repeats the sign
	}
	var scratch [24]byte
	var digits []byte
	switch {
	case len(stored) == 0 || len(stored) > maxDigits/2:
		return json, fmt.Errorf("a decimal has no digits, or over %d", maxDigits)
	case len(stored) <= 8:
		value := int64(int8(stored[0]))
		for _, b := range stored[1:] {
			value = value<<8 | int64(b)
		}
		digits = strconv.AppendInt(scratch[:0], value, 10)
	default:
		value := new(big.Int).SetBytes(stored)
		if stored[0] >= 0x80 {
			value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
		}
		digits = value.Append(nil, 10)
	}
	if digits[0] == '-' {
		json, digits = append(json, '-'), digits[1:]
	}
	whole := max(len(digits)-scale, 0)
	if json = append(json, digits[:whole]...); whole == 0 {
		json = append(json, '0')
	}
	if scale > 0 {
		json = append(json, '.')
	}
	for range scale - len(digits) {
		json = append(json, '0')
	}
	return append(json, digits[whole:]...), nil
}

// parseDecimal undoes appendDecimal. It never rounds.
func parseDecimal(text string, n *avroNode) ([]byte, error) {
	number, err := exactNumber(text)
	if err != nil {
		return nil, err
	}
	number.Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n.scale)), nil)))
	value := number.Num()
	// A negative number takes the bits of its complement, and each takes one more for the sign.
	size := value.BitLen()/8 + 1
	if value.Sign() < 0 {
		size = new(big.Int).Not(value).BitLen()/8 + 1
	}
	if !number.IsInt() || len(strings.TrimPrefix(value.String(), "-")) > n.precision || n.size >= 0 && size > n.size {
		return nil, fmt.Errorf("the number does not fit a decimal of %d digits with %d after the point", n.precision, n.scale)
	}
	if size = max(size, n.size); value.Sign() < 0 {
		value.Add(value, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return value.FillBytes(make([]byte, size)), nil
}

func appendUUID(json, stored []byte) []byte {
	json = hex.AppendEncode(append(json, '"'), stored[:4])
	for _, group := range [...][]byte{stored[4:6], stored[6:8], stored[8:10], stored[10:]} {
		json = hex.AppendEncode(append(json, '-'), group)
	}
	return append(json, '"')
}

func parseUUID(text string) ([]byte, error) {
	stored, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(stored) != 16 || !bytes.EqualFold(appendUUID(nil, stored)[1:37], []byte(text)) {
		return nil, errors.New("expected a UUID")
	}
	return stored, nil
}

func appendDuration(json, stored []byte) []byte {
	for i, label := range [...]string{`{"months":`, `,"days":`, `,"millis":`} {
		json = strconv.AppendUint(append(json, label...), uint64(binary.LittleEndian.Uint32(stored[4*i:])), 10)
	}
	return append(json, '}')
}

func parseDuration(value gjson.Result) (stored []byte, _ error) {
	members := value.Map()
	for _, name := range []string{"months", "days", "millis"} {
		count, err := strconv.ParseUint(members[name].Raw, 10, 32)
		if err != nil || len(members) != 3 {
			return nil, errors.New("expected months, days and millis")
		}
		stored = binary.LittleEndian.AppendUint32(stored, uint32(count))
	}
	return stored, nil
}
