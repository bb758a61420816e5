package daemon

import (
	"context"

	"kanat/bridge"
	"kanat/bridge/asutp"
	"kanat/bridge/kafka"
	"kanat/bridge/stage"
	"kanat/routes"
)

// stages returns a route that can process messages, but has no ends yet.
func (s *systems) stages(route *routes.Route, monitor *bridge.Monitor) (*bridge.Route, error) {
	stages, err := stage.Build(route, s.registries, monitor)
	built := &bridge.Route{Stages: stages, Monitor: monitor, HoldAfter: route.HoldAfter, MaxAge: route.From.MaxAge.Duration}
	if route.Units != nil {
		built.Join = asutp.NewUnits(route)
	} else if route.ASUTP != nil && err == nil {
		built.Join, err = asutp.NewSignals(route, s.newLibrary(route, monitor))
	}
	return built, err
}

func (s *systems) newLibrary(route *routes.Route, monitor *bridge.Monitor) *asutp.Library {
	cluster := s.clusters[route.From.Kafka]
	library := &asutp.Library{
		Config: route.ASUTP, Follow: cluster.Follow, Copies: s.nats.NewTagCopies(route, s.readOnly), Monitor: monitor,
		NewReader: func() (asutp.Reader, error) { return stage.NewReader(route, s.registries) },
	}
	cluster.OnLayout(func(layout kafka.Layout, err error) {
		if err == nil {
			library.Keep(layout.Pairs(&route.From))
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.libraries = append(s.libraries, library)
	return library
}

func (s *systems) build(route *routes.Route, monitor *bridge.Monitor) (*bridge.Route, error) {
	built, err := s.stages(route, monitor)
	if err != nil {
		return nil, err
	}
	built.Dead, built.Holds = s.nats.NewDeadLetters(route), s.nats.Holds(route)
	if route.Remembers() {
		built.Memory = stage.NewMemory(route, s.nats.NewJournal(route), monitor)
	}
	if route.From.Kafka != "" {
		return built, s.kafkaToStream(route, built)
	}
	return built, s.streamToKafka(route, built)
}

func (s *systems) kafkaToStream(route *routes.Route, built *bridge.Route) (err error) {
	sink := s.nats.NewSink(route, built.Monitor)
	enrol := func(ctx context.Context, proposed bridge.FirstUse, positioned bool) (_ bridge.FirstUse, err error) {
		if proposed.Floor, err = sink.End(ctx); err != nil {
			return proposed, err
		}
		return s.nats.Enrol(ctx, route, route.To.Stream, proposed, positioned)
	}
	built.Sink = sink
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
	kept, _ := built.Join.(bridge.Kept)
	built.Sink = cluster.NewSink(route, kept)
	return nil
}
