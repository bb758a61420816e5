package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"kanat/bridge"
	"kanat/bridge/asutp"
	"kanat/bridge/kafka"
	"kanat/bridge/natsio"
	"kanat/bridge/stage"
	"kanat/codec"
	"kanat/routes"
)

const fillEvery = 5 * time.Second

// systems are the connections that a config's routes share.
type systems struct {
	config     *routes.Config
	metrics    *bridge.Metrics
	nats       *natsio.Conn
	clusters   map[string]*kafka.Cluster
	registries stage.Registries
	// readOnly is true for an operator's command, which saves no dictionary.
	readOnly bool

	mu        sync.Mutex
	libraries []*asutp.Library
}

// newSystems leaves out clusters that no route uses.
func newSystems(config *routes.Config, log *slog.Logger, metrics *bridge.Metrics) (_ *systems, err error) {
	s := &systems{config: config, metrics: metrics, clusters: map[string]*kafka.Cluster{}, registries: stage.Registries{}}
	expiry := func(system, name string) routes.Expiry {
		return func(whose string, at time.Time) {
			metrics.CertificateExpiry.WithLabelValues(system, name+"/"+whose).Set(float64(at.Unix()))
		}
	}
	if s.nats, err = natsio.NewConn(config, log, expiry("nats", "nats")); err != nil {
		return nil, err
	}
	for name, cluster := range config.Kafka {
		if cluster.Registry == nil {
			continue
		}
		registry, err := codec.NewRegistry(name, cluster.Registry, expiry("registry", name))
		if err != nil {
			return nil, err
		}
		s.registries[name] = registry
	}
	for _, name := range config.ClustersInUse() {
		cluster, err := kafka.NewCluster(name, config.Name, config.Kafka[name], expiry("kafka", name))
		if err != nil {
			s.close()
			return nil, err
		}
		s.clusters[name] = cluster
	}
	return s, nil
}

func (s *systems) close() {
	for _, library := range s.libraries {
		library.Close()
	}
	s.nats.Close()
	for _, cluster := range s.clusters {
		cluster.Close()
	}
}

// watch starts the tasks that follow each system, whether or not a route is active here.
func (s *systems) watch(ctx context.Context, tasks *sync.WaitGroup) {
	for name, cluster := range s.clusters {
		gauge := s.metrics.ConnectionUp.WithLabelValues("kafka", name)
		tasks.Go(func() { cluster.Watch(ctx, func(up bool) { gauge.Set(bridge.Flag(up)) }) })
	}
	gauge := s.metrics.ConnectionUp.WithLabelValues("nats", "nats")
	tasks.Go(func() { s.nats.Watch(ctx, func(up bool) { gauge.Set(bridge.Flag(up)) }) })
	for name := range s.config.Streams {
		gauge := s.metrics.StreamFill.WithLabelValues(name)
		tasks.Go(func() {
			for ok := true; ok; ok = bridge.Sleep(ctx, fillEvery) {
				// The last value stands during an outage, which the routes report.
				if fill, err := s.nats.Fill(ctx, name); err == nil {
					gauge.Set(fill)
				}
			}
		})
	}
}
