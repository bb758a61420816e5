package routes

import (
	"cmp"
	"strings"
	"time"
)

const (
	defaultBuffer      = 64 << 20
	defaultTimeout     = 5 * time.Second
	maxTimeout         = 10 * time.Minute
	defaultConcurrency = 64
	defaultMaxPending  = 10_000
)

func (v validator) fromCore(key string, route *Route, subject string) {
	from := &route.From
	v.filter(key, subject, checkPattern)
	from.Subject, from.Queue = subject, cmp.Or(from.Queue, v.config.Name+"."+route.ID)
	if CheckFilter(from.Queue) != nil || strings.ContainsAny(from.Queue, "*>") {
		v.addf(parentKey(key)+".queue", "a queue group's name has no spaces or wildcards, and no dot at either end")
	}
	if from.Buffer.Bytes = cmp.Or(from.Buffer.Bytes, defaultBuffer); from.Buffer.Bytes < 64<<10 {
		v.addf(parentKey(key)+".buffer", "must be 64KiB or more")
	}
}

// live checks what sets a route without a stream apart.
func (v validator) live(key string, route *Route) {
	if route.IsLive() {
		v.absent(key, "has no stream, and so no record of what it has delivered", "dedup")
	}
	switch route.Kind {
	case KafkaAsks:
		v.absent(key, "sends each record as one request", "from.pairs")
		v.deadline(key+".to.timeout", &route.To.Timeout)
		route.To.Concurrency = cmp.Or(route.To.Concurrency, defaultConcurrency)
		v.reply(key+".reply", route)
		v.writableCluster(key+".reply.kafka", route.Reply.Kafka)
		if route.Delivery == ExactlyOnce && route.Reply.Kafka != route.From.Kafka {
			v.addf(key+".delivery", "one transaction cannot span two clusters; remove the key")
		}
	case NATSAsks:
		v.deadline(key+".from.timeout", &route.From.Timeout)
		route.From.MaxAge, route.From.MaxPending = route.From.Timeout, cmp.Or(route.From.MaxPending, defaultMaxPending)
		v.reply(key+".reply", route)
	default:
		v.absent(key, "carries no requests", "reply")
	}
	if route.IsLive() && route.Kind != KafkaAsks {
		v.absent(key, "delivers at most once", "delivery")
	}
}

func (v validator) deadline(key string, timeout *Duration) {
	if timeout.Duration = cmp.Or(timeout.Duration, defaultTimeout); timeout.Duration > maxTimeout {
		v.addf(key, "must be %s or less", maxTimeout)
	}
}

func (v validator) reply(key string, route *Route) {
	reply := &route.Reply
	if !v.written(key) {
		v.addf(key, "is required, such as {kafka: main, topic: replies}")
	}
	reply.Kafka, reply.CorrelationHeader = cmp.Or(reply.Kafka, route.Cluster()), cmp.Or(reply.CorrelationHeader, "Correlation-Id")
	v.clusterName(key+".kafka", reply.Kafka)
	switch err := CheckTopic(reply.Topic); {
	case reply.Topic == "":
		v.addf(key+".topic", "is required")
	case err != nil:
		v.addf(key+".topic", "%v", err)
	case reply.Kafka == route.Cluster() && (route.From.Matches(reply.Topic) || route.To.Topic.Text == reply.Topic):
		v.addf(key+".topic", "holds the route's requests too; replies need a topic of their own")
	}
}

// queues refuses routes that would take each other's messages.
func (v validator) queues() {
	members := map[string][]*Route{}
	for _, route := range v.config.SortedRoutes() {
		queue := route.From.Queue
		if queue == "" {
			continue
		}
		for _, other := range members[queue] {
			if Overlaps(route.From.Subject, other.From.Subject) {
				v.addf("routes."+route.Name+".from.queue", "route %s is in this queue group too, on %s, so each would get only some of the messages; "+
					"give each its own", other.Name, other.From.Subject)
			}
		}
		members[queue] = append(members[queue], route)
	}
}
