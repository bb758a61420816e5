package daemon

import (
	"cmp"
	"context"

	"kanat/bridge"
	"kanat/bridge/asutp"
	"kanat/bridge/kafka"
	"kanat/bridge/natsio"
	"kanat/bridge/stage"
	"kanat/routes"
)

// compile fails if a route's files are unusable. It starts nothing.
func (s *systems) compile(route *routes.Route) error {
	_, err := stage.Build(route, s.registries, nil)
	if err == nil && route.ASUTP != nil {
		_, err = stage.NewReader(route, s.registries)
	}
	return err
}

// stages returns a route that can process messages, but has no ends yet.
func (s *systems) stages(route *routes.Route, monitor *bridge.Monitor) (*bridge.Route, error) {
	stages, err := stage.Build(route, s.registries, monitor)
	built := &bridge.Route{Stages: stages, Monitor: monitor, HoldAfter: route.HoldAfter, MaxAge: route.From.MaxAge.Duration}
	if route.Units != nil {
		units := asutp.NewUnits(route)
		built.Join, units.Count = units, monitor.SetUnits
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
	cluster.OnLayout(monitor, func(layout kafka.Layout, err error) {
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
	if built.Dead, built.Orders = s.nats.NewDeadLetters(route), s.nats.Orders(route); route.Kind <= routes.ToCore {
		built.Holds = s.nats.Holds(route)
	}
	if route.Remembers() {
		built.Memory = stage.NewMemory(route, s.nats.NewJournal(route), monitor)
	}
	switch route.Kind {
	case routes.FromStream:
		return built, s.streamToKafka(route, built)
	case routes.FromCore, routes.NATSAsks:
		s.coreToKafka(route, built)
		return built, nil
	}
	return built, s.fromKafka(route, built)
}

func (s *systems) fromKafka(route *routes.Route, built *bridge.Route) error {
	var stream *natsio.Sink
	enrol := func(ctx context.Context, proposed bridge.FirstUse, positioned bool) (_ bridge.FirstUse, err error) {
		if stream != nil {
			if proposed.Floor, err = stream.End(ctx); err != nil {
				return proposed, err
			}
		}
		return s.nats.Enrol(ctx, route, cmp.Or(route.To.Stream, route.To.Subject.Filter()), proposed, positioned)
	}
	source, err := s.clusters[route.From.Kafka].NewSource(&route.From, enrol, built.Monitor)
	switch built.Source = source; route.Kind {
	case routes.ToCore:
		built.Sink, built.SaveFirst = s.nats.NewCoreSink(), true
	case routes.KafkaAsks:
		built.Sink = s.clusters[route.Reply.Kafka].NewReplySink(route, source, built.Monitor)
		built.AskFirst(s.nats.Ask(route), route.To.Concurrency)
	default:
		stream = s.nats.NewSink(route, built.Monitor)
		built.Sink = stream
	}
	return err
}

func (s *systems) coreToKafka(route *routes.Route, built *bridge.Route) {
	var responder *natsio.Responder
	if route.Kind == routes.NATSAsks {
		responder = s.nats.NewResponder(route, s.clusters[route.Reply.Kafka].Tail(route.Reply.Topic), built.Monitor)
		built.Dead = responder
	}
	cluster := s.clusters[route.To.Kafka]
	cluster.OnLayout(built.Monitor, func(_ kafka.Layout, err error) { built.Monitor.Report(bridge.Connection, err) })
	built.Source, built.Sink = s.nats.NewCoreSource(route, responder, built.Monitor), cluster.NewPlainSink(route)
}

func (s *systems) streamToKafka(route *routes.Route, built *bridge.Route) error {
	cluster := s.clusters[route.To.Kafka]
	turn := 0
	for name, other := range s.config.Routes {
		if name < route.Name && other.Kind == routes.FromStream && other.To.Kafka == route.To.Kafka {
			turn++
		}
	}
	election, err := cluster.NewElection(route.From.Group, turn, built.Monitor)
	if err != nil {
		return err
	}
	built.Source = s.nats.NewSource(route, election, built.Monitor)
	kept, _ := built.Join.(bridge.Kept)
	built.Sink = cluster.NewSink(route, kept)
	return nil
}
