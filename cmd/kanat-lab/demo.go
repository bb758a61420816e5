package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"kanat/bridge/daemon"
	"kanat/test/rig"
)

const demoConfig = `http: {listen: %q}
log: {level: warn}
kafka:
  main: {brokers: [%q]}
  asutp: {brokers: [%q], registry: {url: %q}, read_only: true}
nats: {servers: ["nats://%s"]}
streams:
  CAMERAS: {max_age: 1h}
  AUDIT: {max_age: 1h}
  COMMANDS: {max_age: 1h}
  SIGNALS: {max_age: 1h}
routes:
  cameras:
    from: {kafka: main, topics: ["camera_*"]}
    to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}
  audit:
    from: {kafka: main, topics: ["*_audit_record"]}
    decode: json
    to: {stream: AUDIT, subject: "audit.{topic}"}
  commands:
    from: {stream: COMMANDS, subject: "commands.>"}
    to: {kafka: main, topic: "cmd_{subject.2}", key: "{subject.3}"}
  signals:
    from: {kafka: asutp, pairs: [kiln]}
    to: {stream: SIGNALS, subject: "signals.{pair}.{tag}"}` + rig.PlantFields + `
  units:
    from: {stream: SIGNALS, subject: "signals.>"}
    units:
      kiln:
        uuid: 0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10
        tags: {temp: Kiln.T1, fan: Kiln.Fan}
        states: [{name: hot, when: "temp > 900 && fan > 0"}, {name: cold}]
        stale_after: 1m
    to: {kafka: main, topic: "asutp_unit_{unit}"}
`

func demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run Kanat between embedded brokers, through an outage, and check every message",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withBrokers(cmd.Context(), func(b *brokers) error { return runDemo(cmd.Context(), b, keep) })
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "go on after the tally, until Ctrl-C")
	return cmd
}

func runDemo(ctx context.Context, b *brokers, keep bool) error {
	network, err := rig.ProxyNATS(b.nats.Nodes[0].Addr)
	if err != nil {
		return err
	}
	defer network.Close()
	plant, err := newPlant(ctx, b)
	if err != nil {
		return err
	}
	defer plant.kafka.Close()
	site, err := newSite(ctx, b, network, plant)
	if err != nil {
		return err
	}
	text := fmt.Sprintf(demoConfig, site.metrics, b.kafka.Addr, site.plant.kafka.Addr, b.registry.URL(), network.Addr)
	config := filepath.Join(b.dir, "kanat.yaml")
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	fmt.Printf("Kanat runs on this config, with NATS behind a cable that the demo pulls:\n\n%s\nStatus page: http://%s/\nMetrics:     http://%[2]s/metrics\n\n", text, site.metrics)

	running, stop := context.WithCancel(ctx)
	group, running := errgroup.WithContext(running)
	group.Go(func() error { return daemon.Run(running, config, os.Stderr) })
	group.Go(func() error {
		defer stop()
		if err := errors.Join(site.play(running), site.tally(running)); err != nil || !keep {
			return err
		}
		fmt.Printf("\nStill running; Ctrl-C ends the demo. Edit %s, or try:\n  kanat status -c %[1]s\n", config)
		for running.Err() == nil {
			if err := site.feedFor(running, time.Second); err != nil && running.Err() == nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted before the tally")
	}
	return err
}
