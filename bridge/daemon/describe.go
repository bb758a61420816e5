package daemon

import (
	"cmp"
	"fmt"

	"kanat/routes"
)

// ends words what a route reads and what it writes.
func ends(route *routes.Route) (source, destination string) {
	from, to := &route.From, &route.To
	source, destination = fmt.Sprintf("kafka %s: %s", from.Kafka, from.Family()), fmt.Sprintf("kafka %s: %s", to.Kafka, to.Topic.Text)
	end := "stream " + route.Stream()
	if route.Reply.Topic != "" {
		end = "request"
	} else if route.IsLive() {
		end = "core"
	}
	if from.Kafka == "" {
		return end + ": " + from.Subject, destination
	}
	return source, end + ": " + to.Subject.Text
}

func describe(route *routes.Route) RouteReport {
	r := RouteReport{Name: route.Name, Guarantee: guarantee(route)}
	if r.From, r.To = ends(route); route.To.Kafka != "" {
		r.To += ", keyed by " + cmp.Or(route.To.Key.Text, "Kafka-Key or else the subject")
	}
	if route.From.Queue != "" {
		r.From += ", in queue group " + route.From.Queue
	}
	if reply := &route.Reply; reply.Topic != "" {
		r.Reply = fmt.Sprintf("kafka %s: %s, matched by %s", reply.Kafka, reply.Topic, reply.CorrelationHeader)
	}
	return r
}

func guarantee(route *routes.Route) string {
	switch route.Kind {
	case routes.ToStream:
		return "stored once, each key in order; offsets move only after the stream confirms"
	case routes.ToCore:
		return "at most once, to whoever is listening; offsets move before each publish"
	case routes.FromCore:
		return "at most once; what does not fit in the buffer is dropped and counted"
	case routes.NATSAsks:
		return fmt.Sprintf("at most one reply to each request, within %s", route.From.Timeout)
	case routes.KafkaAsks:
		return fmt.Sprintf("an outcome for each request within %s of asking; after a crash the service may be asked twice%s",
			route.To.Timeout, map[bool]string{false: ", and the reply written twice"}[route.RepliesInTransaction()])
	}
	if route.Delivery == routes.AtLeastOnce {
		return "at least once, each key in order; a failure can repeat the last batch"
	} else if route.Units != nil {
		return fmt.Sprintf("each change of %d unit(s) once for read_committed readers, in order, committed with their state", len(route.Units))
	}
	return "once for read_committed readers, each key in order; acknowledged only after the commit"
}
