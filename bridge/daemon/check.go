package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"kanat/routes"
)

// RouteReport describes a route for kanat check.
type RouteReport struct {
	Name      string `json:"name"`
	From      string `json:"from"`
	To        string `json:"to"`
	Guarantee string `json:"guarantee"`
	// Topics, Notes and Errors come from the brokers. An error is what would hold the route.
	Topics []string `json:"topics,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

// Check describes each route and, with connect, holds it against the brokers. It changes nothing.
func Check(ctx context.Context, config *routes.Config, connect bool) ([]RouteReport, error) {
	sorted := config.SortedRoutes()
	reports := make([]RouteReport, len(sorted))
	for i, route := range sorted {
		reports[i] = describe(route)
	}
	if !connect {
		return reports, nil
	}
	systems, err := newSystems(config, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer systems.close()
	var checks sync.WaitGroup
	for i, route := range sorted {
		checks.Go(func() { systems.inspect(ctx, route, &reports[i]) })
	}
	checks.Wait()
	return reports, nil
}

func (r *RouteReport) add(notes []string, err error) {
	if r.Notes = append(r.Notes, notes...); err != nil {
		r.Errors = append(r.Errors, err.Error())
	}
}

func describe(route *routes.Route) RouteReport {
	from, to := &route.From, &route.To
	if from.Kafka != "" {
		return RouteReport{
			Name:      route.Name,
			From:      fmt.Sprintf("kafka %s: %s", from.Kafka, from.Family()),
			To:        fmt.Sprintf("stream %s: %s", to.Stream, to.Subject.Text),
			Guarantee: "stored once, each key in order; offsets move only after the stream confirms",
		}
	}
	report := RouteReport{
		Name:      route.Name,
		From:      fmt.Sprintf("stream %s: %s", from.Stream, from.Subject),
		To:        fmt.Sprintf("kafka %s: %s, keyed by %s", to.Kafka, to.Topic.Text, cmp.Or(to.Key.Text, "Kafka-Key or else the subject")),
		Guarantee: "once for read_committed readers, each key in order; acknowledged only after the commit",
	}
	if route.Delivery == routes.AtLeastOnce {
		report.Guarantee = "at least once, each key in order; a failure can repeat the last batch"
	}
	return report
}

func (s *systems) inspect(ctx context.Context, route *routes.Route, report *RouteReport) {
	if cluster := s.clusters[route.Cluster()]; route.From.Kafka != "" {
		topics, notes, err := cluster.InspectFamily(ctx, &route.From)
		report.Topics = topics
		report.add(notes, err)
	} else {
		report.add(cluster.InspectTarget(ctx, route))
	}
	report.add(s.nats.Inspect(ctx, route))
}
