package bridge

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds every metric family that routes and connections write.
type Metrics struct {
	ConnectionUp      *prometheus.GaugeVec
	StreamFill        *prometheus.GaugeVec
	CertificateExpiry *prometheus.GaugeVec
	DeadLetters       *prometheus.GaugeVec
	Config            *prometheus.GaugeVec
	Reloaded          prometheus.Gauge
	Reloads           *prometheus.CounterVec

	lagMessages, lagSeconds, headroom, state, tags, units *prometheus.GaugeVec
	received, settled, retries, gaps                      *prometheus.CounterVec
	unidentified, forgotten, requests                     *prometheus.CounterVec
	duration                                              *prometheus.HistogramVec
}

// NewMetrics registers the families.
func NewMetrics(registry prometheus.Registerer, version string) *Metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: "kanat", Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: "kanat", Name: name, Help: help}, labels)
	}
	lagLabels := []string{"route", "topic", "partition", "stream"}
	gauge("build_info", "Always 1, with the version as a label.", "version").WithLabelValues(version).Set(1)
	return &Metrics{
		ConnectionUp:      gauge("connection_up", "Whether the brokers answer.", "system", "name"),
		StreamFill:        gauge("stream_fill_ratio", "How much of its byte or message limit a stream uses.", "stream"),
		CertificateExpiry: gauge("certificate_expiry_timestamp_seconds", "When a certificate in use expires.", "system", "name"),

		DeadLetters: gauge("dead_letters", "Dead letters that are stored. Every instance reports the same.", "route"),
		Config:      gauge("config_info", "Always 1, with the hash of the routes file in use as a label.", "hash"),
		Reloaded:    gauge("config_last_reload_successful", "0 while the routes file on disk cannot be used.").WithLabelValues(),
		Reloads:     counter("config_reloads_total", "Times that the routes file was read again.", "result"),

		tags:        gauge("asutp_tags", "Tags in a pair's dictionary.", "route", "pair"),
		units:       gauge("asutp_units", "Units in each state.", "route", "state"),
		lagMessages: gauge("consumer_lag_messages", "Messages in the source that are not yet settled.", lagLabels...),
		lagSeconds:  gauge("consumer_lag_seconds", "Age of the oldest message that is not yet settled.", lagLabels...),
		headroom:    gauge("retention_headroom_seconds", "Time until the source's retention removes unread data.", "route"),
		state:       gauge("route_state", "1 for the state that a route is in, 0 for the others.", "route", "state"),

		received:     counter("messages_received_total", "Messages read from the source.", "route"),
		settled:      counter("messages_settled_total", "Messages finished with, by outcome.", "route", "outcome"),
		retries:      counter("retries_total", "Attempts that failed and were repeated.", "route"),
		gaps:         counter("source_gaps_total", "Times that the source lost messages before the route was done with them.", "route"),
		unidentified: counter("dedup_unidentified_total", "Messages that lack the id, entity or version that dedup names, and pass unchecked.", "route"),
		forgotten:    counter("dedup_forgotten_total", "Entities and ids forgotten to stay within dedup.max_entities.", "route"),
		requests:     counter("requests_total", "Requests that have had their outcome.", "route", "outcome"),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: "kanat", Name: "delivery_duration_seconds",
			Help:    "Time from reading a message to its confirmed delivery.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60},
		}, []string{"route"}),
	}
}

// Forget removes the series of a route that has left the config.
func (m *Metrics) Forget(route string) {
	for _, family := range []*prometheus.MetricVec{
		m.DeadLetters.MetricVec, m.lagMessages.MetricVec, m.lagSeconds.MetricVec, m.headroom.MetricVec, m.state.MetricVec, m.tags.MetricVec,
		m.received.MetricVec, m.settled.MetricVec, m.retries.MetricVec, m.gaps.MetricVec, m.unidentified.MetricVec, m.forgotten.MetricVec,
		m.requests.MetricVec, m.duration.MetricVec,
	} {
		family.DeletePartialMatch(prometheus.Labels{"route": route})
	}
}
