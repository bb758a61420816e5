package bridge

import (
	"cmp"
	"fmt"
	"log/slog"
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
	progress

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
		progress:     progress{lags: map[string]Lag{}},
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
	m.noteTrouble(what.Error())
	m.gapLog.Do(func() { m.Log.Error("gap in the source", "cause", what.Error()) })
}

// Drop counts messages that are given up before they reach the route loop.
func (m *Monitor) Drop(count int, why string) {
	m.received.Add(float64(count))
	m.outcomes[Dropped].Add(float64(count))
	m.logDrop(why)
}

func (m *Monitor) logDrop(why string) {
	m.dropLog.Do(func() {
		m.Log.Warn("dropping messages", "cause", why)
		m.noteTrouble("messages were dropped: " + why)
	})
}

// SetTags publishes the size of a pair's dictionary.
func (m *Monitor) SetTags(pair string, count int) {
	m.metrics.tags.WithLabelValues(m.route, pair).Set(float64(count))
}

// SetUnits publishes how many of the route's units are in each state.
func (m *Monitor) SetUnits(counts map[string]int) {
	for state, count := range counts {
		m.metrics.units.WithLabelValues(m.route, state).Set(float64(count))
	}
}

// Requests returns the counter of each outcome that the route's requests can have.
func (m *Monitor) Requests(outcomes ...ReplyOutcome) map[ReplyOutcome]prometheus.Counter {
	counters := map[ReplyOutcome]prometheus.Counter{}
	for _, outcome := range outcomes {
		counters[outcome] = m.metrics.requests.WithLabelValues(m.route, string(outcome))
	}
	return counters
}

// endLane withdraws what was true only while this instance owned the lane.
func (m *Monitor) endLane() {
	m.owns.Store(false)
	m.WithdrawLag()
	m.metrics.units.DeletePartialMatch(prometheus.Labels{"route": m.route})
	m.forgetLane()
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
		m.settledCount.Add(int64(counts[outcome]))
	}
	for range counts[Delivered] {
		m.duration.Observe(took.Seconds())
	}
	if firstDropped != nil {
		m.logDrop(firstDropped.Fault.String())
	}
	if firstDead != nil {
		m.noteTrouble(fmt.Sprintf("%s/%d is a dead letter: %s", firstDead.Cursor, firstDead.Position.Offset, firstDead.Fault))
		m.deadLog.Do(func() {
			m.Log.Warn("dead letter", "source", firstDead.Cursor.String(), firstDead.Cursor.Unit(), firstDead.Position.Offset,
				"stage", firstDead.Fault.Stage, "reason", firstDead.Fault.Reason.Error())
		})
	}
}
