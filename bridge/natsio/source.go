package natsio

import (
	"context"
	"sync"
	"sync/atomic"

	"kanat/bridge"
	"kanat/routes"
)

// Source reads a stream through a durable pull consumer, while this instance is the route's owner.
type Source struct {
	conn     *Conn
	route    *routes.Route
	election bridge.Election
	monitor  *bridge.Monitor
	durables durables
	// firstSeq is the stream's oldest message, as last seen.
	firstSeq atomic.Uint64
	compared sync.Once

	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// NewSource starts to measure the route's lag at once: it matters most while Kafka is down, and
// then the route has no owner.
func (c *Conn) NewSource(route *routes.Route, election bridge.Election, monitor *bridge.Monitor) *Source {
	s := &Source{
		conn: c, route: route, election: election, monitor: monitor,
		durables: c.durables(route),
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.tasks.Go(func() { (&lagMeter{Source: s}).run(ctx) })
	return s
}

// Acquire implements [bridge.Source].
func (s *Source) Acquire(ctx context.Context) (bridge.Lane, error) {
	term, err := s.election.Win(ctx)
	if err != nil {
		return nil, err
	}
	return &lane{Term: term, Source: s}, nil
}

// Close implements [bridge.Source].
func (s *Source) Close() {
	s.stop()
	s.election.Close()
	s.tasks.Wait()
}
