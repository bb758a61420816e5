package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestBackTopicKeyAndHeadersComeFromTheMessage(t *testing.T) {
	s := newSite(t)
	s.source()
	s.kafkaSettings = ", create_topics: true"
	s.publishMsg(
		&nats.Msg{Subject: "in.a.Печь%201", Header: nats.Header{"Nats-Msg-Id": {"id-1"}, "Nats-Expected-Stream": {"IN"}, "site": {"x", "y"}}},
		&nats.Msg{Subject: "in.a.%null", Header: nats.Header{"Status": {"404"}}},
		&nats.Msg{Subject: "in.b.50%", Data: []byte(`{}`)},
	)
	s.start(`
  main: {from: {stream: IN, subject: "in.*.*"}, to: {kafka: main, topic: "@{subject.2}", key: "{subject.3}", compression: zstd}}
  plain: {from: {stream: IN, subject: "in.b.*"}, to: {kafka: main, topic: @plain}}`)
	var got []string
	for _, record := range slices.Concat(s.records(s.prefix+"a", 2), s.records(s.prefix+"b", 1), s.records(s.prefix+"plain", 1)) {
		own := record.Headers[:len(record.Headers)-1]
		got = append(got, fmt.Sprintf("%q %v %q %v %s", record.Key, record.Key == nil, record.Value, record.Value == nil, own))
		s.check(want("stamped when stored", time.Since(record.Timestamp) < patience, true))
	}
	slices.Sort(got)
	s.check(want("records", strings.Join(got, "\n"), `"" true "" false [{Status 404}]
"50%" false "{}" false []
"in.b.50%" false "{}" false []
"Печь 1" false "" false [{Nats-Msg-Id id-1} {site x} {site y}]`))
}

// The partitions are those that kcat chose for these keys with murmur2_random and consistent_random.
func TestBackPartitionsAsJavaOrLibrdkafkaDoes(t *testing.T) {
	s := newSite(t)
	s.source()
	s.topic("murmur2", 7, 0)
	s.topic("crc32", 7, 0)
	for _, key := range []string{"a", "camera-1", "kiln", "Печь"} {
		s.publishMsg(&nats.Msg{Subject: "in." + key})
	}
	s.start(`
  a: {from: {stream: IN}, to: {kafka: main, topic: @murmur2, key: "{subject.2}"}}
  b: {from: {stream: IN}, to: {kafka: main, topic: @crc32, key: "{subject.2}", partitioner: crc32}}`)
	for topic, wanted := range map[string]string{"murmur2": "map[a:5 camera-1:5 kiln:6 Печь:5]", "crc32": "map[a:4 camera-1:4 kiln:5 Печь:0]"} {
		partitions := map[string]int32{}
		for _, record := range s.records(s.prefix+topic, 4) {
			partitions[string(record.Key)] = record.Partition
		}
		s.check(want(topic, fmt.Sprint(partitions), wanted))
	}
}

func TestBackRefusedRecordsBecomeOneDeadLetterEach(t *testing.T) {
	t.Parallel()
	for name, delivery := range map[string]string{"exactly once": "", "at least once": atLeastOnce} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.source()
			s.topic("out", 2, 0, "max.message.bytes", "5000")
			s.topic("compact", 1, 0, "cleanup.policy", "compact")
			feed := &rig.Feed{Ledger: s.ledger, Topic: "in.out", Partitions: 1, Keys: 3}
			bad := map[string]*nats.Msg{
				"over the max.message.bytes": {Subject: "in.out.key-0", Data: bytes.Repeat([]byte("v"), 6000), Header: nats.Header{"a": {"1"}}},
				"MESSAGE_TOO_LARGE":          {Subject: "in.out.key-1", Data: bytes.Repeat([]byte("v"), 4980)},
				"not a legal topic name":     {Subject: "in.печь.key-0", Data: []byte("x")},
				"does not exist":             {Subject: "in.absent.key-0", Data: []byte("x")},
				"has no key":                 {Subject: "in.compact.%null", Data: []byte("x")},
				"{subject.3} has no text":    {Subject: "in.out", Data: []byte("x")},
			}
			for _, message := range bad {
				s.publish(feed, 100)
				s.publishMsg(message)
			}
			s.publish(feed, 100)
			k := s.start(`
  main:
    from: {stream: IN}
    to: {kafka: main, topic: "@{subject.2}", key: "{subject.3}"}` + delivery)
			s.expectBack()
			letters := s.messages("KANAT_DEAD")
			s.check(want("dead letters", len(letters), len(bad)))
			for reason, message := range bad {
				s.check(want("a whole letter for "+reason, slices.ContainsFunc(letters, func(letter *nats.Msg) bool {
					return strings.Contains(letter.Header.Get("Kanat-Reason"), reason) && bytes.Equal(letter.Data, message.Data) &&
						letter.Header.Get("Kanat-Subject") == message.Subject && letter.Header.Get("a") == message.Header.Get("a") &&
						strings.HasPrefix(letter.Header.Get("Kafka-Source"), "IN/")
				}), true))
			}
			k.awaitMetric(0, "kanat_retries_total")
		})
	}
}

