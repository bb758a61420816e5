package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics outlast a [Server], which a reload can remove and add again.
type Metrics struct {
	connections, subscriptions prometheus.Gauge
	messages                   prometheus.Counter
	publishes, errors          *prometheus.CounterVec
}

// NewMetrics registers the gateway's families.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("kanat_gateway_", registry))
	m := &Metrics{
		connections:   factory.NewGauge(prometheus.GaugeOpts{Name: "connections", Help: "Open WebSocket connections."}),
		subscriptions: factory.NewGauge(prometheus.GaugeOpts{Name: "subscriptions", Help: "Subscriptions on those connections."}),
		messages:      factory.NewCounter(prometheus.CounterOpts{Name: "messages_total", Help: "Messages sent to clients."}),
		publishes:     factory.NewCounterVec(prometheus.CounterOpts{Name: "publishes_total", Help: "Publishes acknowledged."}, []string{"status"}),
		errors:        factory.NewCounterVec(prometheus.CounterOpts{Name: "errors_total", Help: "Errors that clients were told of."}, []string{"code"}),
	}
	m.publishes.WithLabelValues("ok")
	m.publishes.WithLabelValues("duplicate")
	for _, each := range codes() {
		m.errors.WithLabelValues(string(each))
	}
	return m
}
