package daemon

import (
	"context"

	"kanat/bridge"
	"kanat/bridge/stage"
	"kanat/routes"
)

func (s *systems) build(route *routes.Route, monitor *bridge.Monitor) (*bridge.Route, error) {
	sink := s.nats.NewSink(&route.To, monitor)
	enrol := func(ctx context.Context, proposed bridge.FirstUse, positioned bool) (_ bridge.FirstUse, err error) {
		if proposed.Floor, err = sink.End(ctx); err != nil {
			return proposed, err
		}
		return s.nats.Enrol(ctx, route, route.To.Stream, proposed, positioned)
	}
	source, err := s.clusters[route.From.Kafka].NewSource(&route.From, enrol, monitor)
	if err != nil {
		return nil, err
	}
	var stages []bridge.Stage
	if route.Decode == routes.JSON {
		stages = append(stages, stage.DecodeJSON{})
	}
	return &bridge.Route{
		Source:    source,
		Stages:    append(stages, stage.NewSubject(&route.To.Subject)),
		Sink:      sink,
		Dead:      s.nats.NewDeadLetters(route),
		Monitor:   monitor,
		HoldAfter: route.HoldAfter,
	}, nil
}
