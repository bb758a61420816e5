package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kanat/bridge"
	"kanat/routes"
)

const readFileEvery = time.Second

// follow reloads on a signal, and when the file has new text. Reading it by its path also sees a
// replaced file or a swapped symlink.
func (d *daemon) follow(ctx context.Context, tried []byte, hangups <-chan os.Signal) {
	d.metrics.Reloaded.Set(1)
	for _, result := range []string{"success", "failure"} {
		d.metrics.Reloads.WithLabelValues(result)
	}
	ticker := time.NewTicker(readFileEvery)
	defer ticker.Stop()
	for last := tried; ; {
		var asked bool
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			asked = true
		case <-ticker.C:
		}
		text, err := routes.Read(d.path)
		// Text that is still changing may be half written.
		if settled := bytes.Equal(text, last); asked || settled && !bytes.Equal(text, tried) {
			if tried = text; err == nil {
				err = d.reload(text)
			}
			d.report(err)
		}
		last = text
	}
}

func (d *daemon) reload(text []byte) error {
	config, err := routes.Parse(d.path, text)
	if err != nil {
		return err
	}
	if config.HTTP.Listen != d.systems.config.HTTP.Listen {
		return errors.New("http.listen changes only with a restart")
	}
	return d.apply(config)
}

func (d *daemon) report(err error) {
	result, cause := "success", ""
	if err != nil {
		result, cause = "failure", err.Error()
		d.log.Error("reload failed; the routes run on as they were", "cause", cause)
	} else {
		d.log.Info("config reloaded", "config", d.systems.config.Hash)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reloadError = cause
	d.metrics.Reloaded.Set(bridge.Flag(err == nil))
	d.metrics.Reloads.WithLabelValues(result).Inc()
}

// apply does all that can fail before it touches a route, and restarts only those that have changed.
func (d *daemon) apply(config *routes.Config) error {
	last := d.systems
	next, err := newSystems(config, d.log, d.metrics, last)
	if err != nil {
		return err
	}
	kept := map[string]*running{}
	for _, route := range config.SortedRoutes() {
		if was := d.running[route.Name]; was != nil && was.route.Fingerprint == route.Fingerprint && next.serveAlike(last, route) {
			kept[route.Name] = was
		} else if err := next.compile(route); err != nil {
			next.close(last)
			return fmt.Errorf("route %s: %w", route.Name, err)
		}
	}
	useGateway, err := d.prepareGateway(next)
	if err != nil {
		next.close(last)
		return err
	}
	d.level.Set(config.Log.Level.Level)
	if last != nil {
		d.retire(slices.DeleteFunc(slices.Collect(maps.Values(d.running)), func(r *running) bool { return kept[r.route.Name] != nil }))
		d.watching.stop()
	}
	if next.nats.Use(config); last == nil || last.nats != next.nats {
		next.nats.AnswerSurveys(d.answerSurvey)
	}
	if useGateway(); last != nil {
		last.close(next)
		d.forget(last.config, config)
	}
	for _, route := range config.SortedRoutes() {
		if kept[route.Name] == nil {
			kept[route.Name] = d.launch(next, route)
		}
	}
	d.metrics.Config.Reset()
	d.metrics.Config.WithLabelValues(config.Hash).Set(1)
	d.mu.Lock()
	d.systems, d.running = next, kept
	d.mu.Unlock()
	d.watching = next.watch()
	d.watching.start(d.sample)
	return nil
}

func (d *daemon) launch(s *systems, route *routes.Route) *running {
	r := &running{task: newTask(), route: route, monitor: d.metrics.Monitor(route.Name, d.log)}
	built, err := s.build(route, r.monitor)
	if err != nil { // a file has changed since it was tried
		r.monitor.Report(bridge.Reading, fmt.Errorf("%w; mend it and change the route, or restart", err))
		return r
	}
	built.Trace = d.tracing.For(route.Name)
	r.start(built.Run)
	return r
}

// retire drains routes side by side.
func (d *daemon) retire(gone []*running) {
	for _, r := range gone {
		r.cancel()
	}
	for _, r := range gone {
		r.stop()
		d.systems.release(r.monitor)
	}
}

// forget removes the series of what has left the config.
func (d *daemon) forget(was, now *routes.Config) {
	for name := range was.Routes {
		if now.Routes[name] == nil {
			d.metrics.Forget(name)
		}
	}
	for name := range was.Streams {
		if now.Streams[name] == nil {
			d.metrics.StreamFill.DeleteLabelValues(name)
		}
	}
	for _, name := range was.ClustersInUse() {
		if !slices.Contains(now.ClustersInUse(), name) {
			d.metrics.ConnectionUp.DeleteLabelValues("kafka", name)
			d.metrics.CertificateExpiry.DeletePartialMatch(prometheus.Labels{"name": name + "/server"})
			d.metrics.CertificateExpiry.DeletePartialMatch(prometheus.Labels{"name": name + "/client"})
		}
	}
}
