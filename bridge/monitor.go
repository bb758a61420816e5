package bridge

import (
	"cmp"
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

	route                    string
	metrics                  *Metrics
	received, retries        prometheus.Counter
	gaps                     prometheus.Counter
	outcomes                 [Dropped + 1]prometheus.Counter
	duration                 prometheus.Observer
	deadLog, dropLog, gapLog rate.Sometimes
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
		dropLog:      rate.Sometimes{Interval: 10 * time.Second},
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

// Drop counts messages that are given up before they reach the route loop.
func (m *Monitor) Drop(count int, why string) {
	m.received.Add(float64(count))
	m.outcomes[Dropped].Add(float64(count))
	m.dropLog.Do(func() { m.Log.Warn("dropping messages", "cause", why) })
}

// Requests returns the counter of each outcome that the route's requests can have.
func (m *Monitor) Requests(outcomes ...ReplyOutcome) map[ReplyOutcome]prometheus.Counter {
	counters := map[ReplyOutcome]prometheus.Counter{}
	for _, outcome := range outcomes {
		counters[outcome] = m.metrics.requests.WithLabelValues(m.route, string(outcome))
	}
	return counters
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
	var firstDead, firstDropped *Message
	for i := range batch {
		switch counts[batch[i].Outcome]++; batch[i].Outcome {
		case Dead:
			firstDead = cmp.Or(firstDead, &batch[i])
		case Dropped:
			firstDropped = cmp.Or(firstDropped, &batch[i])
		}
	}
	for outcome := Delivered; outcome <= Dropped; outcome++ {
		m.outcomes[outcome].Add(float64(counts[outcome]))
	}
	for range counts[Delivered] {
		m.duration.Observe(took.Seconds())
	}
	if firstDropped != nil {
		m.dropLog.Do(func() { m.Log.Warn("dropping messages", "cause", firstDropped.Fault.String()) })
	}
	if firstDead != nil {
		m.deadLog.Do(func() {
			m.Log.Warn("dead letter", "source", firstDead.Cursor.String(), firstDead.Cursor.Unit(), firstDead.Position.Offset,
				"stage", firstDead.Fault.Stage, "reason", firstDead.Fault.Reason.Error())
		})
	}
}
