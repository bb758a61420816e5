package admin

import (
	"cmp"
	"slices"

	"kanat/bridge"
)

// maxListed is how many of a route's partitions a status lists, those furthest behind first.
const maxListed = 24

// Status is the body of /api/status: the view of one instance, or of all that it reaches.
type Status struct {
	Name      string     `json:"name"`
	Instances []Instance `json:"instances"`
	Routes    []Route    `json:"routes"`
}

// Instance is one process.
type Instance struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Config  string `json:"config"`
	// ReloadError is why the instance does not use the routes file as it now is.
	ReloadError string       `json:"reload_error,omitempty"`
	Connections []Connection `json:"connections"`
}

// Connection says whether an instance reaches some brokers.
type Connection struct {
	Name string `json:"name"`
	Up   bool   `json:"up"`
}

// RouteStatus is a route's state.
type RouteStatus struct {
	State bridge.State `json:"state"`
	Cause string       `json:"cause,omitempty"`
	Notes []string     `json:"notes,omitempty"`
}

// Route is all that an operator sees of a route.
type Route struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
	RouteStatus
	Owners      []string       `json:"owners"`
	DeadLetters uint64         `json:"dead_letters"`
	LastError   bridge.Trouble `json:"last_error,omitzero"`

	// Rate is in messages a second. Rates and Lags are the last minutes' samples, oldest first.
	Rate       float64   `json:"rate"`
	Lag        int64     `json:"lag_messages"`
	LagSeconds float64   `json:"lag_seconds"`
	Rates      []float64 `json:"rates"`
	Lags       []float64 `json:"lags"`

	// Shared is true if instances each read a part, so that their lags add up.
	Shared         bool         `json:"shared"`
	PartitionCount int          `json:"partition_count"`
	Partitions     []bridge.Lag `json:"partitions"`
}

// SetPartitions also works out the route's lag.
func (r *Route) SetPartitions(lags []bridge.Lag) {
	for _, lag := range lags {
		r.Lag, r.LagSeconds = r.Lag+lag.Messages, max(r.LagSeconds, lag.Seconds)
	}
	r.PartitionCount, r.Partitions = len(lags), worst(lags)
}

func worst(lags []bridge.Lag) []bridge.Lag {
	slices.SortFunc(lags, func(a, b bridge.Lag) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Source, b.Source))
	})
	return append([]bridge.Lag{}, lags[:min(len(lags), maxListed)]...)
}

// Merge adds another instance's view.
func (s *Status) Merge(other Status) {
	if len(other.Instances) != 1 || slices.ContainsFunc(s.Instances, func(i Instance) bool { return i.Name == other.Instances[0].Name }) {
		return
	}
	s.Instances = append(s.Instances, other.Instances[0])
	slices.SortFunc(s.Instances, func(a, b Instance) int { return cmp.Compare(a.Name, b.Name) })
	for _, route := range other.Routes {
		if i, found := slices.BinarySearchFunc(s.Routes, route.Name, func(r Route, name string) int { return cmp.Compare(r.Name, name) }); found {
			s.Routes[i].merge(route)
		} else {
			s.Routes = slices.Insert(s.Routes, i, route)
		}
	}
}

func (r *Route) merge(other Route) {
	// The state that most needs an operator wins.
	urgency := []bridge.State{bridge.Standby, bridge.Starting, bridge.Running, bridge.Paused, bridge.Held}
	if slices.Index(urgency, other.State) > slices.Index(urgency, r.State) {
		r.RouteStatus = other.RouteStatus
	}
	if other.LastError.At.After(r.LastError.At) {
		r.LastError = other.LastError
	}
	r.Owners, r.DeadLetters = slices.Sorted(slices.Values(append(r.Owners, other.Owners...))), max(r.DeadLetters, other.DeadLetters)
	r.Rate, r.Rates, r.LagSeconds = r.Rate+other.Rate, sum(r.Rates, other.Rates), max(r.LagSeconds, other.LagSeconds)
	if r.Shared {
		r.Lag, r.Lags = r.Lag+other.Lag, sum(r.Lags, other.Lags)
		r.PartitionCount, r.Partitions = r.PartitionCount+other.PartitionCount, worst(append(r.Partitions, other.Partitions...))
	} else if other.Lag > r.Lag || r.PartitionCount < other.PartitionCount {
		r.Lag, r.Lags, r.PartitionCount, r.Partitions = other.Lag, other.Lags, other.PartitionCount, other.Partitions
	}
}

// sum lines two series up at their ends.
func sum(a, b []float64) []float64 {
	if len(a) < len(b) {
		a, b = b, a
	}
	total := slices.Clone(a)
	for i, value := range b {
		total[len(a)-len(b)+i] += value
	}
	return total
}
