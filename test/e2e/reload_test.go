package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

// rewrite gives an instance's file other routes, as an editor does.
func (k *instance) rewrite(routes string) { k.site.config(k.addr, routes) }

func (k *instance) awaitReloads(result string, count int) {
	k.site.t.Helper()
	k.awaitMetric(count, "kanat_config_reloads_total", `result="`+result+`"`)
}

func (k *instance) starts(route string) int {
	return strings.Count(k.Output(), `"msg":"route running","route":"`+route+`"`)
}

func TestReloadRestartsOnlyWhatHasChanged(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 3, 20)
	s.topic("out", 3, 0)
	k := s.start(bothWays)
	stop := s.trickle(feed)
	s.awaitStored(100)
	k.awaitState("back", bridge.Running)

	const extra = "\n  extra: {from: {kafka: direct, topics: [@in]}, to: {stream: EXTRA, subject: extra}}"
	changed := strings.Replace(bothWays, "out.{key}", "out.new.{key}", 1)
	k.rewrite(changed + extra)
	k.awaitReloads("success", 1)
	k.awaitState("extra", bridge.Running)
	k.awaitState("main", bridge.Running)
	text := must(os.ReadFile(s.config(k.addr, changed+extra)))(t)
	k.awaitMetric(1, "kanat_config_info", fmt.Sprintf(`hash="%.6x"`, sha256.Sum256(text)))

	for i, broken := range []string{changed + "\n    oops", plainRoute + "\n    decode: {format: protobuf, proto_file: absent.proto, message: A}"} {
		k.rewrite(broken)
		k.awaitReloads("failure", i+1)
	}
	k.awaitMetric(0, "kanat_config_last_reload_successful")
	s.operate(bothWays, "status --url "+k.addr, 0, "has not reloaded", "absent.proto", "extra")
	s.awaitStored(s.stored("OUT") + 100)

	k.rewrite("\n  # only a comment is new" + changed)
	k.awaitReloads("success", 2)
	k.Signal(syscall.SIGHUP)
	k.awaitReloads("success", 3)
	k.awaitMetric(1, "kanat_config_last_reload_successful")
	k.awaitMetrics(func(m rig.Metrics) error {
		return want("series of what was removed", len(m.Select("kanat_route_state", `route="extra"`))+len(m.Select("kanat_connection_up", `name="direct"`)), 0)
	})
	s.check(errors.Join(want("starts of main", k.starts("main"), 2), want("starts of back", k.starts("back"), 1)))

	// Other connections restart the routes that use them.
	s.kafkaSettings = ", create_topics: true"
	k.rewrite(changed)
	s.until(func() error { return want("starts of back", k.starts("back"), 2) })
	s.natsURLs = s.nats.URLs()
	k.rewrite(changed)
	s.until(func() error { return want("starts of back", k.starts("back"), 3) })
	s.natsLink.Cut()
	stop()
	s.send(feed, 100)
	s.expectExact(feed)
	s.awaitExactTopic()
	last := s.messages("OUT")[s.ledger.Sent()-1]
	s.check(contains(last.Subject, "out.new."))
	k.stop()
}

func TestReloadFollowsASwappedSymlinkAndAChangedSchema(t *testing.T) {
	s := newSite(t)
	feed, addr := s.topic("in", 1, 1), rig.FreeAddress()
	// Kubernetes writes each version of a ConfigMap to a folder of its own, and swaps one link.
	mount := func(version, routes string) {
		s.check(os.Mkdir(filepath.Join(s.dir, version), 0o700))
		s.check(errors.Join(os.Rename(s.config(addr, routes), filepath.Join(s.dir, version, "kanat.yaml")),
			os.Symlink(version, filepath.Join(s.dir, "..next")), os.Rename(filepath.Join(s.dir, "..next"), filepath.Join(s.dir, "..data"))))
	}
	mount("v1", plainRoute)
	s.check(os.Symlink("..data/kanat.yaml", filepath.Join(s.dir, "kanat.yaml")))
	k := s.startOn(addr, filepath.Join(s.dir, "kanat.yaml"))
	k.awaitState("main", bridge.Running)
	s.file("a.proto", `syntax = "proto3"; message A { int32 n = 1; }`)
	mount("v2", plainRoute+"\n    decode: {format: protobuf, proto_file: a.proto, message: A}\n    encode: json\n    on_invalid: stop")
	k.awaitReloads("success", 1)
	s.produce(&kgo.Record{Topic: feed.Topic, Value: []byte("\x08\x01\x10\x02")})
	k.awaitState("main", bridge.Held, "offset 0")
	s.file("a.proto", `syntax = "proto3"; message A { int32 n = 1; int32 m = 2; }`)
	k.Signal(syscall.SIGHUP)
	s.awaitStored(1)
	s.check(want("payload", string(s.messages("OUT")[0].Data), `{"n":1,"m":2}`))
}
