package routes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one mistake in a routes file.
type Problem struct {
	Line    int    `json:"line"`
	Key     string `json:"key"`
	Message string `json:"message"`
}

// InvalidError lists every mistake in a routes file, in the order of their lines.
type InvalidError struct {
	File     string
	Problems []Problem
}

func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = fmt.Sprintf("%s:%d: %s", e.File, p.Line, strings.TrimPrefix(p.Key+": "+p.Message, ": "))
	}
	return strings.Join(lines, "\n")
}

// report gathers problems by key, such as routes.cameras.to.subject, and knows each key's line.
type report struct {
	lines    map[string]int
	faulty   map[string]bool
	problems []Problem
}

// addf records a problem, unless it only follows from one at or above the same key.
func (r *report) addf(key, format string, args ...any) {
	line := 0
	for above := key; above != ""; above = parentKey(above) {
		if r.faulty[above] {
			return
		}
		if line == 0 {
			line = r.lines[above]
		}
	}
	r.faulty[key] = true
	r.problems = append(r.problems, Problem{max(line, 1), key, fmt.Sprintf(format, args...)})
}

func (r *report) written(key string) bool { return r.lines[key] > 0 }

func (r *report) err(file string) error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return a.Line - b.Line })
	return &InvalidError{file, r.problems}
}

func parentKey(key string) string { return key[:max(strings.LastIndexByte(key, '.'), 0)] }

func childKey(parent, name string) string { return strings.TrimPrefix(parent+"."+name, ".") }

// closest returns the known name that the given one is probably a misspelling of.
func closest(name string, known []string) (string, bool) {
	best, bestDistance := "", min(len(name)/2, 2)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// suggest words the likely fix for an unknown name.
func suggest(name string, known []string) string {
	if meant, ok := closest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	if len(known) == 0 {
		return "none is defined"
	}
	return "choose from " + strings.Join(known, ", ")
}
