package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/test/rig"
)

const (
	byID     = "\n    dedup: {id: '{value.id}'}"
	byEntity = "\n    dedup: {entity: '{value.id}', version: '{value.v}'}"
	uuid     = "0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10"
)

// way is the route "main" in one direction, for tests that hold in both. An empty payload is a tombstone.
type way struct {
	*site
	route string
	send  func(key string, payloads ...string)
	// arrived waits for the route to finish, and returns what each key has at the far end.
	arrived func() map[string][]string
	// written matches the last step of a write, and saved the saving of the position after it.
	written, saved func(rig.Frame) bool
}

func eachWay(t *testing.T, test func(*way)) {
	t.Parallel()
	value := func(payload string) []byte { return map[bool][]byte{true: []byte(payload)}[payload != ""] }
	t.Run("to a stream", func(t *testing.T) {
		s := newSite(t)
		feed := s.topic("in", 2, 0)
		test(&way{site: s, route: plainRoute, written: isPublish, saved: isRequest("OffsetCommit"),
			send: func(key string, payloads ...string) {
				var records []*kgo.Record
				for _, payload := range payloads {
					records = append(records, &kgo.Record{Topic: feed.Topic, Partition: int32(key[0] % 2), Key: []byte(key), Value: value(payload)})
				}
				s.produce(records...)
			},
			arrived: func() map[string][]string {
				s.awaitCommitted("main", feed)
				got := map[string][]string{}
				for _, m := range s.messages("OUT") {
					got[m.Header.Get("Kafka-Key")] = append(got[m.Header.Get("Kafka-Key")], string(m.Data))
				}
				return got
			},
		})
	})
	t.Run("to Kafka", func(t *testing.T) {
		s := newSite(t)
		s.back()
		test(&way{site: s, route: backRoute, written: isRequest("EndTxn"), saved: isResponse("EndTxn"),
			send: func(key string, payloads ...string) {
				for _, payload := range payloads {
					s.publishMsg(&nats.Msg{Subject: "in.x", Data: value(payload), Header: nats.Header{"Kafka-Key": {key}, "Kafka-Tombstone": {"true"}}})
				}
			},
			arrived: func() map[string][]string {
				s.awaitAcked("IN", "main")
				s.awaitStable(s.prefix + "out")
				got := map[string][]string{}
				s.check(kafka.ReadTopic(s.ctx, s.prefix+"out", func(r *kgo.Record) { got[string(r.Key)] = append(got[string(r.Key)], string(r.Value)) }))
				return got
			},
		})
	})
}

// awaitStable waits for the markers of a transaction, which Kafka writes after it has answered the commit.
func (s *site) awaitStable(topic string) {
	s.until(func() error {
		var end int
		ends, err := kafka.Admin.ListEndOffsets(s.ctx, topic)
		for _, offset := range ends[topic] {
			end += int(offset.Offset)
		}
		stable, stableErr := kafka.StableOffsets(s.ctx, topic)
		return errors.Join(err, stableErr, want("stable offsets", stable, end))
	})
}

func (w *way) expect(wanted map[string][]string) {
	w.t.Helper()
	w.check(want("arrived", fmt.Sprintf("%q", w.arrived()), fmt.Sprintf("%q", wanted)))
}

// lose drops matching frames on both cables.
func (w *way) lose(match func(rig.Frame) bool) <-chan struct{} {
	filter, fired := drop(match)
	w.natsLink.Filter(filter)
	w.kafkaLink.Filter(filter)
	return fired
}

func (w *way) mend() { w.lose(func(rig.Frame) bool { return false }) }

func update(id string, version int, state string) string {
	return fmt.Sprintf(`{"id":%q,"v":%d,"state":%q}`, id, version, state)
}

