package e2e

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestCreatedStreamIsSafeAndFitsTheServer(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"server limit":  "jetstream {max_file_store: 900MB, store_dir: DIR}",
		"account limit": "no_auth_user: u\naccounts {A {users: [{user: u, password: p}], jetstream {max_file: 900MB, max_bytes_required: true}}}",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiteWith(t, rig.NATSOptions{Config: strings.Replace(config, "DIR", strconv.Quote(t.TempDir()), 1)})
			feed := s.topic("in", 1, 5)
			s.send(feed, 10)
			s.start(plainRoute + "\nstreams: {OUT: {max_age: 1m}}")
			s.expectExact(feed)
			c := must(s.nats.JS.Stream(s.ctx, "OUT"))(t).CachedInfo().Config
			if c.Storage != jetstream.FileStorage || c.Discard != jetstream.DiscardNew || c.MaxBytes < 1<<20 || c.MaxBytes > 450<<20 ||
				c.MaxAge != time.Minute || c.Duplicates != time.Minute || c.AllowBatchPublish != s.hasFastIngest() || !slices.Equal(c.Subjects, []string{"out.>"}) {
				t.Errorf("the stream was created as %+v", c)
			}
		})
	}
}

func TestUnfitStreamsAreRefused(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]func(*jetstream.StreamConfig){
		"no_ack":      func(c *jetstream.StreamConfig) { c.NoAck = true },
		"memory only": func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"no consumer": func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"takes other": func(c *jetstream.StreamConfig) { c.Subjects = []string{"other.>"} },
		"mirror": func(c *jetstream.StreamConfig) {
			c.Subjects, c.AllowBatchPublish, c.Mirror = nil, false, &jetstream.StreamSource{Name: "ORIGIN"}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newSite(t)
			s.stream(change)
			feed := s.topic("in", 1, 5)
			s.send(feed, 10)
			output, code := s.command("kanat", "check", "--connect", "-c", s.config("127.0.0.1:0", plainRoute))
			s.check(errors.Join(contains(output, "ERROR", cause), want("exit code", code, 1)))
			k := s.start(plainRoute)
			k.awaitState("main", bridge.Held, cause)
			s.check(want("committed or stored", int(s.committed("main", feed))+s.stored("OUT"), 0))
			if cause == "memory only" {
				k.stop()
				s.start(strings.Replace(plainRoute, "stream: OUT", "stream: OUT, allow_volatile: true", 1))
				s.expectExact(feed)
			}
		})
	}
}

func TestExistingStreamIsNeverChanged(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour })
	feed := s.topic("in", 1, 5)
	s.send(feed, 10)
	k := s.start(plainRoute + "\nstreams: {OUT: {max_age: 2h}}")
	s.expectExact(feed)
	k.awaitLog("max_age 1h0m0s, not 2h0m0s")
	s.check(want("max_age", must(s.nats.JS.Stream(s.ctx, "OUT"))(t).CachedInfo().Config.MaxAge, time.Hour))
}

func TestCreateStreamsOff(t *testing.T) {
	s := newSite(t)
	s.natsSettings = ", create_streams: false"
	feed := s.topic("in", 1, 5)
	s.send(feed, 10)
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Held, "nats stream add OUT --subjects 'out.>'")
	s.stream(func(*jetstream.StreamConfig) {})
	s.expectExact(feed)
}
