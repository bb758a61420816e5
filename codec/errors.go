package codec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The limits on one payload, and on one schema.
const (
	maxDepth = 200
	// A payload's JSON may take minJSONLimit and maxExpansion times its size, up to maxJSONLimit.
	minJSONLimit = 1 << 20
	maxExpansion = 200
	maxJSONLimit = 64 << 20
	// maxDigits bounds a decimal's precision and exponent.
	maxDigits = 1000
)

var (
	errTooDeep  = fmt.Errorf("it is nested more than %d deep", maxDepth)
	errTooLarge = fmt.Errorf("as JSON it would take over %d times its size, or over %d MiB", maxExpansion, maxJSONLimit>>20)
	// ErrUnknownField comes with JSON that is whole but for a field which the schema does not have.
	ErrUnknownField = errors.New("the schema does not have it, so converting would lose it")
)

func jsonLimit(payload []byte) int { return min(minJSONLimit+maxExpansion*len(payload), maxJSONLimit) }

// OutageError is a failure of the registry or of the config. It says nothing about the payload.
type OutageError struct{ Err error }

func (e *OutageError) Error() string { return e.Err.Error() }
func (e *OutageError) Unwrap() error { return e.Err }

// fieldError says where in a payload something is wrong. It never quotes a value.
type fieldError struct {
	// steps are gathered on the way out, innermost first.
	steps []string
	err   error
}

func (e *fieldError) Error() string {
	const shown = 12
	steps := slices.Clone(e.steps)
	if slices.Reverse(steps); len(steps) > shown {
		steps = append(steps[:shown], "…")
	}
	return fmt.Sprintf("field %.300s: %v", strings.Join(steps, "."), e.err)
}

func (e *fieldError) Unwrap() error { return e.err }

func inField(name string, err error) error {
	located, ok := errors.AsType[*fieldError](err)
	if !ok {
		located = &fieldError{err: err}
	}
	located.steps = append(located.steps, strings.Clone(name))
	return located
}

func inItem(index int, err error) error { return inField(strconv.Itoa(index), err) }
