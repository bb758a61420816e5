package bridge

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// State is what a route is doing in this instance.
type State string

// The states of a route.
const (
	Starting State = "starting"
	Running  State = "running"
	// Standby means that there is nothing to read here: other instances own it all, or no topic matches.
	Standby State = "standby"
	// Held means that the route, or a partition of it, waits for something to be mended.
	Held State = "held"
	// Paused means that an operator has told the route to wait.
	Paused State = "paused"
)

// Aspect is a part of a route that can fail by itself. The first that fails is the likeliest cause
// of the others, and is the one shown.
type Aspect int

// The aspects of a route.
const (
	Connection Aspect = iota
	Membership
	// Reading outlasts a lane, because a source that fails ends one lane after another.
	Reading
	Delivery
	Asking
	Saving
	Joining
	aspects
)

// A hold is logged when it begins, when its cause changes but not more often than newCauseEvery,
// and then every sameCauseEvery.
const (
	newCauseEvery  = 10 * time.Second
	sameCauseEvery = time.Minute
)

type health struct {
	log   *slog.Logger
	gauge *prometheus.GaugeVec

	mu          sync.Mutex
	phase       State
	shown       State
	failures    [aspects]error
	partitions  []partitionHold
	notes       []string
	trouble     Trouble
	pausedBy    string
	loggedCause string
	loggedAt    time.Time
}

type partitionHold struct {
	cursor *Cursor
	cause  error
}

// SetPhase sets the state that shows while nothing holds the route.
func (h *health) SetPhase(phase State) {
	h.change(func() {
		if phase != h.phase && phase != Starting {
			h.log.Info("route " + string(phase))
		}
		if h.phase = phase; phase == Standby || phase == Paused {
			h.failures[Reading] = nil
		}
	})
}

// Pause sets the phase of a route that an operator has stopped.
func (h *health) Pause(by string) {
	h.change(func() { h.pausedBy = by })
	h.SetPhase(Paused)
}

// Report records why an aspect fails or, with nil, that it works.
func (h *health) Report(aspect Aspect, err error) { h.change(func() { h.failures[aspect] = err }) }

// HoldPartition records why one partition stands still, until the lane ends.
func (h *health) HoldPartition(cursor *Cursor, cause error) {
	h.change(func() {
		if !slices.ContainsFunc(h.partitions, func(p partitionHold) bool { return p.cursor == cursor }) {
			h.partitions = append(h.partitions, partitionHold{cursor, cause})
		}
	})
}

// SetNotes records what the operator should know although it holds nothing, and logs what is new.
func (h *health) SetNotes(notes []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, note := range notes {
		if !slices.Contains(h.notes, note) {
			h.log.Warn(note)
		}
	}
	h.notes = notes
}

// Notes returns what SetNotes recorded.
func (h *health) Notes() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.notes
}

// Status returns the route's state and, if it is held or paused, the cause.
func (h *health) Status() (State, string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	state, cause := h.status()
	if state == Paused {
		cause = "paused by " + h.pausedBy + "; kanat resume ends that"
	}
	return state, cause
}

// LastTrouble returns the latest hold, gap, drop or dead letter.
func (h *health) LastTrouble() Trouble {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.trouble
}

func (h *health) noteTrouble(cause string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trouble = Trouble{cause, time.Now()}
}

// forgetLane logs no recovery: the next lane may well meet the same trouble.
func (h *health) forgetLane() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.partitions, h.failures[Delivery], h.failures[Asking], h.failures[Saving], h.phase = nil, nil, nil, nil, Starting
	h.show()
}

func (h *health) status() (State, string) {
	if err := cmp.Or(h.failures[:]...); err != nil {
		return Held, err.Error()
	}
	if len(h.partitions) > 0 {
		return Held, h.partitions[len(h.partitions)-1].cause.Error()
	}
	return h.phase, ""
}

func (h *health) change(apply func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	apply()
	state, cause := h.show()
	if cause == "" {
		if h.loggedCause != "" && state != Starting {
			h.log.Info("route no longer held")
			h.loggedCause = ""
		}
		return
	}
	h.trouble = Trouble{cause, time.Now()}
	since := time.Since(h.loggedAt)
	if h.loggedCause == "" || since > sameCauseEvery || cause != h.loggedCause && since > newCauseEvery {
		h.log.Error("route held", "cause", cause)
		h.loggedCause, h.loggedAt = cause, time.Now()
	}
}

func (h *health) show() (State, string) {
	state, cause := h.status()
	if state != h.shown {
		h.shown = state
		for _, each := range []State{Starting, Running, Standby, Held, Paused} {
			h.gauge.WithLabelValues(string(each)).Set(Flag(each == state))
		}
	}
	return state, cause
}

// Flag is a gauge's value for a yes or no.
func Flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
