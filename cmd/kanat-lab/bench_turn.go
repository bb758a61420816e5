package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"

	"kanat/bridge"
	"kanat/test/rig"
)

// result is one contender's turn at a workload.
type result struct {
	rate, cpuMicros, peakMiB, p50, p99 float64
	tally                              rig.Tally
	// cutOff means that what is missing was not lost, only not reached.
	cutOff bool
}

// turn is a contender at work, on a NATS server that has seen nothing else.
type turn struct {
	*bench
	workload workload
	nats     *rig.NATS
	feed     *rig.Feed
	process  *rig.Process
	// sentAt has the send time of each measured message of a steady flow.
	sentAt map[int]time.Time
	cutOff bool
}

func (b *bench) withTopic(ctx context.Context, w workload, work func(*rig.Feed) error) error {
	feed := &rig.Feed{Ledger: rig.NewLedger(w.size), Topic: benchTopic, Partitions: w.partitions, Keys: w.keys}
	if err := b.kafka.CreateTopic(ctx, benchTopic, w.partitions); err != nil {
		return err
	}
	if w.rate == 0 {
		if err := feed.Produce(ctx, b.kafka.Client, w.messages); err != nil {
			return err
		}
	}
	return errors.Join(work(feed), b.kafka.DeleteTopic(ctx, benchTopic))
}

func (b *bench) turn(ctx context.Context, w workload, feed *rig.Feed, c contender) (r result, err error) {
	b.runs++
	dir := filepath.Join(b.dir, strconv.Itoa(b.runs))
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server := []string{b.self, "child", "nats"}
	if b.natsServer != "" {
		server = []string{b.natsServer}
	}
	t := &turn{bench: b, workload: w, feed: feed, sentAt: map[int]time.Time{}}
	if t.nats, err = rig.StartNATS(ctx, rig.NATSOptions{Dir: dir, Nodes: b.replicas, Command: server}); err != nil {
		return r, err
	}
	defer t.nats.Close()
	if err := t.prepare(ctx); err != nil {
		return r, err
	}
	command, err := c.commandIn(dir, strings.NewReplacer("{kafka}", b.kafka.Addr, "{nats}", t.nats.Nodes[0].Addr, "{run}", strconv.Itoa(b.runs)))
	if err != nil {
		return r, err
	}
	if t.process, err = rig.StartProcess(filepath.Join(dir, "bridge.log"), command...); err != nil {
		return r, err
	}
	defer t.process.Kill()
	if err := t.load(ctx); err != nil {
		return r, fmt.Errorf("%w\n%s", err, t.process.Output())
	}
	return t.measure(ctx)
}

// prepare creates the stream and rewinds the peers' group, which must wait for its last member to go.
func (t *turn) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := t.nats.JS.CreateStream(ctx, jetstream.StreamConfig{
		Name: benchStream, Subjects: []string{"events.>"}, Replicas: t.replicas, AllowBatchPublish: !t.workload.noFastIngest,
	})
	if err != nil {
		return err
	}
	var starts kadm.Offsets
	for partition := range int32(t.workload.partitions) {
		starts.AddOffset(benchTopic, partition, 0, -1)
	}
	return rig.Until(ctx, func() error { return t.kafka.Admin.CommitAllOffsets(ctx, benchGroup, starts) })
}

func (t *turn) load(ctx context.Context) error {
	if t.workload.rate > 0 {
		if err := t.flow(ctx); err != nil {
			return err
		}
	}
	if err := t.awaitStored(ctx, 1, time.Minute); err != nil {
		return err
	}
	err := t.awaitStored(ctx, t.feed.Ledger.Sent(), t.limit)
	if t.cutOff = errors.Is(err, errSlow); t.cutOff {
		return nil
	}
	return err
}

var errSlow = errors.New("the messages did not arrive in time")

func (t *turn) awaitStored(ctx context.Context, count int, limit time.Duration) error {
	for end := time.Now().Add(limit); time.Now().Before(end); {
		state, err := t.nats.State(ctx, benchStream)
		switch {
		case err != nil || int(state.Msgs) >= count:
			return err
		case !t.process.Running():
			return errors.New("the bridge exited")
		case !bridge.Sleep(ctx, 100*time.Millisecond):
			return ctx.Err()
		}
	}
	return errSlow
}

// flow sends at a steady rate, once the bridge has caught up with what earlier turns sent.
func (t *turn) flow(ctx context.Context) error {
	if err := t.feed.Produce(ctx, t.kafka.Client, 1000); err != nil {
		return err
	}
	if err := t.awaitStored(ctx, t.feed.Ledger.Sent(), time.Minute); err != nil {
		return err
	}
	start := time.Now()
	for i := range t.workload.messages {
		if !bridge.Sleep(ctx, time.Until(start.Add(time.Duration(i)*time.Second/time.Duration(t.workload.rate)))) {
			return ctx.Err()
		}
		record := t.feed.Record()
		t.sentAt[rig.Number(record.Value)] = time.Now()
		t.kafka.Client.Produce(ctx, record, nil) // the audit shows a failure as a loss
	}
	return t.kafka.Client.Flush(ctx)
}

func (t *turn) measure(ctx context.Context) (r result, err error) {
	cpu, peak := usage(t.process.Pid())
	atUsage, err := t.nats.State(ctx, benchStream)
	if err != nil {
		return r, err
	}
	_ = t.process.Stop(10 * time.Second) // how a peer exits is not the measure

	audit := t.feed.Ledger.Audit()
	var first, last time.Time
	var delays []float64
	err = t.nats.ReadStream(ctx, benchStream, func(m jetstream.Msg) {
		audit.Observe(m.Data())
		if metadata, err := m.Metadata(); err == nil {
			if last = metadata.Timestamp; first.IsZero() {
				first = last
			}
		}
		if sent, measured := t.sentAt[rig.Number(m.Data())]; measured {
			delays = append(delays, last.Sub(sent).Seconds()*1000)
		}
	})
	r = result{tally: audit.Tally, cutOff: t.cutOff, cpuMicros: cpu * 1e6 / float64(atUsage.Msgs), peakMiB: peak / (1 << 20)}
	r.rate = float64(audit.Sent-audit.Lost) / last.Sub(first).Seconds()
	r.p50, r.p99 = quantile(delays, 0.5), quantile(delays, 0.99)
	return r, err
}

// usage returns a process's CPU seconds and peak resident bytes, or NaN where there is no /proc.
func usage(pid int) (cpu, peak float64) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return math.NaN(), math.NaN()
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	if statErr != nil || statusErr != nil {
		return math.NaN(), math.NaN()
	}
	return stat.CPUTime(), float64(status.VmHWM)
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
