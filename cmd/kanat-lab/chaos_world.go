package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/test/rig"
)

const (
	nodes = 3
	// A freeze is longer than the session, and shorter than the window.
	chaosSession = 4 * time.Second
	chaosWindow  = 30 * time.Second
)

const chaosConfig = `http: {listen: "{http}"}
log: {level: debug}
kafka:
  main: {brokers: ["{kafkas}"], session_timeout: %s, registry: {url: "{registry}"}}
nats: {servers: ["{natses}"]}
routes:`

// world is the brokers, and the bridges with a cable of their own to each.
type world struct {
	*lab
	kafka        *rig.Kafka
	nats         *rig.NATS
	registry     *srfake.Registry
	registryDown atomic.Bool
	bridges      []*instance
	// routes is the config's text from "routes:" on, in which {reloads} makes each reload a change.
	routes  string
	reloads int
	busy    sync.Map
	closers []func()
}

// instance is one bridge.
type instance struct {
	*rig.Process
	dir, address string
	command      []string
	kafka, nats  []*rig.Proxy
	exits        int
	started      time.Time
}

func (w *world) open(ctx context.Context) (err error) {
	if w.jars != "" {
		w.kafka, err = rig.StartApacheCluster(ctx, w.jars, w.dir, nodes,
			// So that a killed broker is replaced, and back, within a round.
			"broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500", "-XX:TieredStopAtLevel=1")
	} else {
		w.kafka, err = rig.StartFakeKafka(ctx, rig.FreeAddress(), rig.FreeAddress(), rig.FreeAddress())
	}
	if err != nil {
		return err
	}
	w.registry = ledgerRegistry()
	w.closers = append(w.closers, w.kafka.Close, w.registry.Close)
	w.registry.Intercept(func(answer http.ResponseWriter, _ *http.Request) bool {
		down := w.registryDown.Load()
		if down {
			answer.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	if w.nats, err = rig.StartNATS(ctx, rig.NATSOptions{Dir: w.dir, Nodes: nodes, Command: w.runNATS(), Unadvertised: true}); err == nil {
		w.closers = append(w.closers, w.nats.Close)
	}
	return err
}

func (w *world) close(logs string) (err error) {
	_ = w.stopBridges(false)
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
	if logs == "" {
		return nil
	}
	found, err := filepath.Glob(filepath.Join(w.dir, "*.log"))
	err = errors.Join(err, os.MkdirAll(logs, 0o700))
	for _, path := range found {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(logs, filepath.Base(path)), text, 0o600))
	}
	return err
}

func (w *world) startBridges(peer string) (err error) {
	for i := range nodes {
		b := &instance{dir: filepath.Join(w.dir, "bridge"+strconv.Itoa(i+1)), address: rig.FreeAddress()}
		if b.kafka, err = rig.ProxyKafkaCluster(w.kafka.Addresses...); err != nil {
			return err
		}
		for _, node := range w.nats.Nodes {
			link, err := rig.ProxyNATS(node.Addr)
			if err != nil {
				return err
			}
			b.nats = append(b.nats, link)
		}
		for _, link := range append(b.kafka, b.nats...) {
			w.closers = append(w.closers, link.Close)
		}
		if b.command, err = w.runKanat(filepath.Join(b.dir, "kanat.yaml")), errors.Join(os.Mkdir(b.dir, 0o700), w.writeConfig(b)); peer != "" && err == nil {
			b.command, err = contender{command: strings.Fields(peer)}.commandIn(b.dir, w.placeholders(b))
		}
		if err != nil {
			return err
		}
		if err := b.start(); err != nil {
			return err
		}
		w.bridges = append(w.bridges, b)
	}
	return nil
}

func (w *world) placeholders(b *instance) *strings.Replacer {
	list := func(links []*rig.Proxy) string { return links[0].Addr + "," + links[1].Addr + "," + links[2].Addr }
	return strings.NewReplacer("{kafka}", b.kafka[0].Addr, "{nats}", b.nats[0].Addr, "{kafkas}", list(b.kafka), "{natses}", list(b.nats),
		"{registry}", w.registry.URL(), "{http}", b.address, "{reloads}", strconv.Itoa(1000+w.reloads))
}

// writeConfig swaps the file whole, since a bridge may be starting.
func (w *world) writeConfig(b *instance) error {
	path, text := filepath.Join(b.dir, "kanat.yaml"), w.placeholders(b).Replace(fmt.Sprintf(chaosConfig, chaosSession)+w.routes)
	return errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path))
}

func (b *instance) start() error {
	process, err := rig.StartProcess(b.dir+".log", b.command...)
	if err == nil {
		b.Process, b.started = process, time.Now()
	}
	return err
}

// stop gives a new process the time to install its signal handler.
func (b *instance) stop() error {
	time.Sleep(time.Until(b.started.Add(2 * time.Second)))
	return b.Stop(10 * time.Second)
}

// reviveBridges does as a supervisor would.
func (w *world) reviveBridges() (err error) {
	for _, b := range w.bridges {
		if !b.Running() {
			b.exits++
			err = errors.Join(err, b.start())
		}
	}
	return err
}

// stopBridges, if strict, fails unless each bridge stops cleanly, and has never exited by itself.
func (w *world) stopBridges(strict bool) (err error) {
	for _, b := range w.bridges {
		if stopErr := b.stop(); strict && (stopErr != nil || b.exits > 0) {
			err = errors.Join(err, stopErr, fmt.Errorf("%s exited by itself, or stopped badly, %d times", filepath.Base(b.dir), b.exits))
		}
	}
	return err
}
