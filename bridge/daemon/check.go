package daemon

import (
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
	Reply     string `json:"reply,omitempty"`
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
		if err := c.compile(route); err != nil {
			reports[i].add(nil, err)
		} else if connect {
			checks.Go(func() { c.inspect(ctx, route, &reports[i]) })
		}
	}
	if checks.Wait(); c.config.Gateway != nil {
		reports = append(reports, c.checkGateway(ctx, connect))
	}
	return reports
}

func (r *RouteReport) add(notes []string, err error) {
	if r.Notes = append(r.Notes, notes...); err != nil {
		r.Errors = append(r.Errors, err.Error())
	}
}

func (c *Console) inspect(ctx context.Context, route *routes.Route, report *RouteReport) {
	if cluster := c.clusters[route.Cluster()]; route.From.Kafka != "" {
		topics, notes, err := cluster.InspectFamily(ctx, &route.From)
		report.Topics = topics
		report.add(notes, err)
	} else {
		report.add(cluster.InspectTarget(ctx, route))
	}
	switch replies := c.clusters[route.Reply.Kafka]; route.Kind {
	case routes.KafkaAsks:
		report.add(replies.InspectTarget(ctx, route))
	case routes.NATSAsks:
		_, notes, err := replies.InspectFamily(ctx, &routes.From{Topics: []string{route.Reply.Topic}})
		report.add(notes, err)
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