func TestRepeatsOfAnIDAreDroppedAcrossACrash(t *testing.T) {
	eachWay(t, func(w *way) {
		first, other, long := update(uuid, 1, "a"), update("Case", 1, "a"), update(strings.Repeat("x", 70_000), 1, "a")
		wanted := map[string][]string{"k": {first, other, update("case", 1, "a"), "{}", "{}", `{"id":""}`, `{"id":""}`, long, "", ""}}
		w.send("k", wanted["k"]...)
		w.send("k", update(strings.ToUpper(uuid), 2, "b"), other, long)
		k := w.start(w.route + byID)
		w.expect(wanted)
		k.awaitMetric(3, "kanat_messages_settled_total", `outcome="duplicate"`)
		k.awaitMetric(4, "kanat_dedup_unidentified_total")
		k.Kill()

		w.send("k", first, update("new", 1, "a"))
		w.start(w.route + byID)
		wanted["k"] = append(wanted["k"], update("new", 1, "a"))
		w.expect(wanted)
	})
}

func TestIDPassesAgainAfterItsWindow(t *testing.T) {
	eachWay(t, func(w *way) {
		w.start(w.route+"\n    dedup: {id: '{value.id}', window: 200ms}").awaitState("main", bridge.Running)
		w.until(func() error {
			w.send("k", update(uuid, 1, "a"))
			return want("copies", len(w.arrived()["k"]) >= 2, true)
		})
	})
}

func TestIDIsScopedToItsRouteAndTopic(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{Nodes: 3}, time.Minute, func(s *site) {
		a, b := s.topic("a", 1, 0), s.topic("b", 1, 0)
		for _, topic := range []string{a.Topic, b.Topic} {
			one, two := []byte(update(uuid, 1, "a")), []byte(update("Nats-Msg-Id: x", 1, "a"))
			s.produce(&kgo.Record{Topic: topic, Value: one}, &kgo.Record{Topic: topic, Value: two}, &kgo.Record{Topic: topic, Value: two}, &kgo.Record{Topic: topic, Value: one})
		}
		route := strings.Replace(plainRoute, "[@in]", "[@a, @b]", 1) + byID
		s.start(route + strings.Replace(route, "main:\n", "second:\n", 1))
		s.awaitCommitted("main", a, b)
		s.awaitCommitted("second", a, b)
		s.check(want("stored", s.stored("OUT"), 8))
		s.check(contains(s.messages("OUT")[0].Header.Get("Nats-Msg-Id"), uuid))
	})
}

// The stream has long forgotten the ids, so only the positions beside them can prevent repeats.
func TestIDRouteKilledPastTheWindow(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		route := plainRoute + "\n    dedup: {id: '{value.message_uuid}'}"
		feed := s.topic("in", 2, 10)
		k := s.start(route)
		s.blockCommits(k, "main")
		s.send(feed, 500)
		s.awaitStored(500)
		s.killAndOutwaitWindow(k)
		s.start(route)
		s.expectExact(feed)
	})
}

func TestWindowThatTheStreamCannotHonour(t *testing.T) {
	s := newSite(t)
	s.topic("in", 1, 0)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = time.Minute })
	route, cause := plainRoute+"\n    dedup: {id: '{key}', window: 1h}", "drops repeats for 1m0s, so it cannot honour a dedup.window of 1h0m0s"
	s.operate(route, "check --connect", 1, cause)
	s.start(route).awaitState("main", bridge.Held, cause)
}

func TestEntityDropsOnlyWhatIsOldOrRepeated(t *testing.T) {
	eachWay(t, func(w *way) {
		a1, b1, a2, unversioned := update(uuid, 1, "a"), update(uuid, 1, "b"), update(uuid, 2, "a"), `{"id":"`+uuid+`"}`
		w.send("k", a1, a1, b1, a1, a2, update(strings.ToUpper(uuid), 1, "c"), unversioned, a2, b1, "", a1, a1, "{}", "{}")
		k := w.start(w.route + byEntity)
		w.expect(map[string][]string{"k": {a1, b1, a1, a2, unversioned, a2, "", a1, "{}", "{}"}})
		k.awaitMetric(2, "kanat_messages_settled_total", `outcome="duplicate"`)
		k.awaitMetric(2, "kanat_messages_settled_total", `outcome="stale"`)
		k.awaitMetric(3, "kanat_dedup_unidentified_total")
	})
}

