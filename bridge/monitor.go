package bridge

import (
	"log/slog"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

// Lag is measured this often while a route is behind or moving, and while it is not.
const (
	BusyLagEvery = time.Second
	IdleLagEvery = 4 * time.Second
)

// Monitor is one route's face to the operator: its log, its metrics and its health.
type Monitor struct {
	Log *slog.Logger
	// Unidentified and Forgotten count where deduplication could not do its job.
	Unidentified, Forgotten prometheus.Counter
	health

	route             string
	metrics           *Metrics
	received, retries prometheus.Counter
	gaps              prometheus.Counter
	outcomes          [Dropped + 1]prometheus.Counter
	duration          prometheus.Observer
	deadLog, gapLog   rate.Sometimes
}

// Monitor returns a route's monitor, with all its series present at zero.
func (m *Metrics) Monitor(route string, log *slog.Logger) *Monitor {
	log = log.With("route", route)
	monitor := &Monitor{
		Log:          log,
		Unidentified: m.unidentified.WithLabelValues(route),
		Forgotten:    m.forgotten.WithLabelValues(route),
		health:       health{log: log, gauge: m.state.MustCurryWith(prometheus.Labels{"route": route})},
		route:        route,
		metrics:      m,
		received:     m.received.WithLabelValues(route),
		retries:      m.retries.WithLabelValues(route),
		gaps:         m.gaps.WithLabelValues(route),
		duration:     m.duration.WithLabelValues(route),
		gapLog:       rate.Sometimes{First: 100, Interval: time.Second},
		deadLog:      rate.Sometimes{Interval: 10 * time.Second},
	}
	for outcome := Delivered; outcome <= Dropped; outcome++ {
		monitor.outcomes[outcome] = m.settled.WithLabelValues(route, outcome.String())
	}
	monitor.SetPhase(Starting)
	return monitor
}

// Gap reports that the source lost messages which the route had not carried.
func (m *Monitor) Gap(what error) {
	m.gaps.Inc()
	m.gapLog.Do(func() { m.Log.Error("gap in the source", "cause", what.Error()) })
}

// SetLag publishes how far the route is behind in one partition.
func (m *Monitor) SetLag(topic string, partition int32, messages int64, age time.Duration) {
	m.setLag(messages, age, m.route, topic, strconv.Itoa(int(partition)), "")
}

// SetStreamLag publishes how far the route is behind in its stream.
func (m *Monitor) SetStreamLag(stream string, messages int64, age time.Duration) {
	m.setLag(messages, age, m.route, "", "", stream)
}

func (m *Monitor) setLag(messages int64, age time.Duration, labels ...string) {
	m.metrics.lagMessages.WithLabelValues(labels...).Set(float64(messages))
	m.metrics.lagSeconds.WithLabelValues(labels...).Set(age.Seconds())
}

// SetHeadroom publishes the seconds until unread data expires.
func (m *Monitor) SetHeadroom(seconds float64) {
	m.metrics.headroom.WithLabelValues(m.route).Set(seconds)
}

// endLane withdraws what was true only while this instance owned the lane.
func (m *Monitor) endLane() {
	m.WithdrawLag()
	m.forgetLane()
}

// WithdrawLag removes the series that another instance may now be publishing.
func (m *Monitor) WithdrawLag() {
	for _, family := range []*prometheus.GaugeVec{m.metrics.lagMessages, m.metrics.lagSeconds, m.metrics.headroom} {
		family.DeletePartialMatch(prometheus.Labels{"route": m.route})
	}
}

func (m *Monitor) settled(batch []Message, took time.Duration) {
	var counts [Withheld + 1]int
	var firstDead *Message
	for i := range batch {
		counts[batch[i].Outcome]++
		if firstDead == nil && batch[i].Outcome == Dead {
			firstDead = &batch[i]
		}
	}
	for outcome := Delivered; outcome <= Dropped; outcome++ {
		m.outcomes[outcome].Add(float64(counts[outcome]))
	}
	for range counts[Delivered] {
		m.duration.Observe(took.Seconds())
	}
	if firstDead != nil {
		m.deadLog.Do(func() {
			m.Log.Warn("dead letter", "source", firstDead.Cursor.String(), firstDead.Cursor.Unit(), firstDead.Position.Offset,
				"stage", firstDead.Fault.Stage, "reason", firstDead.Fault.Reason.Error())
		})
	}
}
