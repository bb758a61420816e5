package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
	"kanat/test/rig"
)

const (
	// faultsARound overlap, and then all is healed and the bridge is timed until it has caught up.
	faultsARound = 8
	faultEvery   = 2 * time.Second
)

// chaos is three bridges between two clusters, under load, while things break.
type chaos struct {
	lab
	seed             uint64
	faultCount, rate int
	peer, logs       string
	patience, calm   time.Duration

	*world
	flows []*flow
	// family is the first flow's topics. Its lock guards them.
	family []*rig.Feed
}

func chaosCommand() *cobra.Command {
	c := &chaos{}
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Break things around three instances under load, and check every message",
		Long: "Three Kanat processes run between a three-node NATS cluster and three Kafka brokers. The seed\n" +
			"decides the faults, but not what each one happens to hit.\n\n" +
			"A peer takes Kanat's place on one flow, from the topic events to events.all; see bench --help.",
		Example: "  kanat-lab chaos --seed 7 --faults 100",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.rate < 100 || c.faultCount < 0 {
				return errors.New("--rate must be 100 or more, and --faults not negative")
			}
			return c.inTempDir(func() error { return c.run(cmd.Context()) })
		},
	}
	flags := cmd.Flags()
	c.addFlags(cmd)
	flags.Uint64Var(&c.seed, "seed", 1, "chooses the faults")
	flags.IntVar(&c.faultCount, "faults", 40, "how many faults to inject")
	flags.IntVar(&c.rate, "rate", 5000, "messages a second, over all flows")
	flags.StringVar(&c.peer, "peer", "", "the `command` of another bridge to run instead of Kanat")
	flags.StringVar(&c.logs, "logs", "", "a `folder` in which to leave each process's log")
	flags.DurationVar(&c.patience, "patience", 2*time.Minute, "how long the bridge may take to catch up")
	flags.DurationVar(&c.calm, "soak", 0, "go on this long after the faults, and print memory and goroutines")
	return cmd
}

func (c *chaos) run(ctx context.Context) (err error) {
	c.world = &world{lab: &c.lab}
	defer func() { err = errors.Join(err, c.close(c.logs)) }()
	if err := c.open(ctx); err != nil {
		return err
	}
	if err := c.openFlows(ctx); err != nil {
		return err
	}
	if err := c.startBridges(c.peer); err != nil {
		return err
	}
	group, working := errgroup.WithContext(ctx)
	loading, stopLoad := context.WithCancel(working)
	for _, f := range c.flows {
		group.Go(func() error { return f.load(working, loading.Done(), c.rate*f.percent/100) })
	}
	var recoveries []float64
	group.Go(func() (err error) {
		defer stopLoad()
		if recoveries, err = c.rounds(working); err == nil {
			c.soak(working)
		}
		return err
	})
	if err = group.Wait(); ctx.Err() != nil {
		return errors.New("interrupted before the tally")
	}
	return errors.Join(err, c.tally(ctx, recoveries))
}

// rounds returns the seconds that the bridge took to catch up after each.
func (c *chaos) rounds(ctx context.Context) (recoveries []float64, _ error) {
	if _, err := c.awaitCaughtUp(ctx, time.Second/2); err != nil && c.peer == "" {
		return nil, err
	}
	random, began := rand.New(rand.NewPCG(c.seed, 0)), time.Now()
	for left := c.faultCount; left > 0; left -= faultsARound {
		var round errgroup.Group
		for range min(left, faultsARound) {
			next := c.pickFault(random)
			round.Go(func() error { return c.inject(ctx, next) })
			bridge.Sleep(ctx, time.Duration(random.Int64N(int64(2*faultEvery))))
		}
		if err := round.Wait(); err != nil {
			return recoveries, err
		}
		took, err := c.awaitCaughtUp(ctx, time.Second/2)
		if recoveries = append(recoveries, took.Seconds()); err != nil && c.peer == "" {
			return recoveries, err
		}
		fmt.Printf("%s  healed and, %.1f s later, %s; %d faults and %d messages in %s\n",
			clock(), took.Seconds(), map[bool]string{true: "caught up", false: "still behind"}[err == nil], c.faultCount-max(left-faultsARound, 0), c.sent(), time.Since(began).Round(time.Second))
	}
	return recoveries, nil
}

func clock() string { return time.Now().Format("15:04:05.000") }

func (c *chaos) sent() (sum int) {
	for _, f := range c.flows {
		sum += f.ledger.Sent()
	}
	return sum
}

// awaitCaughtUp waits until no flow lacks more than it is sent in the time allowed.
func (c *chaos) awaitCaughtUp(ctx context.Context, allowed time.Duration) (time.Duration, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	err := rig.Until(ctx, func() error {
		if err := c.reviveBridges(); err != nil {
			return err
		}
		for _, f := range c.flows {
			sent := f.ledger.Sent()
			if arrived := f.end.count(ctx); arrived == 0 || sent-arrived > int(float64(c.rate*f.percent/100)*allowed.Seconds()) {
				bridge.Sleep(ctx, 100*time.Millisecond)
				return fmt.Errorf("the flow %s has %d of %d messages", f.name, arrived, sent)
			}
		}
		return nil
	})
	return time.Since(began), err
}

func (c *chaos) soak(ctx context.Context) {
	const samples = 10
	for i := 0; i < samples && c.calm > 0 && bridge.Sleep(ctx, c.calm/samples); i++ {
		var line strings.Builder
		for _, b := range c.bridges {
			metrics, _ := rig.Scrape(ctx, b.address) // a peer has none, and shows 0
			fmt.Fprintf(&line, "  %4.0f MiB, %3.0f goroutines;", metrics.Sum("process_resident_memory_bytes")/(1<<20), metrics.Sum("go_goroutines"))
		}
		fmt.Printf("%s%s %d messages\n", clock(), &line, c.sent())
	}
}

// tally stops the bridges first, so that nothing can come after the count.
func (c *chaos) tally(ctx context.Context, recoveries []float64) error {
	_, _ = c.awaitCaughtUp(ctx, 0) // the audit shows what is missing
	bridge.Sleep(ctx, 3*time.Second)
	err := c.stopBridges(c.peer == "")
	lines, all := "\nflow\tsent\tlost\tdoubled\tout of order\taltered\t\n", rig.Tally{}
	row := func(name string, t rig.Tally) {
		lines += fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d\t\n", name, t.Sent, t.Lost, t.Doubled, t.OutOfOrder, t.Altered)
	}
	for _, f := range c.flows {
		tally, auditErr := f.audit(ctx)
		row(f.name, tally)
		all.Add(tally)
		err = errors.Join(err, auditErr)
	}
	row("all", all)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, writeErr := table.Write([]byte(lines))
	if err = errors.Join(err, writeErr, table.Flush()); len(recoveries) > 0 {
		fmt.Printf("\nseed %d; seconds to catch up after a round: median %.1f, longest %.1f\n", c.seed, quantile(recoveries, 0.5), quantile(recoveries, 1))
	}
	if !all.Clean() {
		return errors.Join(err, errors.New("the tally is not clean"))
	}
	return err
}
