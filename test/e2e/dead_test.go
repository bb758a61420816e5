package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/bridge/natsio"
	"kanat/test/rig"
)

const jsonRoute = plainRoute + "\n    decode: json"

// body returns a letter's message, from the letter or from the object store.
func (s *site) body(letter *nats.Msg) natsio.Body {
	s.t.Helper()
	body := natsio.Body{Header: maps.Clone(letter.Header), Data: letter.Data}
	if object := letter.Header.Get("Kanat-Object"); object != "" {
		store := must(s.nats.JS.ObjectStore(s.ctx, "KANAT_DEAD_BODIES"))(s.t)
		body = natsio.Body{}
		s.check(json.Unmarshal(must(store.GetBytes(s.ctx, object))(s.t), &body))
	}
	maps.DeleteFunc(body.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Kanat-") })
	return body
}

func TestUndeliverableMessagesBecomeCompleteDeadLetters(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, shortWindow, func(s *site) {
		feed := s.topic("in", 1, 1, "max.message.bytes", "4000000")
		client := must(kafka.NewClient(kgo.ProducerBatchMaxBytes(4_000_000)))(s.t)
		defer client.Close()
		key, small := []byte("key-0"), []byte("{}")
		bad := []struct {
			record *kgo.Record
			reason string
		}{
			{&kgo.Record{Key: key, Value: small, Headers: []kgo.RecordHeader{{Key: "big", Value: bytes.Repeat([]byte("h"), 70_000)}}}, "limit of 65535"},
			{&kgo.Record{Key: key, Value: bytes.Repeat([]byte("v"), 1<<20-10)}, "limit of 1048576"},
			{&kgo.Record{Key: key, Value: bytes.Repeat([]byte{0xff}, 3<<20)}, "limit of 1048576"},
			{&kgo.Record{Key: bytes.Repeat([]byte("k"), 5000), Value: small, Headers: []kgo.RecordHeader{{Key: "null"}}}, "the subject has 5004 bytes"},
		}
		for _, each := range bad {
			each.record.Topic = feed.Topic
			s.check(client.ProduceSync(s.ctx, feed.Record(), each.record, feed.Record()).FirstErr())
		}
		k := s.start(plainRoute)
		s.expectExact(feed)
		letters := s.messages("KANAT_DEAD")
		s.check(want("dead letters", len(letters), len(bad)))
		for _, letter := range letters {
			each, body := bad[offsetOf(s.t, letter.Header)/3], s.body(letter)
			s.check(sameRecord(body.Header, body.Data, each.record))
			s.check(contains(letter.Header.Get("Kanat-Reason"), each.reason))
			s.check(want("format and route", letter.Header.Get("Kanat-Dead")+letter.Header.Get("Kanat-Route"), "1main"))
		}
		k.awaitMetric(len(bad), "kanat_messages_settled_total", `outcome="dead"`)
	})
}

// Every size around the stream's limit is either stored or a dead letter; none sticks.
func TestSizesAroundTheLimit(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.MaxMsgSize, c.Subjects = 2000, []string{"out.a", "out.b"} })
	feed := s.topic("in", 1, 0)
	records := []*kgo.Record{{Topic: feed.Topic, Key: []byte("outside")}}
	for size := 1700; size < 2000; size++ {
		records = append(records, &kgo.Record{Topic: feed.Topic, Key: []byte("a"), Value: make([]byte, size)})
	}
	s.produce(records...)
	k := s.start(plainRoute + "\n    hold_after: 0")
	s.awaitCommitted("main", feed)
	stored := s.messages("OUT")
	s.check(want("stored and dead", len(stored)+s.stored("KANAT_DEAD"), len(records)))
	s.check(want("the last that fits is near the limit", len(stored) > 50 && len(stored[len(stored)-1].Data) == 1699+len(stored), true))
	s.check(contains(s.messages("KANAT_DEAD")[0].Header.Get("Kanat-Reason"), "outside stream OUT"))
	k.awaitMetric(0, "kanat_retries_total")
}

func (s *site) sendBad(feed *rig.Feed, count int) {
	s.t.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: feed.Topic, Key: []byte("key-0"), Value: []byte("not JSON")}
	}
	s.produce(records...)
}

func TestDeadLetterIsNotDoubledByACrash(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	route := jsonRoute + "\nstreams: {KANAT_DEAD: {duplicate_window: 100ms}}"
	feed := s.topic("in", 1, 1)
	k := s.start(route)
	s.blockCommits(k, "main")
	// The letter is stored, and the good message before it is not.
	lose, lostOne := drop(isPublish)
	s.natsLink.Filter(lose)
	s.produce(feed.Record(), &kgo.Record{Topic: feed.Topic, Key: []byte("key-0"), Value: []byte("not JSON")})
	s.await(lostOne)
	s.killAndOutwaitWindow(k)

	s.send(feed, 5)
	s.start(route)
	s.expectExact(feed)
	s.check(want("dead letters", s.stored("KANAT_DEAD"), 1))
}

func TestNoOffsetPassesAnUnconfirmedDeadLetter(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 1)
	lose, _ := drop(func(f rig.Frame) bool { return f.Op == "HPUB" && strings.HasPrefix(f.Subject, "kanat.dead.") })
	s.natsLink.Filter(lose)
	s.sendBad(feed, 1)
	s.send(feed, 5)
	k := s.start(jsonRoute)
	k.awaitState("main", bridge.Held, "dead letters")
	s.check(want("committed or stored", int(s.committed("main", feed))+s.stored("OUT"), 0))
	s.natsLink.Filter(nil)
	s.expectExact(feed)
	s.check(want("dead letters", s.stored("KANAT_DEAD"), 1))
}

func TestRunOfBadMessagesHoldsItsPartition(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]struct {
		config          string
		tolerated, held int
	}{
		"by default":      {"", 99, 100},
		"on_invalid stop": {"\n    on_invalid: stop", 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			feed := s.topic("in", 2, 2)
			s.sendBad(feed, policy.tolerated)
			s.send(feed, 10)
			s.sendBad(feed, policy.held)
			s.send(feed, 10)
			k := s.start(jsonRoute + policy.config)
			k.awaitState("main", bridge.Held, "/0 is held at offset "+strconv.Itoa(policy.tolerated+5), "not JSON")
			s.send(feed, 10)
			s.awaitStored(20)
			k.awaitMetric(policy.held+10, "kanat_consumer_lag_messages")
			k.stop()
			s.check(want("stored", s.stored("OUT"), 20))
			s.check(want("dead letters", s.stored("KANAT_DEAD"), policy.tolerated))

			s.start(jsonRoute + "\n    hold_after: 0")
			s.expectExact(feed)
			s.check(want("dead letters", s.stored("KANAT_DEAD"), policy.tolerated+policy.held))
		})
	}
}
