package daemon

import (
	"context"
	"time"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/routes"
)

const measureEvery = 5 * time.Second

// watch starts to follow each system, whether or not a route is active here.
func (s *systems) watch() *task {
	t := newTask()
	for name, cluster := range s.clusters {
		t.start(func(ctx context.Context) { cluster.Watch(ctx, s.connection("kafka", name)) })
	}
	t.start(func(ctx context.Context) { s.nats.Watch(ctx, s.connection("nats", "nats")) })
	t.start(s.nats.WatchOrders)
	t.start(func(ctx context.Context) {
		// The last values stand during an outage, which the routes report.
		for ok := true; ok; ok = bridge.Sleep(ctx, measureEvery) {
			s.countLetters(ctx)
		}
	})
	for name := range s.config.Streams {
		gauge := s.metrics.StreamFill.WithLabelValues(name)
		t.start(func(ctx context.Context) {
			for ok := true; ok; ok = bridge.Sleep(ctx, measureEvery) {
				if fill, err := s.nats.Fill(ctx, name); err == nil {
					gauge.Set(fill)
				}
			}
		})
	}
	return t
}

func (s *systems) connection(system, name string) func(up bool) {
	gauge := s.metrics.ConnectionUp.WithLabelValues(system, name)
	return func(up bool) {
		gauge.Set(bridge.Flag(up))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.up[system+" "+name] = up
	}
}

func (s *systems) countLetters(ctx context.Context) {
	counts, err := s.nats.CountLetters(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.letters = counts
	}
	for name, route := range s.config.Routes {
		s.metrics.DeadLetters.WithLabelValues(name).Set(float64(s.letters[route.ID]))
	}
}

func (s *systems) connections() []admin.Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []admin.Connection{{Name: "nats", Up: s.up["nats nats"]}}
	for _, name := range s.config.ClustersInUse() {
		all = append(all, admin.Connection{Name: "kafka " + name, Up: s.up["kafka "+name]})
	}
	return all
}

func (s *systems) lettersOf(route *routes.Route) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.letters[route.ID]
}
