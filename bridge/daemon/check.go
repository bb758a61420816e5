package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"kanat/bridge"
	"kanat/routes"
)

// RouteReport describes a route for kanat check.
type RouteReport struct {
	Name      string `json:"name"`
	From      string `json:"from"`
	To        string `json:"to"`
	Guarantee string `json:"guarantee"`
	// Topics, Notes and Errors come from the brokers. An error is what would hold the route, or
	// reject a topic's newest record; Tried counts those records.
	Tried  int      `json:"tried,omitempty"`
	Topics []string `json:"topics,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

// Check describes each route, reads its schema files and, with connect, holds it against the
// brokers. It changes nothing.
func (c *Console) Check(ctx context.Context, connect bool) []RouteReport {
	sorted := c.config.SortedRoutes()
	reports := make([]RouteReport, len(sorted))
	var checks sync.WaitGroup
	for i, route := range sorted {
		reports[i] = describe(route)
		if _, err := c.unmonitored(route); err != nil {
			reports[i].add(nil, err)
		} else if connect {
			checks.Go(func() { c.inspect(ctx, route, &reports[i]) })
		}
	}
	checks.Wait()
	return reports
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
	if route.Units != nil {
		report.Guarantee = fmt.Sprintf("each change of %d unit(s) once for read_committed readers, in order, committed with their state", len(route.Units))
	}
	if route.Delivery == routes.AtLeastOnce {
		report.Guarantee = "at least once, each key in order; a failure can repeat the last batch"
	}
	return report
}

func (c *Console) inspect(ctx context.Context, route *routes.Route, report *RouteReport) {
	if cluster := c.clusters[route.Cluster()]; route.From.Kafka != "" {
		topics, notes, err := cluster.InspectFamily(ctx, &route.From)
		report.Topics = topics
		report.add(notes, err)
	} else {
		report.add(cluster.InspectTarget(ctx, route))
	}
	report.add(c.nats.Inspect(ctx, route))
	if registry := c.registries[route.Cluster()]; registry != nil && (len(route.Decode) > 0 || route.Encode != nil) {
		report.add(nil, registry.Ping(ctx))
	}
	if len(report.Errors) == 0 {
		report.add(nil, c.tryNewest(ctx, route, report))
	}
}

func (c *Console) tryNewest(ctx context.Context, route *routes.Route, report *RouteReport) error {
	newest, err := c.Peek(ctx, route, "")
	if report.Tried = len(newest); err == nil {
		newest, err = c.Try(ctx, route, newest)
	}
	if errors.Is(err, bridge.ErrWaiting) {
		report.add([]string{err.Error()}, nil)
	} else if err != nil {
		return err
	}
	for _, m := range newest {
		if m.Fault != nil && !m.Fault.Routine {
			report.add(nil, fmt.Errorf("the newest message, %s/%d, would be a dead letter: %s: %w", m.Cursor, m.Position.Offset, m.Fault.Stage, m.Fault.Reason))
		}
	}
	return nil
}
