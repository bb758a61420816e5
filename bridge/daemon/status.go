package daemon

import (
	"context"
	"encoding/json"
	"math"
	"sync"
	"time"

	"kanat/bridge"
	"kanat/bridge/admin"
)

const (
	sampleEvery = 2 * time.Second
	keptSamples = 90
	// surveyEvery keeps many viewers from costing more than one.
	surveyEvery = time.Second
)

// history is a route's last minutes, oldest first. The daemon's lock guards it.
type history struct {
	rates, lags []float64
	settled     int64
	at          time.Time
}

type survey struct {
	mu     sync.Mutex
	status admin.Status
	at     time.Time
}

func (d *daemon) sample(ctx context.Context) {
	push := func(series []float64, value float64) []float64 {
		return append(series[max(len(series)+1-keptSamples, 0):], value)
	}
	for ok := true; ok; ok = bridge.Sleep(ctx, sampleEvery) {
		d.mu.Lock()
		for _, r := range d.running {
			var view admin.Route
			view.SetPartitions(r.monitor.Lags())
			h, settled := &r.history, r.monitor.Settled()
			if !h.at.IsZero() {
				h.rates, h.lags = push(h.rates, math.Round(10*float64(settled-h.settled)/time.Since(h.at).Seconds())/10), push(h.lags, float64(view.Lag))
			}
			h.settled, h.at = settled, time.Now()
		}
		d.mu.Unlock()
	}
}

func (r *running) state() admin.RouteStatus {
	state, cause := r.monitor.Status()
	return admin.RouteStatus{State: state, Cause: cause, Notes: r.monitor.Notes()}
}

// States implements [admin.Daemon].
func (d *daemon) States() map[string]admin.RouteStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	states := map[string]admin.RouteStatus{}
	for name, r := range d.running {
		states[name] = r.state()
	}
	return states
}

func (d *daemon) ownStatus() admin.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.systems
	if s == nil { // a survey can come while the first routes start
		return admin.Status{}
	}
	status := admin.Status{Name: s.config.Name, Instances: []admin.Instance{
		{Name: d.instance, Version: Version(), Config: s.config.Hash, ReloadError: d.reloadError, Connections: s.connections()},
	}}
	for _, route := range s.config.SortedRoutes() {
		r := d.running[route.Name]
		from, to := ends(route)
		view := admin.Route{
			Name: route.Name, From: from, To: to, RouteStatus: r.state(), Owners: []string{}, DeadLetters: s.lettersOf(route), LastError: r.monitor.LastTrouble(),
			Rates: append([]float64{}, r.history.rates...), Lags: append([]float64{}, r.history.lags...), Shared: route.From.Kafka != "",
		}
		if view.SetPartitions(r.monitor.Lags()); len(view.Rates) > 0 {
			view.Rate = view.Rates[len(view.Rates)-1]
		}
		if r.monitor.Owns() {
			view.Owners = []string{d.instance}
		}
		status.Routes = append(status.Routes, view)
	}
	return status
}

func (d *daemon) answerSurvey() []byte {
	answer, _ := json.Marshal(d.ownStatus()) // it holds no value that JSON lacks
	return answer
}

// Status implements [admin.Daemon]. Without NATS, it has only this instance's view.
func (d *daemon) Status(ctx context.Context) admin.Status {
	d.survey.mu.Lock()
	defer d.survey.mu.Unlock()
	if time.Since(d.survey.at) < surveyEvery {
		return d.survey.status
	}
	answers := d.current().nats.Survey(context.WithoutCancel(ctx))
	status := d.ownStatus()
	for _, answer := range answers {
		var other admin.Status
		if json.Unmarshal(answer, &other) == nil && other.Name == status.Name {
			status.Merge(other)
		}
	}
	d.survey.status, d.survey.at = status, time.Now()
	return status
}
