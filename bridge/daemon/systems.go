package daemon

import (
	"log/slog"
	"maps"
	"reflect"
	"slices"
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

// systems are the connections that a config's routes share.
type systems struct {
	config     *routes.Config
	metrics    *bridge.Metrics
	nats       *natsio.Conn
	clusters   map[string]*kafka.Cluster
	registries stage.Registries
	// readOnly is true for an operator's command, which saves no dictionary.
	readOnly bool

	*records
}

// records is what is known beside the connections, and outlasts a reload.
type records struct {
	mu        sync.Mutex
	libraries []*asutp.Library
	up        map[string]bool
	letters   map[string]uint64
}

// newSystems takes over from last, if there is one, each connection whose settings are the same.
// It leaves out clusters that no route uses.
func newSystems(config *routes.Config, log *slog.Logger, metrics *bridge.Metrics, last *systems) (_ *systems, err error) {
	s := &systems{config: config, metrics: metrics, clusters: map[string]*kafka.Cluster{}, registries: stage.Registries{}, records: &records{up: map[string]bool{}}}
	alike := &systems{config: &routes.Config{}}
	if last != nil && last.config.Name == config.Name {
		alike, s.records = last, last.records
	}
	if s.nats = alike.nats; !reflect.DeepEqual(config.NATS, alike.config.NATS) {
		if s.nats, err = natsio.NewConn(config, log, s.expiry("nats", "nats")); err != nil {
			return nil, err
		}
	}
	used := config.ClustersInUse()
	for name, settings := range config.Kafka {
		var cluster *kafka.Cluster
		var registry *codec.Registry
		if reflect.DeepEqual(settings, alike.config.Kafka[name]) {
			cluster, registry = alike.clusters[name], alike.registries[name]
		}
		if registry == nil && settings.Registry != nil {
			registry, err = codec.NewRegistry(name, settings.Registry, s.expiry("registry", name))
		}
		if cluster == nil && err == nil && slices.Contains(used, name) {
			cluster, err = kafka.NewCluster(name, config.Name, settings, s.expiry("kafka", name))
		}
		if err != nil {
			s.close(last)
			return nil, err
		}
		if slices.Contains(used, name) {
			s.clusters[name] = cluster
		}
		if registry != nil {
			s.registries[name] = registry
		}
	}
	return s, nil
}

func (s *systems) expiry(system, name string) routes.Expiry {
	gauge := s.metrics.CertificateExpiry
	return func(whose string, at time.Time) {
		gauge.WithLabelValues(system, name+"/"+whose).Set(float64(at.Unix()))
	}
}

// serveAlike reports whether a route would have the same connections in both.
func (s *systems) serveAlike(other *systems, route *routes.Route) bool {
	same := func(cluster string) bool { return s.clusters[cluster] == other.clusters[cluster] }
	formats := route.Encode != nil || len(route.Decode) > 0
	return s.nats == other.nats && same(route.Cluster()) && same(route.Reply.Kafka) && (!formats || maps.Equal(s.registries, other.registries))
}

// release ends what was kept up for a route.
func (s *systems) release(route *bridge.Monitor) {
	for _, cluster := range s.clusters {
		cluster.Forget(route)
	}
	s.mu.Lock()
	var own *asutp.Library
	if i := slices.IndexFunc(s.libraries, func(l *asutp.Library) bool { return l.Monitor == route }); i >= 0 {
		own, s.libraries = s.libraries[i], slices.Delete(s.libraries, i, i+1)
	}
	if s.mu.Unlock(); own != nil {
		own.Close()
	}
}

// close leaves open what other, if there is one, has too.
func (s *systems) close(other *systems) {
	if other == nil {
		other = &systems{}
	}
	if s.nats != other.nats {
		s.nats.Close()
	}
	for name, cluster := range s.clusters {
		if cluster != other.clusters[name] {
			cluster.Close()
		}
	}
}
