// Package gateway lets browsers read and write the streams over WebSocket. It stores nothing:
// JetStream orders and deduplicates, so any instance can serve any client.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"kanat/bridge"
	"kanat/routes"
)

// A connection that is to end gets this long to take its last frames, and less when the server stops.
const (
	closeGrace = 30 * time.Second
	stopGrace  = time.Second
)

// Server is the gateway's listener and its clients.
type Server struct {
	metrics *Metrics
	log     *slog.Logger
	expiry  routes.Expiry
	// warnings keeps clients from flooding the log.
	warnings *rate.Limiter
	current  atomic.Pointer[settings]

	listener net.Listener
	web      *http.Server
	// serving ends each session with a reason, and then lingering cuts off those that are left.
	serving, lingering context.Context
	stop               context.CancelCauseFunc
	cut                context.CancelFunc
	work               sync.WaitGroup

	mu          sync.Mutex
	connections int
	users       map[string]*user
	feeds       map[feedKey]*feed
}

// Listen takes the address. Nothing is served before the first config is in use.
func Listen(address string, metrics *Metrics, logger *slog.Logger, expiry routes.Expiry) (s *Server, err error) {
	s = &Server{metrics: metrics, log: logger, expiry: expiry, warnings: rate.NewLimiter(0.1, 10), users: map[string]*user{}, feeds: map[feedKey]*feed{}}
	if s.listener, err = (&net.ListenConfig{}).Listen(context.Background(), "tcp", address); err != nil {
		return nil, fmt.Errorf("gateway.listen: %w", err)
	}
	s.serving, s.stop = context.WithCancelCause(context.Background())
	s.lingering, s.cut = context.WithCancel(context.Background())
	s.web = &http.Server{
		Handler: http.HandlerFunc(s.serve), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, conn)
		},
	}
	s.web.SetKeepAlivesEnabled(false)
	return s, nil
}

// Prepare does all that can fail about a config, and returns the function that puts it to use.
func (s *Server) Prepare(config *routes.Config, streams bridge.Streams) (use func(), _ error) {
	last := s.settings()
	if last != nil && (last.Listen != config.Gateway.Listen || (last.TLS == nil) != (config.Gateway.TLS == nil)) {
		return nil, errors.New("gateway.listen, and whether it has tls, change only with a restart")
	}
	next, err := newSettings(config, last, func(whose string, at time.Time) { s.expiry("jwks-"+whose, at) }, s.warn)
	if err != nil {
		return nil, err
	}
	next.streams = streams
	return func() {
		if s.current.Store(next); next.TLS != nil {
			_, _ = s.certificate(nil) // for its expiry
		}
		if last != nil {
			close(last.replaced)
			return
		}
		listener := s.listener
		if next.TLS != nil {
			listener = tls.NewListener(listener, &tls.Config{GetCertificate: s.certificate, MinVersion: tls.VersionTLS12})
		}
		s.log.Info("gateway started", "listen", listener.Addr().String())
		s.work.Go(func() { _ = s.web.Serve(listener) }) // it waits out a lack of descriptors, and ends with Close
	}, nil
}

func (s *Server) settings() *settings { return s.current.Load() }

// certificate reads the files at each handshake, so that a renewed certificate needs no restart.
func (s *Server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	cert, err := s.settings().TLS.Load()
	if err != nil {
		s.warn(err)
		return nil, err
	}
	s.expiry("server", cert.Leaf.NotAfter)
	return cert, nil
}

// Close tells the clients to go elsewhere.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop(clientError{goingAway, "this instance is stopping; reconnect with after"})
	s.mu.Unlock()
	_, _ = s.web.Close(), s.listener.Close() // the second is for a server that never served
	defer time.AfterFunc(stopGrace, s.cut).Stop()
	s.work.Wait()
}

func (s *Server) warn(err error) {
	if s.warnings.Allow() {
		s.log.Warn("gateway", "cause", fmt.Sprintf("%.500s", err))
	}
}

type socketKey struct{}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	settings := s.settings()
	if !s.enter(settings.Limits.Connections) {
		s.metrics.errors.WithLabelValues(string(connectionLimit)).Inc()
		s.warn(errors.New("a client was turned away at gateway.limits.connections"))
		http.Error(w, string(connectionLimit), http.StatusServiceUnavailable)
		return
	}
	defer s.leave()
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{OriginPatterns: settings.Origins})
	if err != nil {
		if r.Header.Get("Origin") != "" && r.Header.Get("Upgrade") != "" {
			s.metrics.errors.WithLabelValues(string(originDenied)).Inc()
			s.warn(fmt.Errorf("%w; see gateway.origins", err))
		}
		return
	}
	// Under TLS, closing would wait on a client that does not read.
	socket := r.Context().Value(socketKey{}).(net.Conn)
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	client := &session{server: s, conn: conn, settings: settings, subscriptions: map[string]*subscription{}}
	client.ctx, client.end = context.WithCancelCause(s.serving)
	context.AfterFunc(client.ctx, func() { _ = socket.SetDeadline(time.Now().Add(closeGrace)) })
	defer context.AfterFunc(s.lingering, func() { _ = socket.Close() })()
	client.run()
}

func (s *Server) enter(limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connections >= limit || s.serving.Err() != nil {
		return false
	}
	s.connections++
	s.metrics.connections.Inc()
	s.work.Add(1)
	return true
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections--
	s.metrics.connections.Dec()
	s.work.Done()
}
