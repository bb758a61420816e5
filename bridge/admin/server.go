// Package admin serves the metrics, the probes, the status page and the API over HTTP.
package admin

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"

	"kanat/bridge"
	"kanat/routes"
)

// Daemon is what the server reports on and controls.
type Daemon interface {
	HTTP() *routes.HTTP
	// States is this instance's view, and Status that of all.
	States() map[string]RouteStatus
	Status(ctx context.Context) Status
	Command(ctx context.Context, command Command) (Result, error)
}

// Readiness is the body of /readyz.
type Readiness struct {
	Ready  bool                   `json:"ready"`
	Routes map[string]RouteStatus `json:"routes"`
}

//go:embed page
var page embed.FS

type server struct {
	daemon Daemon
	log    *slog.Logger
	guard  guard
	// failures keeps strangers from flooding the log.
	failures *rate.Limiter
}

// Serve answers on the listener until the context ends.
func Serve(ctx context.Context, listener net.Listener, metrics prometheus.Gatherer, daemon Daemon, log *slog.Logger) error {
	s, mux := &server{daemon: daemon, log: log, guard: guard{clients: map[string]*rate.Limiter{}}, failures: rate.NewLimiter(1, 100)}, http.NewServeMux()
	for path, file := range map[string]string{"/{$}": "status.html", "/status.css": "status.css", "/status.js": "status.js"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file) })
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// Liveness ignores the brokers: a restart mends no outage.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.HandleFunc("GET /api/status", func(w http.ResponseWriter, r *http.Request) { answer(w, http.StatusOK, daemon.Status(r.Context())) })
	mux.HandleFunc("POST /api/routes/{route}/{action}", s.command)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, http.StatusNotFound, "not_found", "there is nothing here for this method and path")
	})

	web := &http.Server{Handler: withHeaders(mux), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const requestIDHeader = "X-Request-ID"

var plainID = regexp.MustCompile(`^[\w.-]{1,64}$`)

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(requestIDHeader)
		if !plainID.MatchString(id) {
			id = rand.Text()[:12]
		}
		w.Header().Set(requestIDHeader, id)
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (s *server) ready(w http.ResponseWriter, _ *http.Request) {
	report, status := Readiness{Ready: true, Routes: s.daemon.States()}, http.StatusOK
	for _, route := range report.Routes {
		if route.State == bridge.Held || route.State == bridge.Starting {
			report.Ready, status = false, http.StatusServiceUnavailable
		}
	}
	answer(w, status, report)
}

func answer[T Readiness | Status | Result | Failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// Failure is the body of every error.
type Failure struct {
	Error struct {
		Code      string `json:"code"`
		Message   string `json:"message"`
		RequestID string `json:"request_id"`
	} `json:"error"`
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	var body Failure
	body.Error.Code, body.Error.Message, body.Error.RequestID = code, message, w.Header().Get(requestIDHeader)
	if s.failures.Allow() {
		s.log.Warn("request failed", "request_id", body.Error.RequestID, "code", code, "path", fmt.Sprintf("%.200s", r.URL.Path), "client", r.RemoteAddr)
	}
	answer(w, status, body)
}