// A newer version that is never delivered must not make the next one stale.
func TestEntityIsChangedOnlyByDeliveries(t *testing.T) {
	eachWay(t, func(w *way) {
		if w.route == backRoute {
			w.check(kafka.DeleteTopic(w.ctx, w.prefix+"out"))
			w.topic("out", 1, 0, "max.message.bytes", "5000")
		} else {
			w.stream(func(c *jetstream.StreamConfig) { c.MaxMsgSize = 5000 })
		}
		w.send("k", update(uuid, 1, "a"), update(uuid, 9, strings.Repeat("x", 4920)), update(uuid, 2, "a"))
		w.start(w.route + byEntity)
		w.expect(map[string][]string{"k": {update(uuid, 1, "a"), update(uuid, 2, "a")}})
		w.check(want("dead letters", w.stored("KANAT_DEAD"), 1))
	})
}

func TestEntitiesSurviveCrashesAndHandovers(t *testing.T) {
	eachWay(t, func(w *way) {
		route, random := w.route+"\n    dedup: {entity: '{key}'}", rand.New(rand.NewPCG(1, 1))
		wanted := map[string][]string{}
		send := func() {
			for key := range strings.SplitSeq("abcdef", "") {
				payloads := make([]string, 20)
				for i := range payloads {
					payloads[i] = []string{"A", "A", "B", "B", ""}[random.IntN(5)]
					if last := wanted[key]; len(last) == 0 || payloads[i] == "" || payloads[i] != last[len(last)-1] {
						wanted[key] = append(last, payloads[i])
					}
				}
				w.send(key, payloads...)
			}
		}
		isJournal := func(f rig.Frame) bool { return f.ToServer && strings.HasPrefix(f.Subject, "kanat.journal.") }
		for _, step := range []func(rig.Frame) bool{w.written, w.saved, isJournal} {
			k := w.start(route)
			k.awaitState("main", bridge.Running)
			w.expect(wanted)
			lost := w.lose(step)
			send()
			w.await(lost)
			k.Kill()
			w.mend()
		}
		leaving := w.start(route)
		w.expect(wanted)
		w.start(route)
		send()
		leaving.stop()
		send()
		w.expect(wanted)
	})
}

func TestEntitiesAreForgottenWhenTheyMayBeWrong(t *testing.T) {
	eachWay(t, func(w *way) {
		dedup := "\n    dedup: {entity: '{key}'}"
		for i, step := range []struct{ dedup, payload string }{{dedup, "A"}, {"", "B"}, {dedup, "A"}} {
			w.send("k", step.payload)
			k := w.start(w.route + step.dedup)
			k.awaitState("main", bridge.Running)
			w.expect(map[string][]string{"k": []string{"A", "B", "A"}[:i+1]})
			k.stop()
		}
	})
}

func TestRefilledStreamGetsItsEntitiesAgain(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 10)
	s.send(feed, 10)
	k := s.start(strings.Replace(plainRoute, "stream: OUT", "stream: OUT, on_loss: refill", 1) + "\n    dedup: {entity: '{key}'}")
	s.expectExact(feed)
	s.check(s.nats.JS.DeleteStream(s.ctx, "OUT"))
	k.awaitLog("the stream has lost messages")
	s.awaitStored(10)
	s.expectExact(feed)
}

// The stale update lies within a commit that is found done only afterwards.
func TestEntityIsNotRolledBackByALostReply(t *testing.T) {
	s := newSite(t)
	s.back()
	send := func(versions ...int) {
		for _, version := range versions {
			s.publishMsg(&nats.Msg{Subject: "in.k", Data: []byte(update(uuid, version, "a"))})
		}
	}
	send(5, 1)
	lose, _ := drop(isResponse("EndTxn"))
	s.kafkaLink.Filter(lose)
	k := s.start(backRoute + byEntity)
	k.awaitLog("write to kafka cluster main")
	s.kafkaLink.Filter(nil)
	send(2)
	k.awaitMetric(2, "kanat_messages_settled_total", `outcome="stale"`)
	s.records(s.prefix+"out", 1)
}
