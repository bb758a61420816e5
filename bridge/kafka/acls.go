package kafka

import (
	"slices"
	"strings"

	"kanat/routes"
)

// ACL allows operations on a resource, in the words of Kafka's own tools.
type ACL struct {
	// Resource is topic, group or transactional-id, and Pattern is literal or prefixed.
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Pattern    string   `json:"pattern"`
	Operations []string `json:"operations"`
}

type acls []ACL

// allow takes a name with wildcards for all that starts as it does, which is as near as an ACL gets.
func (a *acls) allow(resource, name string, wild bool, operations ...string) {
	acl := ACL{Resource: resource, Name: name, Pattern: "literal"}
	if wild && name == "" {
		acl.Name = "*"
	} else if wild {
		acl.Pattern = "prefixed"
	}
	i := slices.IndexFunc(*a, func(b ACL) bool { return b.Resource == acl.Resource && b.Name == acl.Name && b.Pattern == acl.Pattern })
	if i < 0 {
		i, *a = len(*a), append(*a, acl)
	}
	(*a)[i].Operations = slices.Compact(slices.Sorted(slices.Values(append(operations, (*a)[i].Operations...))))
}

func (a *acls) topics(pattern, wildcards string, operations ...string) {
	if i := strings.IndexAny(pattern, wildcards); i >= 0 {
		a.allow("topic", pattern[:i], true, operations...)
	} else {
		a.allow("topic", pattern, false, operations...)
	}
}

// LeastACLs returns what a config's routes need in one cluster and, with letters, what kanat dead needs too.
func LeastACLs(config *routes.Config, cluster string, letters bool) []ACL {
	var a acls
	write := []string{"Write", "DescribeConfigs"}
	if config.Kafka[cluster].CreateTopics {
		write = append(write, "Create")
	}
	for _, route := range config.SortedRoutes() {
		id, from := config.Name+"."+route.ID, &route.From
		if from.Kafka == cluster {
			a.allow("group", from.Group, false, "Read")
			for _, glob := range from.Topics {
				a.topics(glob, "*?", "Read", "DescribeConfigs")
			}
			if from.TopicRegex.Text != "" {
				prefix, whole := from.TopicRegex.Prefix()
				a.allow("topic", prefix, !whole, "Read", "DescribeConfigs")
			}
		}
		if route.To.Kafka == cluster {
			topics := route.FixedTopics()
			if len(topics) == 0 {
				topics = []string{route.To.Topic.Text}
			}
			for _, topic := range topics {
				a.topics(topic, "{", slices.Clone(write)...)
			}
		}
		switch {
		case route.Kind == routes.FromStream && route.To.Kafka == cluster:
			a.allow("group", from.Group, false, "Read")
			a.allow("topic", routes.CheckpointTopic, false, "Read", "Write", "Create")
			if route.Delivery == routes.AtLeastOnce {
				break
			}
			if a.allow("transactional-id", id, false, "Write"); letters {
				a.allow("transactional-id", id+replaySuffix, false, "Write")
			}
		case route.Reply.Kafka != cluster:
		case route.Kind == routes.NATSAsks:
			a.allow("topic", route.Reply.Topic, false, "Read")
		default:
			if a.allow("topic", route.Reply.Topic, false, slices.Clone(write)...); route.RepliesInTransaction() {
				a.allow("transactional-id", id+".", true, "Write")
			}
		}
	}
	return a
}
