// Package admin serves metrics and health over HTTP.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"kanat/bridge"
)

// Readiness is the body of /readyz.
type Readiness struct {
	Ready  bool                   `json:"ready"`
	Routes map[string]RouteStatus `json:"routes"`
}

// RouteStatus is one route's state in this instance.
type RouteStatus struct {
	State bridge.State `json:"state"`
	Cause string       `json:"cause,omitempty"`
	Notes []string     `json:"notes,omitempty"`
}

// Serve answers on the listener until the context ends.
func Serve(ctx context.Context, listener net.Listener, metrics prometheus.Gatherer, monitors map[string]*bridge.Monitor) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// Liveness ignores the brokers: a restart mends no outage.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		report := readiness(monitors)
		w.Header().Set("Content-Type", "application/json")
		if !report.Ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(report) // fails only if the client has gone
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func readiness(monitors map[string]*bridge.Monitor) Readiness {
	report := Readiness{Ready: true, Routes: map[string]RouteStatus{}}
	for name, monitor := range monitors {
		state, cause := monitor.Status()
		report.Routes[name] = RouteStatus{state, cause, monitor.Notes()}
		report.Ready = report.Ready && (state == bridge.Running || state == bridge.Standby)
	}
	return report
}
