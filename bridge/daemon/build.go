package daemon

import (
	"context"

	"kanat/bridge"
	"kanat/bridge/stage"
	"kanat/routes"
)

func (s *systems) build(route *routes.Route, monitor *bridge.Monitor) (*bridge.Route, error) {
	built := &bridge.Route{
		Dead: s.nats.NewDeadLetters(route), Monitor: monitor, HoldAfter: route.HoldAfter, MaxAge: route.From.MaxAge.Duration,
	}
	if route.Decode == routes.JSON {
		built.Stages = append(built.Stages, stage.DecodeJSON{})
	}
	if route.From.Kafka != "" {
		return built, s.kafkaToStream(route, built)
	}
	return built, s.streamToKafka(route, built)
}

func (s *systems) kafkaToStream(route *routes.Route, built *bridge.Route) (err error) {
	sink := s.nats.NewSink(&route.To, built.Monitor)
	enrol := func(ctx context.Context, proposed bridge.FirstUse, positioned bool) (_ bridge.FirstUse, err error) {
		if proposed.Floor, err = sink.End(ctx); err != nil {
			return proposed, err
		}
		return s.nats.Enrol(ctx, route, route.To.Stream, proposed, positioned)
	}
	built.Sink, built.Stages = sink, append(built.Stages, stage.NewSubject(&route.To.Subject))
	built.Source, err = s.clusters[route.From.Kafka].NewSource(&route.From, enrol, built.Monitor)
	return err
}

func (s *systems) streamToKafka(route *routes.Route, built *bridge.Route) error {
	cluster := s.clusters[route.To.Kafka]
	election, err := cluster.NewElection(route.From.Group, built.Monitor)
	if err != nil {
		return err
	}
	built.Source = s.nats.NewSource(route, election, built.Monitor)
	built.Sink, built.Stages = cluster.NewSink(route), append(built.Stages, stage.NewTopic(&route.To))
	return nil
}
