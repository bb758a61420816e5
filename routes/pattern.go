package routes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Covers reports whether a subject pattern matches a subject, or every subject of another pattern.
func Covers(pattern, subject string) bool {
	return relate(pattern, subject, func(outer, inner string) bool {
		return outer == inner || outer == "*" && inner != ">"
	})
}

// Overlaps reports whether some subject matches both patterns.
func Overlaps(a, b string) bool {
	same := func(x, y string) bool { return x == y || x == "*" || y == "*" }
	return relate(a, b, same) || relate(b, a, same)
}

// relate walks two patterns token by token. A ">" in the first takes the rest of the second.
func relate(first, second string, agree func(a, b string) bool) bool {
	for {
		a, restA, moreA := strings.Cut(first, ".")
		b, restB, moreB := strings.Cut(second, ".")
		switch {
		case a == ">":
			return true
		case !agree(a, b) || moreA != moreB:
			return false
		case !moreA:
			return true
		}
		first, second = restA, restB
	}
}

// CheckFilter accepts any well-formed subject pattern.
func CheckFilter(pattern string) error {
	tokens := strings.Split(pattern, ".")
	for i, token := range tokens {
		switch {
		case token == "":
			return errors.New("a subject cannot start or end with a dot, or have two in a row")
		case strings.ContainsFunc(token, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
			return errors.New("a subject cannot contain spaces or control characters")
		case len(token) > 1 && strings.ContainsAny(token, "*>"), token == ">" && i < len(tokens)-1:
			return errors.New("* and > are whole tokens, and > comes last")
		}
	}
	return nil
}

// checkPattern accepts a subject pattern that stays clear of NATS's and Kanat's own subjects.
func checkPattern(pattern string) error {
	if err := CheckFilter(pattern); err != nil {
		return err
	}
	switch first, _, _ := strings.Cut(pattern, "."); {
	case first == "*" || first == ">":
		return errors.New("the first token must be plain text, so that data can never address NATS itself")
	case first[0] == '$' || first == "_INBOX":
		return fmt.Errorf("subjects under %s belong to NATS itself", first)
	case Overlaps(pattern, DeadSubjects), Overlaps(pattern, JournalSubjects):
		return fmt.Errorf("%s and %s hold Kanat's dead letters and state; start with another token", DeadSubjects, JournalSubjects)
	}
	return nil
}

// plainPrefix returns a pattern with all from its first wildcard on replaced by ">".
func plainPrefix(pattern string) string {
	if prefix, _, wild := strings.Cut(pattern, "*"); wild {
		return prefix + ">"
	}
	return pattern
}

// OverlapsAny reports whether a pattern shares a subject with one of several others.
func OverlapsAny(pattern string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return Overlaps(pattern, other) })
}

// AnyCovers reports whether one of the patterns, by itself, [Covers] a subject or a pattern.
func AnyCovers(patterns []string, subject string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Covers(pattern, subject) })
}
