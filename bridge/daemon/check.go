package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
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
		reports[i] = RouteReport{
			Name:      route.Name,
			From:      fmt.Sprintf("kafka %s: %s", route.From.Kafka, route.From.Family()),
			To:        fmt.Sprintf("stream %s: %s", route.To.Stream, route.To.Subject.Text),
			Guarantee: "stored once, each key in order; offsets move only after the stream confirms",
		}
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
		checks.Go(func() {
			systems.checkFamily(ctx, &route.From, &reports[i])
			reports[i].add(systems.nats.Inspect(ctx, &route.To))
		})
	}
	checks.Wait()
	return reports, nil
}

func (r *RouteReport) add(notes []string, err error) {
	if r.Notes = append(r.Notes, notes...); err != nil {
		r.Errors = append(r.Errors, err.Error())
	}
}

func (s *systems) checkFamily(ctx context.Context, from *routes.From, report *RouteReport) {
	layout, err := s.clusters[from.Kafka].Layout(ctx)
	if err != nil {
		report.add(nil, err)
		return
	}
	report.Topics = slices.Sorted(maps.Keys(layout.Family(from)))
	missing := slices.DeleteFunc(from.NamedTopics(), func(name string) bool { return slices.Contains(report.Topics, name) })
	if len(missing) > 0 {
		report.add(nil, fmt.Errorf("kafka cluster %s has no topic %s, or Kanat may not see it", from.Kafka, strings.Join(missing, ", ")))
	} else if len(report.Topics) == 0 {
		report.add([]string{"no topic matches yet; one is read from its start when it appears"}, nil)
	}
}
