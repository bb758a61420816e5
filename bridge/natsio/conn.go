// Package natsio is Kanat's side of NATS: the connection, streams, the envelope, the JetStream sink
// and the dead letters.
package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

const (
	requestTimeout = 5 * time.Second
	watchEvery     = time.Second
)

// Conn is the process's connection to NATS. It connects on first use and after every loss.
type Conn struct {
	settings atomic.Pointer[routes.Config]
	watches  set[orderWatch]
	answer   func() []byte
	log      *slog.Logger
	expiry   routes.Expiry
	// creating keeps routes that share a stream from sizing it against each other.
	creating sync.Mutex
	// checked has the time at which each stream was last found fit for the gateway to write to.
	checked sync.Map
	memory  bridge.Budget

	mu         sync.Mutex
	current    atomic.Pointer[link]
	discovered []string
	failure    error
	failedAt   time.Time
	denials    denials
}

// link is one TCP connection. It never reconnects, so nothing is buffered or reordered across a
// break, and whoever holds one knows that the server has not restarted since.
type link struct {
	*nats.Conn
	js jetstream.JetStream
	// api starts the subjects of JetStream's requests.
	api    string
	closed chan struct{}
}

func (l *link) errClosed() error {
	return fmt.Errorf("lost the connection to NATS: %w", cmp.Or(l.LastError(), nats.ErrConnectionClosed))
}

// NewConn does not connect yet, but fails if the files that it would need are unusable.
func NewConn(config *routes.Config, log *slog.Logger, expiry routes.Expiry) (*Conn, error) {
	_, err := access(&config.NATS, expiry)
	c := &Conn{log: log, expiry: expiry}
	c.Use(config)
	return c, err
}

// Use takes up a config with the same name and the same nats section.
func (c *Conn) Use(config *routes.Config) { c.settings.Store(config) }

func (c *Conn) config() *routes.Config { return c.settings.Load() }

// Close drops the connection.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.open(); l != nil {
		l.Close()
	}
}

// open returns the connection if there is one, and never waits.
func (c *Conn) open() *link {
	if l := c.current.Load(); l != nil && !l.IsClosed() {
		return l
	}
	return nil
}

// Watch keeps the connection open, and tells up whether it is.
func (c *Conn) Watch(ctx context.Context, up func(bool)) {
	for ok := true; ok; ok = bridge.Sleep(ctx, watchEvery) {
		_, err := c.link(ctx)
		up(err == nil)
	}
}

func (c *Conn) link(ctx context.Context) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.open(); l != nil {
		return l, nil
	} else if l = c.current.Swap(nil); l != nil {
		c.discovered = l.DiscoveredServers()
	}
	// Routes share one failed attempt, instead of queueing to repeat it.
	if time.Since(c.failedAt) < 100*time.Millisecond {
		return nil, c.failure
	}
	l, err := c.dial(ctx)
	if c.current.Store(l); err != nil {
		c.failure, c.failedAt = err, time.Now()
	}
	return l, err
}

func (c *Conn) dial(ctx context.Context) (*link, error) {
	options, err := access(&c.config().NATS, c.expiry)
	if err != nil {
		return nil, err
	}
	dialer, closed := &dialer{ctx: ctx}, make(chan struct{})
	nc, err := nats.Connect(strings.Join(c.addresses(), ","), append(options,
		nats.DontRandomize(),
		nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
		nats.Name(c.config().Name),
		nats.NoReconnect(),
		nats.SetCustomDialer(dialer),
		nats.SkipHostLookup(),
		nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(requestTimeout), nats.ReconnectOnFlusherError(),
		nats.ErrorHandler(c.noteDenial),
		nats.CustomInboxPrefix(c.config().InboxPrefix()),
	)...)
	if errors.Is(err, nats.ErrNoServers) && dialer.failure != nil {
		err = dialer.failure
	}
	if isRefusedIdentity(err) {
		return nil, fmt.Errorf("NATS (%s) refuses Kanat's identity, which is wrong, expired or revoked: %w", hosts(c.config().NATS.Servers), err)
	} else if err != nil {
		return nil, fmt.Errorf("NATS (%s) does not answer: %w", hosts(c.config().NATS.Servers), err)
	}
	if err := cmp.Or(checkInbox(nc), c.joinSurveys(nc)); err != nil {
		nc.Close()
		return nil, err
	}
	l, timeout := &link{Conn: nc, api: jetstream.DefaultAPIPrefix, closed: closed}, jetstream.WithDefaultTimeout(requestTimeout)
	if domain := c.config().NATS.Domain; domain != "" {
		l.api = "$JS." + domain + ".API."
		l.js, err = jetstream.NewWithDomain(nc, domain, timeout)
	} else {
		l.js, err = jetstream.New(nc, timeout)
	}
	return l, err
}

// addresses lists the configured servers in a random order, then those that the cluster has told of,
// under the same scheme and credentials unless those would leave loopback in the clear.
func (c *Conn) addresses() []string {
	servers := slices.Clone(c.config().NATS.Servers)
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	model, err := url.Parse(servers[0])
	if err != nil || c.config().NATS.Exposed {
		return servers
	}
	for _, server := range c.discovered {
		_, model.Host, _ = strings.Cut(server, "://")
		servers = append(servers, model.String())
	}
	return servers
}

// hosts leaves out the credentials that an address may hold.
func hosts(servers []string) string {
	names := make([]string, 0, len(servers))
	for _, server := range servers {
		if address, err := url.Parse(server); err == nil {
			names = append(names, address.Host)
		}
	}
	return strings.Join(names, ", ")
}

// dialer keeps the cause that nats.go reduces to "no servers available".
type dialer struct {
	ctx     context.Context
	failure error
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(d.ctx, network, address)
	if err != nil {
		d.failure = err
		return nil, err
	}
	// Without this the kernel would go on sending a closed connection's messages, long after the
	// tail scan has found them absent.
	if tcp, ok := conn.(*net.TCPConn); ok {
		err = tcp.SetLinger(0)
	}
	return conn, err
}
