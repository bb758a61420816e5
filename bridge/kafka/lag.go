package kafka

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"kanat/bridge"
)

const (
	// maxPeeks bounds the fetches of one round. Partitions beyond it take turns.
	maxPeeks       = 16
	retentionEvery = 5 * time.Minute
)

// lagMeter compares a lane's progress with the brokers' end offsets, on its own clock, so that lag
// rises while the route is stuck.
type lagMeter struct {
	cluster *Cluster
	monitor *bridge.Monitor
	topics  []string
	lags    []*partitionLag

	retention   map[string]float64
	retentionAt time.Time
}

type partitionLag struct {
	*partition
	next, end int64
	// oldest is the time of the record at peekedOffset, or of the last look that found no lag.
	oldest       time.Time
	peekedOffset int64
	peekedAt     time.Time
	// readable is the first offset from peekedOffset on that holds a record; empty, that none does.
	readable int64
	empty    bool
}

func newLagMeter(l *lane) *lagMeter {
	m := &lagMeter{cluster: l.source.cluster, monitor: l.source.monitor, topics: slices.Collect(maps.Keys(l.owned))}
	for _, p := range l.partitions {
		m.lags = append(m.lags, &partitionLag{partition: p, peekedOffset: -1})
	}
	return m
}

func (m *lagMeter) run(ctx context.Context) {
	for {
		pause := bridge.IdleLagEvery
		if busy := m.measure(ctx); busy {
			pause = bridge.BusyLagEvery
		}
		if !bridge.Sleep(ctx, bridge.UntilTick(pause)) {
			return
		}
	}
}

// measure keeps a partition's last known end while its leader is silent; the cluster's watcher
// reports the outage.
func (m *lagMeter) measure(ctx context.Context) (busy bool) {
	asked := time.Now()
	ends, _ := listOffsets(ctx, m.cluster.admin.ListCommittedOffsets, m.topics)
	var behind []*partitionLag
	for _, lag := range m.lags {
		next := lag.partition.next.Load()
		busy = busy || next != lag.next
		lag.next = next
		if end, listed := lookup(ends, lag.partition); listed {
			if lag.end = end; end <= next {
				lag.oldest, lag.peekedOffset = asked, -1
			} else if lag.peekedOffset != next || lag.empty {
				behind = append(behind, lag)
			}
		}
	}
	m.peek(ctx, behind)
	if time.Since(m.retentionAt) > retentionEvery && ends != nil {
		m.retention, m.retentionAt = m.cluster.retention(ctx, m.topics), time.Now()
	}

	headroom := math.Inf(1)
	for _, lag := range m.lags {
		messages, age := max(lag.end-lag.next, 0), time.Duration(0)
		if lag.peekedOffset == lag.next {
			messages = max(lag.end-lag.readable, 0)
		}
		if messages > 0 && !lag.oldest.IsZero() {
			age = max(time.Since(lag.oldest), 0)
		}
		m.monitor.SetLag(lag.Topic, lag.Partition, messages, age)
		if retention, limited := m.retention[lag.Topic]; limited {
			headroom = min(headroom, retention-age.Seconds())
		}
		busy = busy || messages > 0
	}
	if m.retention != nil {
		m.monitor.SetHeadroom(max(headroom, 0))
	}
	return busy
}

func (m *lagMeter) peek(ctx context.Context, behind []*partitionLag) {
	ctx, cancel := context.WithTimeout(ctx, bridge.BusyLagEvery)
	defer cancel()
	slices.SortFunc(behind, func(a, b *partitionLag) int { return a.peekedAt.Compare(b.peekedAt) })
	for _, lag := range behind[:min(len(behind), maxPeeks)] {
		lag.peekedAt = time.Now()
		record, readable, err := m.cluster.peek(ctx, lag.Topic, lag.Partition, lag.next)
		if err != nil {
			continue
		}
		if lag.peekedOffset, lag.readable, lag.empty = lag.next, readable, record == nil; record != nil {
			lag.oldest = record.Timestamp
		}
	}
}

// retention returns retention.ms in seconds for the topics that delete by age, or nil if the
// cluster does not tell.
func (c *Cluster) retention(ctx context.Context, topics []string) map[string]float64 {
	described, err := c.topicSettings(ctx, topics)
	if err != nil || len(described) < len(topics) {
		return nil
	}
	seconds := map[string]float64{}
	for name, settings := range described {
		if ms, err := strconv.ParseFloat(settings["retention.ms"], 64); err == nil && ms >= 0 && settings["cleanup.policy"] != "compact" {
			seconds[name] = ms / 1000
		}
	}
	return seconds
}