// Without the right to read a topic's settings, only the broker's refusal shows its limit.
func TestBackFindsTheRecordThatTheBrokerRefuses(t *testing.T) {
	s := newSite(t)
	s.source()
	s.topic("out", 2, 0, "max.message.bytes", "50000")
	s.deny(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Resource: s.prefix + "out", Err: kerr.TopicAuthorizationFailed},
		kadm.NewACLs().Topics(s.prefix+"out").Operations(kadm.OpDescribeConfigs))
	feed := &rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 3}
	s.publish(feed, 1000)
	s.publishMsg(&nats.Msg{Subject: "in.key-0", Data: make([]byte, 60_000)})
	s.publish(feed, 1000)
	s.start(backRoute)
	s.expectBack()
	letters := s.messages("KANAT_DEAD")
	s.check(want("dead letters", len(letters), 1))
	s.check(errors.Join(contains(letters[0].Header.Get("Kanat-Reason"), "MESSAGE_TOO_LARGE"), want("size", len(letters[0].Data), 60_000)))
}

// deny takes a right away: by a fault in kfake, and by an ACL in Apache Kafka.
func (s *site) deny(fault kfake.Fault, acl *kadm.ACLBuilder) {
	s.t.Helper()
	if kafka.Fake != nil {
		fault.Count = -1
		s.t.Cleanup(kafka.Fake.Fault(fault).Remove)
		return
	}
	everything := *acl
	for _, each := range []*kadm.ACLBuilder{everything.Operations(kadm.OpAll).Allow("User:*"), acl.Deny("User:*")} {
		created := must(kafka.Admin.CreateACLs(s.ctx, each.ResourcePatternType(kadm.ACLPatternLiteral)))(s.t)
		if errors.Is(created[0].Err, kerr.SecurityDisabled) {
			s.t.Skip("this Kafka has no authorizer")
		}
		s.check(created[0].Err)
	}
}

func TestBackMissingTransactionRightsAreNamed(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	id := s.prefix + ".main"
	s.deny(kfake.Fault{TxnID: id, Err: kerr.TransactionalIDAuthorizationFailed}, kadm.NewACLs().TransactionalIDs(id).Operations(kadm.OpAll))
	advice := []string{"Write and Describe on the TransactionalId " + id, "delivery: at_least_once"}
	s.until(func() error {
		output, _ := s.command("kanat", "check", "--connect", "-c", s.config("127.0.0.1:0", backRoute))
		return contains(output, advice...)
	})
	s.publish(feed, 10)
	k := s.start(backRoute)
	k.awaitState("main", bridge.Held, advice...)
	k.stop()
	s.start(backRoute + atLeastOnce)
	s.expectBack()
}

// More commands expire than would hold a route if they counted as a run of bad messages.
func TestCommandsThatAgeDuringAnOutageAreDeadLetters(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	k := s.start(strings.Replace(backRoute, "stream: IN", "stream: IN, max_age: 8s", 1))
	k.awaitState("main", bridge.Running)
	lose, _ := drop(isRequest("Produce"))
	s.kafkaLink.Filter(lose)
	s.publish(unlisted(feed), 150)
	s.until(func() error { return want("a letter was written", s.stored("KANAT_DEAD") > 0, true) })
	s.kafkaLink.Filter(nil)
	k.awaitMetric(150, "kanat_messages_settled_total", `outcome="dead"`)
	s.publish(feed, 10)
	s.expectBack()
	s.check(contains(s.messages("KANAT_DEAD")[0].Header.Get("Kanat-Reason"), "past from.max_age of 8s"))
}

func TestBackBadMessageHoldsAndIsNotDoubledByACrash(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		route := backRoute + "\n    decode: json"
		k := s.start(route + "\n    on_invalid: stop")
		k.awaitState("main", bridge.Running)
		s.publish(feed, 10)
		s.publishMsg(&nats.Msg{Subject: "in.key-0", Data: []byte("not JSON")})
		s.publish(feed, 10)
		k.awaitState("main", bridge.Held, "IN is held at sequence 11")
		k.awaitMetric(11, "kanat_consumer_lag_messages")
		s.records(s.prefix+"out", 10)
		k.stop()

		dead := must(s.nats.JS.Stream(s.ctx, "KANAT_DEAD"))(s.t).CachedInfo().Config
		dead.Duplicates = shortWindow
		must(s.nats.JS.UpdateStream(s.ctx, dead))(s.t)
		lose, lostOne := drop(isRequest("EndTxn"))
		s.kafkaLink.Filter(lose)
		k = s.start(route)
		s.await(lostOne)
		k.Kill()
		s.kafkaLink.Filter(nil)
		s.start(route) // it waits out the dead member's session, which is far past the window
		s.expectBack()
		s.check(want("dead letters", s.stored("KANAT_DEAD"), 1))
	})
}
