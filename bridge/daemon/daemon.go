// Package daemon builds routes from a config, runs them, and follows changes to the file.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/bridge/gateway"
	"kanat/routes"
)

// daemon is the process. One goroutine changes it, under the lock; the HTTP server's read it.
type daemon struct {
	path     string
	log      *slog.Logger
	level    *slog.LevelVar
	metrics  *bridge.Metrics
	tracing  *admin.Tracing
	instance string
	watching *task
	// gateway is nil unless the config has one.
	gateway        *gateway.Server
	gatewayMetrics *gateway.Metrics

	mu          sync.Mutex
	systems     *systems
	running     map[string]*running
	reloadError string

	survey survey
}

// running is a route at work.
type running struct {
	*task
	route   *routes.Route
	monitor *bridge.Monitor
	history history
}

// task is goroutines that end together.
type task struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

func newTask() *task {
	t := &task{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *task) start(work func(context.Context)) { t.group.Go(func() { work(t.ctx) }) }

func (t *task) stop() {
	t.cancel()
	t.group.Wait()
}

// Run carries the routes in a file until the context ends, then drains them. Once it has started,
// neither a broker's failure nor a mistake in the file makes it return.
func Run(ctx context.Context, path string, logTo *os.File) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	text, err := routes.Read(path)
	if err != nil {
		return err
	}
	config, err := routes.Parse(path, text)
	if err != nil {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", config.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("serve metrics: %w; choose another address with http.listen", err)
	}
	defer listener.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	d := &daemon{path: path, level: &slog.LevelVar{}, metrics: bridge.NewMetrics(registry, Version()), instance: instanceName(listener), running: map[string]*running{}}
	d.log, d.gatewayMetrics = newLogger(logTo, d.level), gateway.NewMetrics(registry)
	if d.tracing, err = admin.NewTracing(ctx, Version(), d.log); err != nil {
		return err
	}
	defer d.tracing.Close()
	if err := d.apply(config); err != nil {
		return err
	}
	d.log.Info("kanat started", "version", Version(), "name", config.Name, "routes", len(config.Routes), "config", config.Hash, "listen", listener.Addr().String())

	serving, following := errgroup.WithContext(ctx)
	serving.Go(func() error { return admin.Serve(following, listener, registry, d, d.log) })
	d.follow(following, text, hangups)
	d.log.Info("draining")
	d.watching.cancel()
	d.watching.start(func(context.Context) { d.closeGateway() })
	d.retire(slices.Collect(maps.Values(d.running)))
	d.watching.stop()
	d.systems.close(nil)
	d.log.Info("kanat stopped")
	return serving.Wait()
}

func (d *daemon) current() *systems {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.systems
}

// HTTP implements [admin.Daemon].
func (d *daemon) HTTP() *routes.HTTP { return &d.current().config.HTTP }

// Command implements [admin.Daemon].
func (d *daemon) Command(ctx context.Context, command admin.Command) (admin.Result, error) {
	return (&Console{d.current()}).Command(ctx, command)
}
