package daemon

import (
	"cmp"
	"fmt"

	"kanat/routes"
)

// describe words a route's ends and its guarantee.
func describe(route *routes.Route) RouteReport {
	from, to, reply := &route.From, &route.To, &route.Reply
	r := RouteReport{
		Name: route.Name,
		From: fmt.Sprintf("kafka %s: %s", from.Kafka, from.Family()),
		To:   fmt.Sprintf("kafka %s: %s, keyed by %s", to.Kafka, to.Topic.Text, cmp.Or(to.Key.Text, "Kafka-Key or else the subject")),
	}
	if reply.Topic != "" {
		r.Reply = fmt.Sprintf("kafka %s: %s, matched by %s", reply.Kafka, reply.Topic, reply.CorrelationHeader)
	}
	switch route.Kind {
	case routes.ToStream:
		r.To, r.Guarantee = fmt.Sprintf("stream %s: %s", to.Stream, to.Subject.Text), "stored once, each key in order; offsets move only after the stream confirms"
	case routes.ToCore:
		r.To, r.Guarantee = "core: "+to.Subject.Text, "at most once, to whoever is listening; offsets move before each publish"
	case routes.KafkaAsks:
		r.To = "request: " + to.Subject.Text
		r.Guarantee = fmt.Sprintf("an outcome for each request within %s of asking; after a crash the service may be asked twice", to.Timeout)
		if !route.RepliesInTransaction() {
			r.Guarantee += ", and the reply written twice"
		}
	case routes.FromCore:
		r.From, r.Guarantee = fmt.Sprintf("core: %s, in queue group %s", from.Subject, from.Queue), "at most once; what does not fit in the buffer is dropped and counted"
	case routes.NATSAsks:
		r.From, r.Guarantee = fmt.Sprintf("request: %s, in queue group %s", from.Subject, from.Queue), fmt.Sprintf("at most one reply to each request, within %s", from.Timeout)
	case routes.FromStream:
		switch r.From = fmt.Sprintf("stream %s: %s", from.Stream, from.Subject); {
		case route.Delivery == routes.AtLeastOnce:
			r.Guarantee = "at least once, each key in order; a failure can repeat the last batch"
		case route.Units != nil:
			r.Guarantee = fmt.Sprintf("each change of %d unit(s) once for read_committed readers, in order, committed with their state", len(route.Units))
		default:
			r.Guarantee = "once for read_committed readers, each key in order; acknowledged only after the commit"
		}
	}
	return r
}
