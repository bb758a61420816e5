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

	"github.com/prometheus/procfs"

	"kanat/bridge"
	"kanat/test/rig"
)

// result is one contender's turn at a workload.
type result struct {
	rate, cpuMicros, peakMiB, startup, p50, p99 float64
	tally                                       rig.Tally
	// cutOff means that what is missing was not lost, only not reached.
	cutOff bool
}

// ground is what all turns at a workload share.
type ground struct {
	*bench
	workload workload
	feed     *rig.Feed
	// asJSON gives the ledger what it issued, from what the target holds.
	asJSON func(payload []byte) []byte
}

// course is one direction: a source that lasts for a workload, and a target that is new each turn.
type course interface {
	openSource(ctx context.Context) error
	closeSource(ctx context.Context) error
	// fill waits for the source to hold more messages; send adds one and returns its payload at once.
	fill(ctx context.Context, count int) error
	send(ctx context.Context) []byte

	openTarget(ctx context.Context, dir string) (natsAddr string, err error)
	closeTarget(ctx context.Context) error
	// arrived returns about how many messages the target holds.
	arrived(ctx context.Context) (int, error)
	// read visits what the target holds, each payload with the time it could first be read if the
	// workload has a rate. It returns the messages a second.
	read(ctx context.Context, visit func(payload []byte, at time.Time)) (float64, error)
}

// turn is a contender at work.
type turn struct {
	ground
	course  course
	process *rig.Process
	// sentAt has the send time of each measured message of a steady flow.
	sentAt map[int]time.Time
	cutOff bool
	// startup is how long the first message of a backlog took.
	startup time.Duration
}

func (t *turn) run(ctx context.Context, c contender) (r result, err error) {
	t.runs++
	dir := filepath.Join(t.dir, strconv.Itoa(t.runs))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return r, err
	}
	natsAddr, err := t.course.openTarget(ctx, dir)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, t.course.closeTarget(ctx), os.RemoveAll(dir)) }()
	kafkaAddr, natsAddr, closeCables, err := t.distant(t.kafka.Addr, natsAddr)
	if err != nil {
		return r, err
	}
	defer closeCables()
	command, err := c.commandIn(dir, strings.NewReplacer("{kafka}", kafkaAddr, "{tls}", t.kanatTLS(), "{nats}", natsAddr, "{registry}", t.registry.URL(), "{run}", strconv.Itoa(t.runs)))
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

func (t *turn) load(ctx context.Context) error {
	if t.workload.rate > 0 {
		if err := t.flow(ctx); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := t.await(ctx, 1, time.Minute); err != nil {
		return err
	}
	t.startup = time.Since(began)
	err := t.await(ctx, t.feed.Ledger.Sent(), t.limit)
	if t.cutOff = errors.Is(err, errSlow); t.cutOff {
		return nil
	}
	// A count that includes markers is reached a little early.
	for count, before := 0, -1; err == nil && count != before && bridge.Sleep(ctx, 200*time.Millisecond); {
		before = count
		count, err = t.course.arrived(ctx)
	}
	return err
}

var errSlow = errors.New("the messages did not arrive in time")

func (t *turn) await(ctx context.Context, count int, limit time.Duration) error {
	for end := time.Now().Add(limit); time.Now().Before(end); {
		arrived, err := t.course.arrived(ctx)
		switch {
		case err != nil || arrived >= count:
			return err
		case !t.process.Running():
			return errors.New("the bridge exited")
		case !bridge.Sleep(ctx, 25*time.Millisecond):
			return ctx.Err()
		}
	}
	return errSlow
}

// flow sends at a steady rate, once the bridge has caught up with what earlier turns sent.
func (t *turn) flow(ctx context.Context) error {
	if err := t.course.fill(ctx, 1000); err != nil {
		return err
	}
	if err := t.await(ctx, t.feed.Ledger.Sent(), time.Minute); err != nil {
		return err
	}
	t.sentAt = map[int]time.Time{}
	start := time.Now().Add(200 * time.Millisecond)
	for i := range t.workload.messages {
		if !bridge.Sleep(ctx, time.Until(start.Add(time.Duration(i)*time.Second/time.Duration(t.workload.rate)))) {
			return ctx.Err()
		}
		now := time.Now()
		t.sentAt[rig.Number(t.course.send(ctx))] = now
	}
	return nil
}

func (t *turn) measure(ctx context.Context) (r result, err error) {
	cpu, peak := usage(t.process.Pid())
	arrived, err := t.course.arrived(ctx)
	if err != nil {
		return r, err
	}
	_ = t.process.Stop(10 * time.Second) // how a peer exits is not the measure

	audit := t.feed.Ledger.Audit()
	var delays []float64
	r.rate, err = t.course.read(ctx, func(payload []byte, at time.Time) {
		audit.Observe(t.asJSON(payload))
		if sent, measured := t.sentAt[rig.Number(payload)]; measured {
			delays = append(delays, at.Sub(sent).Seconds()*1000)
		}
	})
	r.tally, r.cutOff, r.startup = audit.Tally, t.cutOff, t.startup.Seconds()
	r.cpuMicros, r.peakMiB = cpu*1e6/float64(min(arrived, audit.Stored)), peak/(1<<20)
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
