package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

// backRoute carries the stream IN to the site's topic "out".
const backRoute = `
  main:
    from: {stream: IN, subject: "in.>"}
    to: {kafka: main, topic: @out}`

const atLeastOnce = "\n    delivery: at_least_once"

// back creates both ends of backRoute, and returns a feed for the stream.
func (s *site) back(changes ...func(*jetstream.StreamConfig)) *rig.Feed {
	s.t.Helper()
	s.topic("out", 3, 0)
	s.source(changes...)
	return &rig.Feed{Ledger: s.ledger, Topic: "in", Partitions: 1, Keys: 20}
}

func (s *site) source(changes ...func(*jetstream.StreamConfig)) {
	s.t.Helper()
	config := jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, Replicas: len(s.nats.Nodes)}
	for _, change := range changes {
		change(&config)
	}
	s.check(s.nats.PutStream(s.ctx, config))
}

func eachRetention(t *testing.T, test func(*site, *rig.Feed)) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			s := newSite(t)
			test(s, s.back(func(c *jetstream.StreamConfig) { c.Retention = retention }))
			if retention != jetstream.LimitsPolicy {
				s.until(func() error { return want("messages left in IN", s.stored("IN"), 0) })
			}
		})
	}
}

func (s *site) publish(feed *rig.Feed, count int) {
	s.t.Helper()
	s.check(feed.Publish(s.ctx, s.nats.JS, count))
}

func (s *site) publishMsg(messages ...*nats.Msg) {
	s.t.Helper()
	for _, message := range messages {
		must(s.nats.JS.PublishMsg(s.ctx, message))(s.t)
	}
}

// consumer returns a route's one consumer on a stream.
func (s *site) consumer(stream, route string) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(s.ctx, 2*time.Second)
	defer cancel()
	handle, err := s.nats.JS.Stream(ctx, stream)
	if err != nil {
		return nil, err
	}
	var found []*jetstream.ConsumerInfo
	listed := handle.ListConsumers(ctx)
	for info := range listed.Info() {
		if strings.HasPrefix(info.Name, s.prefix+"~"+route+"~") {
			found = append(found, info)
		}
	}
	if err := errors.Join(listed.Err(), want("consumers of "+route, len(found), 1)); err != nil {
		return nil, err
	}
	return found[0], nil
}

// awaitAcked returns once a route has acknowledged all that it matches, so that nothing more can come.
func (s *site) awaitAcked(stream, route string) (info *jetstream.ConsumerInfo) {
	s.t.Helper()
	s.until(func() (err error) {
		if info, err = s.consumer(stream, route); err != nil {
			return err
		}
		return want("unacknowledged in "+stream, int(info.NumPending)+info.NumAckPending, 0)
	})
	return info
}

// tallyBack waits for the route "main" to finish and for nothing to be missing in the topic "out".
func (s *site) tallyBack() (tally rig.Tally) {
	s.t.Helper()
	s.awaitAcked("IN", "main")
	s.until(func() (err error) {
		if tally, err = s.ledger.AuditTopic(s.ctx, kafka, s.prefix+"out"); err == nil && (tally.Lost > 0 || tally.Sent == 0) {
			err = fmt.Errorf("topic out: %s", tally)
		}
		return err
	})
	return tally
}

func (s *site) expectBack() {
	s.t.Helper()
	if tally := s.tallyBack(); !tally.Clean() {
		s.t.Fatalf("topic out: %s", tally)
	}
}

// records waits for a topic to have exactly count committed records, and returns them.
func (s *site) records(topic string, count int) (all []*kgo.Record) {
	s.t.Helper()
	s.until(func() error {
		all = nil
		err := kafka.ReadTopic(s.ctx, topic, func(record *kgo.Record) { all = append(all, record) })
		return errors.Join(err, want("records in "+topic, len(all), count))
	})
	return all
}

func isResponse(name string) func(rig.Frame) bool {
	return func(f rig.Frame) bool { return !f.ToServer && f.Op == name }
}

func isDelivery(f rig.Frame) bool { return !f.ToServer && strings.HasPrefix(f.Reply, "$JS.ACK.IN.") }

func isConsumerAck(f rig.Frame) bool { return f.ToServer && strings.HasPrefix(f.Subject, "$JS.ACK.") }
