package routes

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// CheckpointTopic is the one topic that Kanat keeps for itself.
const CheckpointTopic = "kanat-checkpoints"

var globPattern = regexp.MustCompile(`^[a-zA-Z0-9._*?-]{1,249}$`)

// Matches reports whether a topic belongs to the family that this end reads.
func (f *From) Matches(topic string) bool {
	if isInternal(topic) || matchesAny(f.Exclude, topic) {
		return false
	}
	return matchesAny(f.Topics, topic) || f.TopicRegex.anchored != nil && f.TopicRegex.anchored.MatchString(topic)
}

// NamedTopics returns the topics that the family lists by their full names.
func (f *From) NamedTopics() []string {
	return slices.DeleteFunc(slices.Clone(f.Topics), func(glob string) bool { return strings.ContainsAny(glob, "*?") })
}

// Family describes the family for a person.
func (f *From) Family() string {
	if len(f.Pairs) > 0 {
		return "the pairs " + strings.Join(f.Pairs, ", ")
	}
	parts := slices.Clone(f.Topics)
	if f.TopicRegex.Text != "" {
		parts = append(parts, "/"+f.TopicRegex.Text+"/")
	}
	if len(f.Exclude) > 0 {
		return strings.Join(parts, ", ") + " except " + strings.Join(f.Exclude, ", ")
	}
	return strings.Join(parts, ", ")
}

// CheckTopic returns why a route may not write to a topic of this name.
func CheckTopic(name string) error {
	switch {
	case !globPattern.MatchString(name) || strings.ContainsAny(name, "*?") || name == "." || name == "..":
		return fmt.Errorf("%.80q is not a legal topic name: Kafka allows up to 249 of a-z, A-Z, 0-9, . _ and -", name)
	case isInternal(name):
		return fmt.Errorf("topic %s is internal", name)
	}
	return nil
}

// isInternal knows the topics of Kafka, Schema Registry, Confluent's tools and Kanat.
func isInternal(topic string) bool {
	return strings.HasPrefix(topic, "__") || strings.HasPrefix(topic, "_confluent") ||
		topic == "_schemas" || topic == CheckpointTopic
}

func matchesAny(globs []string, topic string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, topic) // validation admits no malformed glob
		return matched
	})
}
