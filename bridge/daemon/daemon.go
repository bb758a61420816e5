// Package daemon builds routes from a config and runs them.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/routes"
)

// Run carries the config's routes until the context ends, then drains them. Once it has started, no
// broker's failure makes it return.
func Run(ctx context.Context, config *routes.Config, log *slog.Logger) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", config.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("serve metrics: %w; choose another address with http.listen", err)
	}
	defer listener.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := bridge.NewMetrics(registry, Version())

	systems, err := newSystems(config, log, metrics)
	if err != nil {
		return err
	}
	defer systems.close()
	monitors := map[string]*bridge.Monitor{}
	var built []*bridge.Route
	for _, route := range config.SortedRoutes() {
		monitors[route.Name] = metrics.Monitor(route.Name, log)
		next, err := systems.build(route, monitors[route.Name])
		if err != nil {
			return fmt.Errorf("route %s: %w", route.Name, err)
		}
		built = append(built, next)
	}

	log.Info("kanat started", "version", Version(), "name", config.Name, "routes", len(built), "listen", listener.Addr().String())
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	for _, route := range built {
		tasks.Go(func() { route.Run(ctx) })
	}
	systems.watch(ctx, &tasks)
	err = admin.Serve(ctx, listener, registry, monitors)
	log.Info("draining")
	cancel()
	tasks.Wait()
	log.Info("kanat stopped")
	return err
}
