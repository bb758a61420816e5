package bridge

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Lag is how far a route is behind in one partition or stream.
type Lag struct {
	Source   string  `json:"source"`
	Messages int64   `json:"messages"`
	Seconds  float64 `json:"seconds"`
}

// Trouble is something that went wrong, whether or not it still does.
type Trouble struct {
	Cause string    `json:"cause"`
	At    time.Time `json:"at"`
}

// progress keeps for the status page what the metrics keep for Prometheus.
type progress struct {
	settledCount atomic.Int64
	owns         atomic.Bool
	lagMu        sync.Mutex
	lags         map[string]Lag
}

// Settled counts the messages that the route has finished with since it started.
func (p *progress) Settled() int64 { return p.settledCount.Load() }

// Owns reports whether this instance has any of the route's source to read.
func (p *progress) Owns() bool { return p.owns.Load() }

// Lags returns the lag of each partition or stream that this instance measures.
func (p *progress) Lags() []Lag {
	p.lagMu.Lock()
	defer p.lagMu.Unlock()
	return slices.Collect(maps.Values(p.lags))
}

// SetLag publishes how far the route is behind in one partition.
func (m *Monitor) SetLag(topic string, partition int32, messages int64, age time.Duration) {
	index := strconv.Itoa(int(partition))
	m.setLag(Lag{topic + "/" + index, messages, age.Seconds()}, m.route, topic, index, "")
}

// SetStreamLag publishes how far the route is behind in its stream.
func (m *Monitor) SetStreamLag(stream string, messages int64, age time.Duration) {
	m.setLag(Lag{stream, messages, age.Seconds()}, m.route, "", "", stream)
}

func (m *Monitor) setLag(lag Lag, labels ...string) {
	m.metrics.lagMessages.WithLabelValues(labels...).Set(float64(lag.Messages))
	m.metrics.lagSeconds.WithLabelValues(labels...).Set(lag.Seconds)
	m.lagMu.Lock()
	defer m.lagMu.Unlock()
	m.lags[lag.Source] = lag
}

// SetHeadroom publishes the seconds until unread data expires.
func (m *Monitor) SetHeadroom(seconds float64) {
	m.metrics.headroom.WithLabelValues(m.route).Set(seconds)
}

// WithdrawLag removes the series that another instance may now be publishing.
func (m *Monitor) WithdrawLag() {
	for _, family := range []*prometheus.GaugeVec{m.metrics.lagMessages, m.metrics.lagSeconds, m.metrics.headroom} {
		family.DeletePartialMatch(prometheus.Labels{"route": m.route})
	}
	m.lagMu.Lock()
	defer m.lagMu.Unlock()
	clear(m.lags)
}
