package kafka

import (
	"fmt"
	"slices"
	"strings"

	"kanat/routes"
)

// Family returns the topics that a route reads. Of pairs, it takes only whole ones.
func (l Layout) Family(from *routes.From) map[string]Topic {
	family := map[string]Topic{}
	for name, topic := range l.Topics {
		if from.Matches(name) && l.missingHalf(from, name) == "" {
			family[name] = topic
		}
	}
	return family
}

// Pairs returns the pairs that a route reads.
func (l Layout) Pairs(from *routes.From) (pairs []string) {
	for name := range l.Family(from) {
		if pair, isMeta := strings.CutSuffix(name, routes.MetaSuffix); isMeta {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func (l Layout) missingHalf(from *routes.From, topic string) string {
	if _, other, _ := routes.PairOf(topic); len(from.Pairs) > 0 && (l.Topics[other].Partitions == 0 || !from.Matches(other)) {
		return other
	}
	return ""
}

// halves describes the pairs that a route leaves unread because one of their topics is missing.
func (l Layout) halves(from *routes.From) (notes []string) {
	for name := range l.Topics {
		if other := l.missingHalf(from, name); other != "" && from.Matches(name) {
			notes = append(notes, fmt.Sprintf("topic %s is half a pair; it is read once %s exists", name, other))
		}
	}
	slices.Sort(notes)
	return notes
}

// missing returns the topics that a route names in full and that do not exist.
func (l Layout) missing(from *routes.From) []string {
	return slices.DeleteFunc(from.NamedTopics(), func(name string) bool { return l.Topics[name].Partitions > 0 })
}
