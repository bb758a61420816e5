package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/test/rig"
)

// instance is a running kanat process.
type instance struct {
	*rig.Process
	site *site
	addr string
}

func (s *site) start(routes string) *instance {
	s.t.Helper()
	addr := rig.FreeAddress()
	return s.startOn(addr, s.config(addr, routes))
}

func (s *site) startOn(addr, config string) *instance {
	s.t.Helper()
	k := &instance{must(rig.StartProcessIn(s.environment, config+".log", filepath.Join(binaries, "kanat"), "run", "-c", config))(s.t), s, addr}
	s.t.Cleanup(func() {
		k.Kill()
		if output := k.Output(); s.t.Failed() || strings.Contains(output, "DATA RACE") || strings.Contains(output, "panic:") {
			s.t.Errorf("the log of kanat at %s:\n%s", addr, output)
		}
	})
	return k
}

// stop checks the promise that SIGTERM ends in exit code 0 within 10 s.
func (k *instance) stop() {
	k.site.t.Helper()
	k.site.check(k.Stop(10 * time.Second))
}

func (k *instance) status(route string) (admin.RouteStatus, error) {
	var readiness admin.Readiness
	_, body, err := rig.Get(k.site.ctx, "http://"+k.addr+"/readyz")
	if err == nil {
		err = json.Unmarshal([]byte(body), &readiness)
	}
	return readiness.Routes[route], err
}

func (k *instance) awaitState(route string, state bridge.State, causes ...string) {
	k.site.t.Helper()
	k.site.until(func() error {
		status, err := k.status(route)
		return errors.Join(err, want("state of "+route, status.State, state), contains(status.Cause, causes...))
	})
}

func (k *instance) awaitLog(texts ...string) {
	k.site.t.Helper()
	k.site.until(func() error { return contains(k.Output(), texts...) })
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in %q", part, text)
		}
	}
	return nil
}

func (k *instance) awaitMetrics(check func(rig.Metrics) error) {
	k.site.t.Helper()
	k.site.until(func() error {
		metrics, err := rig.Scrape(k.site.ctx, k.addr)
		if err != nil {
			return err
		}
		return check(metrics)
	})
}

// awaitMetric waits for a metric to have series, and for them to add up to a value.
func (k *instance) awaitMetric(value int, name string, labels ...string) {
	k.site.t.Helper()
	k.awaitMetrics(func(m rig.Metrics) error {
		if len(m.Select(name, labels...)) == 0 {
			return fmt.Errorf("no series %s%v", name, labels)
		}
		return want(fmt.Sprint(name, labels), m.Sum(name, labels...), float64(value))
	})
}

// awaitPartitions waits until the instance owns that many partitions.
func (k *instance) awaitPartitions(count int) {
	k.site.t.Helper()
	k.awaitMetrics(func(m rig.Metrics) error {
		return want("partitions owned", len(m.Select("kanat_consumer_lag_messages")), count)
	})
}

// command runs a binary to its end, and returns all its output and its exit code.
func (s *site) command(binary string, args ...string) (string, int) {
	s.t.Helper()
	cmd := exec.CommandContext(s.ctx, filepath.Join(binaries, binary), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.environment...)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		s.check(err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

// operate runs a command of kanat's on a config of these routes, and checks its exit code and output.
func (s *site) operate(routes, command string, code int, texts ...string) string {
	s.t.Helper()
	output, got := s.command("kanat", append(strings.Fields(strings.ReplaceAll(command, "@", s.prefix)), "-c", s.config("127.0.0.1:0", routes))...)
	if err := errors.Join(want("exit code", got, code), contains(output, texts...)); err != nil {
		s.t.Fatalf("kanat %s: %v\n%s", command, err, output)
	}
	return output
}

// isPublish matches a route's publishes to the stream OUT.
func isPublish(f rig.Frame) bool { return f.Op == "HPUB" && strings.HasPrefix(f.Subject, "out.") }

// isAck matches a stream's answers to publishes, but not its answers to API requests.
func isAck(f rig.Frame) bool {
	return f.Op == "MSG" && !strings.Contains(string(f.Bytes), "io.nats.jetstream") && strings.Contains(string(f.Bytes), `"seq":`)
}

// drop drops the frames that match, and closes the channel at the first.
func drop(match func(rig.Frame) bool) (rig.Filter, <-chan struct{}) {
	fired := make(chan struct{})
	fire := sync.OnceFunc(func() { close(fired) })
	return func(f rig.Frame) bool {
		if match(f) {
			fire()
			return false
		}
		return true
	}, fired
}

func isRequest(name string) func(rig.Frame) bool {
	return func(f rig.Frame) bool { return f.ToServer && f.Op == name }
}
