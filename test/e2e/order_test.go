package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/test/rig"
)

func TestPauseHoldsAcrossInstancesAndRestarts(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 10)
	s.topic("out", 2, 0)
	first, second := s.start(bothWays), s.start(bothWays)
	s.until(func() error { return want("owners", len(first.view("main").Owners), 2) })
	stop := s.trickle(feed)
	s.awaitStored(100)
	s.operate(bothWays, "pause main --dry-run", 0, "dry run: route main is now paused")
	s.operate(bothWays, "pause mian", 2, `did you mean "main"?`)
	s.operate(bothWays, "pause main", 0, "route main is now paused")
	s.operate(bothWays, "pause main", 0, "nothing has changed")
	first.awaitState("main", bridge.Paused, "paused by")
	second.awaitState("main", bridge.Paused)
	second.awaitLog("order received", `"action":"pause"`)
	stop()
	stored := s.stored("OUT")
	s.send(feed, 100)
	first.stop()
	second.Kill()

	k := s.start(bothWays)
	k.awaitState("main", bridge.Paused)
	k.awaitMetric(s.ledger.Sent()-stored, "kanat_consumer_lag_messages", `route="main"`)
	s.check(want("stored while paused", s.stored("OUT"), stored))
	s.operate(bothWays, "pause back", 0)
	k.awaitState("back", bridge.Paused)
	s.operate(bothWays, "resume main", 0, "route main is now resumed")
	s.expectExact(feed)
	s.operate(bothWays, "resume back", 0)
	s.awaitExactTopic()
}

func TestSeekInKafkaReallyDeliversAgain(t *testing.T) {
	t.Parallel()
	for name, dedup := range map[string]string{"plain": "", "by id": "\n    dedup: {id: '{value.message_uuid}'}", "by entity": "\n    dedup: {entity: '{key}', version: '{value.n}'}"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			feed, route := s.topic("in", 2, 10), plainRoute+dedup
			s.send(feed, 100)
			k := s.start(route)
			s.expectExact(feed)
			settle := func(stored int) {
				s.t.Helper()
				s.awaitStored(stored)
				s.awaitCommitted("main", feed)
				s.check(want("stored", s.stored("OUT"), stored))
			}
			s.operate(route, "seek main --to start --dry-run", 0, "dry run: route main replays 100 and skips 0")
			s.operate(route, "seek main --to 10", 2, "name its topic and partition")
			s.operate(route, "seek main --to 51 --partition 0", 2, "from offset 0 to 50")
			s.operate(route, "seek main --to tomorrow", 2, "a seek goes to")
			s.operate(route, "seek main --to start", 0, "replays 100")
			settle(200)
			s.operate(route, "seek main --to 40 --topic @in --partition 1", 0, "replays 10 and")
			settle(210)

			// A seek waits for an instance, and a crash before its first commit repeats nothing of it.
			k.stop()
			between := time.Now().Add(2 * time.Millisecond)
			s.until(func() error { return want("time has passed", time.Since(between) > time.Millisecond, true) })
			s.send(feed, 20)
			s.operate(route, "seek main --to end", 0, "replays 0 and skips 20")
			s.operate(route, "seek main --to "+between.Format(time.RFC3339Nano), 0, "replays 20 and skips 0")
			s.operate(route, "seek main --to 1h", 0, "replays 100")
			s.kafkaLink.Filter(func(f rig.Frame) bool { return !isRequest("OffsetCommit")(f) || s.stored("OUT") == 210 })
			k = s.start(route)
			s.awaitStored(330)
			k.Kill()
			s.kafkaLink.Filter(nil)
			s.start(route)
			settle(330)
		})
	}
}

func TestSeekPastAHoldReleasesIt(t *testing.T) {
	s := newSite(t)
	feed, route := s.topic("in", 1, 5), plainRoute+"\n    decode: json\n    on_invalid: stop"
	s.produce(&kgo.Record{Topic: feed.Topic, Value: []byte("{")})
	s.send(feed, 50)
	s.start(route).awaitState("main", bridge.Held, "offset 0")
	s.operate(route, "seek main --to 1", 0, "skips 1")
	s.expectExact(feed)
	s.operate(route, "skip main", 1, "is not held")
}

