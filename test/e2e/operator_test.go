package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const needsSite = "\n    filter: 'value.site + \"\" != \"test\"'"

func TestLettersAreListedShownReplayedAndDropped(t *testing.T) {
	eachWay(t, func(w *way) {
		strict, fixed := w.route+needsSite, w.route+"\n    filter: 'value.skip == nil'"
		w.operate(strict, "dead list", 0, "No dead letters")
		w.send("k", `{"site":"a"}`, `{"n":1}`, "oops\x1b[2J", `{"skip":true}`, `{"n":2}`)
		k := w.start(strict)
		w.expect(map[string][]string{"k": {`{"site":"a"}`}})

		w.check(want("lines", strings.Count(w.operate(strict, "dead list --route main --since 1h", 0, "ID", "filter: invalid operation"), "\n"), 5))
		w.operate(strict, "dead list --limit 1", 0, "There are more than 1")
		w.operate(strict, "dead list --until 1h", 0, "No dead letters")
		var listed struct{ ID json.Number }
		w.check(json.Unmarshal([]byte(w.operate(strict, "dead list --json --reason json", 0)), &listed))
		id := listed.ID.String()
		w.operate(strict, "dead show "+id, 0, "decode: not JSON", `payload    "oops\x1b[2J"`, "key        k")
		w.check(want("raw", w.operate(strict, "dead show --raw "+id, 0), "oops\x1b[2J"))
		w.operate(strict, "dead show 99", 1, "no dead letter 99")
		w.operate(strict, "dead list --route mian", 2, `did you mean "main"`)
		w.operate(strict, "dead drop", 2, "--all")

		w.operate(strict, "dead replay --all", 1, "0 delivered, 0 filtered out, 4 still bad")
		w.operate(fixed, "dead replay --all --dry-run", 1, "dry run: 2 delivered, 1 filtered out, 1 still bad")
		w.operate(fixed, "dead replay --route main", 1, "2 delivered, 1 filtered out, 1 still bad", "letter "+id+" stays")
		w.send("k", `{"site":"b"}`)
		w.expect(map[string][]string{"k": {`{"site":"a"}`, `{"n":1}`, `{"n":2}`, `{"site":"b"}`}})
		k.awaitMetric(0, "kanat_retries_total")

		w.operate(strict, "dead drop --dry-run "+id, 0, "dry run: 1 dropped")
		w.check(want("letters", w.stored("KANAT_DEAD"), 1))
		w.operate(strict, "dead drop "+id, 0, "1 dropped")
		w.check(want("letters", w.stored("KANAT_DEAD"), 0))
	})
}

func TestInterruptedReplayDeliversEachLetterOnce(t *testing.T) {
	eachWay(t, func(w *way) {
		if w.route == plainRoute {
			w.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
		}
		payloads := []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}
		w.send("k", payloads...)
		w.start(w.route + needsSite)
		w.expect(map[string][]string{})
		for _, step := range []func(rig.Frame) bool{w.written, func(f rig.Frame) bool {
			return strings.Contains(f.Subject, ".MSG.DELETE.") || strings.Contains(f.Subject, ".PURGE.")
		}} {
			lost := w.lose(step)
			replay := must(rig.StartProcess(filepath.Join(w.dir, "replay.log"), filepath.Join(binaries, "kanat"), "dead", "replay", "--all", "-c", w.config("127.0.0.1:0", w.route)))(w.t)
			w.await(lost)
			replay.Kill()
			w.mend()
			w.check(want("letters", w.stored("KANAT_DEAD"), 3))
		}
		if w.route == plainRoute {
			w.awaitWindow()
		}
		w.operate(w.route, "dead replay --all", 0, "3 delivered")
		w.expect(map[string][]string{"k": payloads})
		w.check(want("letters", w.stored("KANAT_DEAD"), 0))
	})
}

func TestReplayedLetterIsTheWholeRecord(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 0)
	record := &kgo.Record{Topic: feed.Topic, Key: []byte{0xff}, Value: make([]byte, 5000), Headers: []kgo.RecordHeader{{Key: "b"}, {Key: "Kanat-Reason", Value: []byte(" x")}}}
	s.produce(record)
	s.stream(func(c *jetstream.StreamConfig) { c.MaxMsgSize = 2000 })
	must(s.nats.JS.CreateStream(s.ctx, jetstream.StreamConfig{Name: "KANAT_DEAD", Subjects: []string{"kanat.dead.>"}, MaxMsgSize: 2000}))(t)
	route := strings.Replace(plainRoute, "{key}", "{topic}", 1)
	s.start(route)
	s.awaitCommitted("main", feed)
	s.operate(route, "dead replay --all", 1, "over the limit of 2000")
	s.stream(func(*jetstream.StreamConfig) {})
	s.operate(route, "dead replay --all", 0, "1 delivered")

	stored := s.messages("OUT")[0]
	s.check(errors.Join(want("subject", stored.Subject, "out."+feed.Topic), want("source", stored.Header.Get("Kafka-Source"), "main/"+feed.Topic+"/0/0")))
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: bridge.ReplayedHeader, Value: []byte("1")})
	s.check(sameRecord(stored.Header, stored.Data, record))
	_, err := must(s.nats.JS.ObjectStore(s.ctx, "KANAT_DEAD_BODIES"))(t).List(s.ctx)
	s.check(want("the body is gone", errors.Is(err, jetstream.ErrNoObjectsFound), true))
}

