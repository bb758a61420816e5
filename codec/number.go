package codec

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

var errNotBase64 = errors.New("expected bytes in base64")

// exactNumber refuses a number whose digits would take long to work out.
func exactNumber(text string) (*big.Rat, error) {
	mantissa, exponent, scientific := strings.Cut(strings.ToLower(text), "e")
	if power, err := strconv.Atoi(exponent); len(mantissa) > 2*maxDigits || scientific && (err != nil || max(power, -power) > maxDigits) {
		return nil, fmt.Errorf("a number has over %d digits", maxDigits)
	}
	if number, ok := new(big.Rat).SetString(text); ok && strings.Trim(mantissa, "+-.0123456789") == "" && !strings.Contains(mantissa, "/") {
		return number, nil
	}
	return nil, errors.New("expected a number")
}

// parseWhole also takes a whole number written as 5.0 or 1e3, as some programs do.
func parseWhole(text string) (int64, bool) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole, true
	}
	number, err := exactNumber(text)
	if err != nil || !number.IsInt() || !number.Num().IsInt64() {
		return 0, false
	}
	return number.Num().Int64(), true
}

// parseFloat undoes appendFloat.
func parseFloat(text string, bits int) (float64, error) {
	number, err := strconv.ParseFloat(text, bits)
	if err != nil || strings.ContainsAny(text, "xX_") {
		return 0, fmt.Errorf("expected a number that fits %d bits", bits)
	}
	return number, nil
}
