package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestExitCodes(t *testing.T) {
	s := newSite(t)
	good := s.config("127.0.0.1:0", plainRoute)
	taken := s.config(s.natsLink.Addr, plainRoute)
	s.check(os.WriteFile(filepath.Join(s.dir, "bad.yaml"), []byte("rutes: {}\n"), 0o600))
	for command, wanted := range map[string]struct {
		code int
		text string
	}{
		"version":                  {0, "kanat "},
		"version --json":           {0, `"version"`},
		"check -c " + good:         {0, "stored once, each key in order"},
		"check -c bad.yaml":        {1, `bad.yaml:1: rutes: unknown key; did you mean "routes"?`},
		"check -c bad.yaml --json": {1, `"line": 1`},
		"run -c bad.yaml":          {1, "nats.servers: is required"},
		"run -c absent.yaml":       {1, "absent.yaml"},
		"run -c " + taken:          {1, "http.listen"},
		"run":                      {2, "--config"},
		"run --bogus":              {2, "unknown flag"},
		"check extra":              {2, "extra"},
		"rnu":                      {2, "run"},
		"":                         {2, "name a command"},
	} {
		output, code := s.command("kanat", strings.Fields(command)...)
		if err := errors.Join(want("exit code", code, wanted.code), contains(output, wanted.text)); err != nil {
			t.Errorf("kanat %s: %v", command, err)
		}
	}
}

func TestCheckConnectReportsAndChangesNothing(t *testing.T) {
	s := newSite(t)
	s.topic("in", 1, 1)
	config := s.config("127.0.0.1:0", plainRoute)
	check := func(code int, texts ...string) {
		t.Helper()
		output, got := s.command("kanat", "check", "--connect", "-c", config)
		s.check(errors.Join(want("exit code", got, code), contains(output, texts...)))
	}
	check(0, "topics     "+s.prefix+"in", "will create it for out.>")
	s.check(want("streams", must(s.nats.JS.AccountInfo(s.ctx))(t).Streams, 0))

	s.stream(func(c *jetstream.StreamConfig) { c.MaxMsgs, c.AllowBatchPublish = 10, false })
	check(0, "one replica", "discards its oldest", "no fast ingest")
	s.natsLink.Cut()
	s.kafkaLink.Cut()
	check(1, "NATS ("+s.natsLink.Addr, "kafka cluster main ("+s.kafkaLink.Addr)
}

func TestMetricsStartAtZeroAndLogsAreJSON(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 5)
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Running)
	for _, name := range []string{
		"consumer_lag_messages", "consumer_lag_seconds", "messages_received_total", "delivery_duration_seconds_count",
		"retries_total", "source_gaps_total",
	} {
		k.awaitMetric(0, "kanat_"+name, `route="main"`)
	}
	for _, outcome := range []string{"delivered", "duplicate", "stale", "filtered", "looped", "dead", "dropped"} {
		k.awaitMetric(0, "kanat_messages_settled_total", `outcome="`+outcome+`"`)
	}
	k.awaitMetric(1, "kanat_route_state", `state="running"`)
	k.awaitMetric(1, "kanat_route_state")
	k.awaitMetric(1, "kanat_build_info")
	k.awaitMetric(2, "kanat_connection_up")
	k.awaitMetric(0, "kanat_stream_fill_ratio", `stream="OUT"`)

	s.send(feed, 50)
	k.awaitMetric(50, "kanat_messages_received_total")
	k.awaitMetric(50, "kanat_delivery_duration_seconds_count")
	k.stop()
	for line := range strings.Lines(k.Output()) {
		s.check(want("JSON: "+line, json.Valid([]byte(line)), true))
	}
}

func TestLabDemoEndsWithACleanTally(t *testing.T) {
	s := newSite(t)
	output, code := s.command("kanat-lab", "demo")
	s.check(errors.Join(want("exit code", code, 0), contains(output, "cameras.camera_", "kiln: cold to hot", "lost 0, doubled 0, out of order 0")))
}

func TestLabBrokersServeOnesOwnConfig(t *testing.T) {
	s := newSite(t)
	lab := must(rig.StartProcess(filepath.Join(s.dir, "lab.log"), filepath.Join(binaries, "kanat-lab"), "brokers", "--topics", "mine"))(t)
	defer lab.Kill()
	s.until(func() error { return contains(lab.Output(), "Ctrl-C") })
	config := regexp.MustCompile(`(?s)kafka:\n.*?\n\n`).FindString(lab.Output()) +
		"routes: {mine: {from: {kafka: main, topics: [mine]}, to: {stream: MINE, subject: mine}}}"
	s.check(os.WriteFile(filepath.Join(s.dir, "mine.yaml"), []byte(config), 0o600))
	output, code := s.command("kanat", "check", "--connect", "-c", "mine.yaml")
	s.check(errors.Join(want("exit code", code, 0), contains(output, "topics     mine"), lab.Stop(10*time.Second)))
}

func TestLabBenchChecksEveryContender(t *testing.T) {
	s := newSite(t)
	output, code := s.command("kanat-lab", "bench", "--workload", "keys,back,avro,back-protobuf,signals,units,core,back-core", "--keys", "100", "--messages", "2000", "--rounds", "1", "--limit", "1m")
	clean := regexp.MustCompile(`(?m)^ *(kanat|bare loop) .* 2000 +0 +0 +0 +0$`).FindAllString(output, -1)
	if code != 0 || len(clean) != 10 {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestLabChaosCatchesACarelessBridge(t *testing.T) {
	s := newSite(t)
	output, code := s.command("kanat-lab", "chaos", "--faults", "0", "--rate", "1000", "--soak", "3s", "--patience", "20s", "--peer", filepath.Join(binaries, "kanat-lab")+" child careless {kafka} {nats}")
	if code != 1 || !regexp.MustCompile(`(?m)^ *all( +[1-9]\d*){5}$`).MatchString(output) {
		t.Errorf("exit code %d, or a count of 0:\n%s", code, output)
	}
}