func TestSkipReleasesOnlyTheRunThatIsHeld(t *testing.T) {
	eachWay(t, func(w *way) {
		route := w.route + "\n    decode: json\n    on_invalid: stop"
		w.send("k", "1", "bad", "worse", "2", "bad again", "3")
		k := w.start(route)
		k.awaitState("main", bridge.Held, "kanat skip main")
		listed := func(where string) {
			w.until(func() error {
				output, _ := w.command("kanat", "skip", "main", "--dry-run", "-c", w.config("127.0.0.1:0", route))
				return contains(output, where+" because on_invalid is stop")
			})
		}
		first, second := "offset 1", "offset 4"
		if w.route == backRoute {
			first, second = "sequence 2", "sequence 5"
		}
		listed(first)
		w.check(want("letters after a dry run", w.stored("KANAT_DEAD"), 0))
		w.operate(route, "skip main", 0, first)
		listed(second)
		w.check(want("letters", w.stored("KANAT_DEAD"), 2))
		k.stop()

		// A fixed config releases the next hold, and strikes it from the list.
		w.start(w.route)
		w.expect(map[string][]string{"k": {"1", "2", "bad again", "3"}})
		w.until(func() error {
			output, _ := w.command("kanat", "skip", "main", "--dry-run", "-c", w.config("127.0.0.1:0", route))
			return contains(output, "is not held")
		})
	})
}

func TestTryShowsWhatARouteWouldDoAndPublishesNothing(t *testing.T) {
	s := newSite(t)
	routes := `
  main:
    from: {kafka: main, topics: ["@in*"]}
    filter: 'value.n > 0 && header.site != "test"'
    to: {stream: OUT, subject: "out.{topic}.{key}.{value.n}"}
  back: {from: {stream: IN, subject: "in.*"}, to: {kafka: main, topic: "@cmd_{subject.2}"}}`
	s.file("sample.json", "\ufeff{\"n\": 7}\r\n")
	s.operate(routes, "try main -f sample.json --key a.b --header site=north", 0,
		"sample.json: accepted", "stream OUT: out."+s.prefix+"inx.a%2Eb.7", "header     site: north", "Kafka-Key: a.b", `"{\"n\": 7}\r\n"`)
	s.operate(routes, "try main -f sample.json --header site=test", 0, "sample.json: filtered")
	s.operate(routes, "try back -f sample.json --subject in.печь", 1, "rejected", "not a legal topic name")
	s.operate(routes, "try main -f sample.json --topic other", 2, "--topic")
	s.operate(routes, "try mian", 2, `did you mean "main"`)
	s.operate(routes, "try main", 1, "holds no message")

	good, bad := s.topic("in_good", 2, 0).Topic, s.topic("in_bad", 1, 0).Topic
	s.produce(&kgo.Record{Topic: good, Value: []byte("old")}, &kgo.Record{Topic: bad, Value: []byte(`{}`)})
	client := must(kafka.NewClient(kgo.TransactionalID(s.prefix)))(t)
	defer client.Close()
	for _, value := range []string{`{"n":3}`, "aborted"} {
		s.check(errors.Join(client.BeginTransaction(), client.ProduceSync(s.ctx, &kgo.Record{Topic: good, Value: []byte(value)}).FirstErr(),
			client.EndTransaction(s.ctx, value != "aborted")))
	}
	s.awaitStable(good)
	s.operate(routes, "try main --json --topic @in_good", 0, `"payload": "{\"n\":3}"`, `"key": null`, "out."+good+".%null.3")
	s.operate(routes, "check --connect", 1, "the newest message of 2 source(s)", "main/"+bad+"/0/0, would be a dead letter: filter: ")
	s.check(want("streams", must(s.nats.JS.AccountInfo(s.ctx))(t).Streams, 0))

	s.source()
	s.publishMsg(&nats.Msg{Subject: "in.a", Data: []byte("go")}, &nats.Msg{Subject: "in.not.this"})
	s.operate(routes, "try back", 0, "IN/1: accepted", "kafka main: "+s.prefix+"cmd_a", "key        in.a", "payload    go")
	s.check(want("consumers", must(s.nats.State(s.ctx, "IN"))(t).Consumers, 0))
}

// The oldest letters go in one purge, which must take none that was not chosen.
func TestDroppingManyLettersLeavesTheOthers(t *testing.T) {
	s := newSite(t)
	const routes = `
  main: {from: {kafka: main, topics: [@in]}, hold_after: 0, to: {stream: OUT, subject: "out.{value.a}"}}
  other: {from: {kafka: main, topics: [@in]}, hold_after: 0, to: {stream: OUT, subject: "out.{value.a}"}}`
	feed := s.topic("in", 1, 1)
	s.sendBad(feed, 10)
	s.send(feed, 10) // these lack the field
	s.sendBad(feed, 10)
	k := s.start(routes)
	k.awaitMetric(60, "kanat_messages_settled_total", `outcome="dead"`)
	k.stop()
	for _, step := range []struct {
		choice string
		left   int
	}{{"--route main --reason decode", 40}, {"--route other --reason subject", 30}, {"--route main", 20}, {"--all", 0}} {
		s.operate(routes, "dead drop "+step.choice, 0)
		s.check(want("letters left after "+step.choice, s.stored("KANAT_DEAD"), step.left))
	}
}