func TestSeekInAStreamReallyDeliversAgain(t *testing.T) {
	s := newSite(t)
	feed, route := s.back(func(c *jetstream.StreamConfig) { c.Subjects = []string{"in.>", "other"} }), backRoute+"\n    dedup: {id: '{value.message_uuid}'}"
	s.publish(feed, 50)
	s.publishMsg(&nats.Msg{Subject: "other"})
	s.publish(feed, 50)
	k := s.start(route)
	s.expectBack()
	s.operate(route, "seek main --to 500", 2, "from sequence 1 to 102")
	s.operate(route, "seek main --to 41", 0, "replays 60 and skips 0")
	s.records(s.prefix+"out", 160)
	k.Kill()
	s.publish(feed, 30)
	s.operate(route, "seek main --to end", 0)
	s.operate(route, "seek main --to 122", 0, "replays 10 and skips 0")
	k = s.start(route)
	s.records(s.prefix+"out", 170)
	k.stop()
	s.publish(feed, 1)
	k = s.start(route)
	s.awaitAcked("IN", "main")
	s.records(s.prefix+"out", 171)
	k.awaitMetric(0, "kanat_source_gaps_total")
}

func TestOrdersOverHTTPNeedAToken(t *testing.T) {
	s := newSite(t)
	s.topic("in", 1, 1)
	s.httpSettings = fmt.Sprintf(", tokens: {night-shift: %x}", sha256.Sum256([]byte("hunter1")))
	k := s.start(plainRoute)
	k.awaitState("main", bridge.Running)
	call := func(path, token, body string, status int, code string) (id string) {
		t.Helper()
		request := must(http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+k.addr+path, strings.NewReader(body)))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		s.check(err)
		defer response.Body.Close()
		var failure admin.Failure
		s.check(errors.Join(json.NewDecoder(response.Body).Decode(&failure), want("status", response.StatusCode, status), want("code", failure.Error.Code, code),
			want("internals", strings.Contains(failure.Error.Message, "127.0.0.1"), false)))
		if id = response.Header.Get("X-Request-ID"); code != "" {
			s.check(want("request id", failure.Error.RequestID, id))
		}
		k.awaitLog(`"request_id":"` + id)
		return id
	}
	call("/api/routes/main/pause", "", "", http.StatusUnauthorized, "unauthorized")
	call("/api/routes/absent/pause", "hunter1", "", http.StatusNotFound, "not_found")
	call("/metrics", "hunter1", "", http.StatusNotFound, "not_found")
	call("/api/routes/main/seek", "hunter1", `{"dryrun":true}`, http.StatusBadRequest, "invalid")
	call("/api/routes/main/seek", "hunter1", `{"to":"9"}`, http.StatusBadRequest, "invalid")
	id := call("/api/routes/main/pause", "hunter1", "", http.StatusOK, "")
	k.awaitLog(`"msg":"order given","request_id":"` + id + `","token":"night-shift","route":"main","action":"pause"`)
	k.awaitState("main", bridge.Paused, "token night-shift")

	s.file("token", "\ufeffhunter1\r\n")
	s.operate(plainRoute, "resume main --token-file token --url "+k.addr, 0, "is now resumed")
	s.operate(plainRoute, "resume main --token-file token --url far.invalid:9464", 2, "in the clear")
	k.awaitState("main", bridge.Running)
	s.natsLink.Cut()
	call("/api/routes/main/pause", "hunter1", "", http.StatusServiceUnavailable, "unavailable")

	s.until(func() error {
		return contains(s.operate(plainRoute, "pause main --url "+k.addr, 1, "(request "), "too many attempts")
	})
	k.expectNoSecret("hunter")
}
