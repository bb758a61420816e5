package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"kanat/routes"
)

// InspectFamily returns the topics that a route would read, or why it would be held.
func (c *Cluster) InspectFamily(ctx context.Context, from *routes.From) (topics, notes []string, err error) {
	layout, err := c.Layout(ctx)
	if err != nil {
		return nil, nil, err
	}
	topics, notes = slices.Sorted(maps.Keys(layout.Family(from))), layout.halves(from)
	if missing := layout.missing(from); len(missing) > 0 {
		err = fmt.Errorf("kafka cluster %s has no topic %s, or Kanat may not see it", c.name, strings.Join(missing, ", "))
	} else if len(topics) == 0 {
		notes = append(notes, "no topic matches yet; one is read from its start when it appears")
	}
	return topics, notes, err
}

// InspectTarget says what a route that writes here would meet, or why it would be held. It changes nothing.
func (c *Cluster) InspectTarget(ctx context.Context, route *routes.Route) (notes []string, err error) {
	names, id := route.FixedTopics(), ""
	switch {
	case route.Kind == routes.KafkaAsks:
		if names = []string{route.Reply.Topic}; route.RepliesInTransaction() {
			id = c.replyID(route)
		}
	case route.Kind == routes.FromStream:
		if names = append(names, routes.CheckpointTopic); route.Delivery != routes.AtLeastOnce {
			id = c.routeName(route)
		}
	case len(names) == 0:
		_, err := c.Layout(ctx)
		return nil, err
	}
	layout, err := c.findTopics(ctx, names, false)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch _, found := layout.Topics[name]; {
		case found:
		case name == routes.CheckpointTopic || c.config.CreateTopics:
			notes = append(notes, "topic "+name+" does not exist; Kanat will create it")
		default:
			return notes, c.errNoTopic(name)
		}
	}
	described, err := c.topicSettings(ctx, slices.Collect(maps.Keys(layout.Topics)))
	if settings := described[routes.CheckpointTopic]; settings != nil && settings["cleanup.policy"] != "compact" {
		notes = append(notes, "topic "+routes.CheckpointTopic+" should have cleanup.policy=compact, or an idle route's checkpoint expires")
	}
	if id == "" || err != nil {
		return notes, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.admin.FindTxnCoordinators(ctx, id).Error(); errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return notes, c.errNoTransactions(id, err)
	}
	return notes, nil
}
