package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/routes"
	"kanat/test/rig"
)

const (
	replyTopic = "replies"
	// coreWindow is how far a Core publisher runs ahead of Kafka, so that speed is measured and not loss.
	coreWindow = 40_000
)

func liveRoute(kind routes.Kind) string {
	const fromTopic, toTopic, reply = "    from: {kafka: main, topics: [events]}\n", "\n    to: {kafka: main, topic: events, key: '{subject.2}'}", "\n    reply: {topic: replies}"
	return map[routes.Kind]string{
		routes.ToCore:    fromTopic + "    to: {core: events.all}",
		routes.FromCore:  "    from: {core: 'events.>'}" + toTopic,
		routes.KafkaAsks: fromTopic + "    to: {request: events.all}" + reply,
		routes.NATSAsks:  "    from: {request: 'events.>'}" + toTopic + reply,
	}[kind]
}

// heard is a subscriber as a turn's target.
type heard struct {
	mu       sync.Mutex
	payloads [][]byte
	times    []time.Time
}

func (h *heard) listen(nc *nats.Conn, subject string) error {
	h.payloads, h.times = nil, nil
	sub, err := nc.Subscribe(subject, func(m *nats.Msg) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.payloads, h.times = append(h.payloads, m.Data), append(h.times, time.Now())
	})
	if err != nil {
		return err
	}
	return errors.Join(sub.SetPendingLimits(-1, -1), nc.Flush())
}

func (h *heard) arrived(context.Context) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.payloads), nil
}

func (h *heard) read(_ context.Context, visit func([]byte, time.Time)) (float64, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, payload := range h.payloads {
		visit(payload, h.times[i])
	}
	return float64(len(h.times)) / h.times[len(h.times)-1].Sub(h.times[0]).Seconds(), nil
}

// toCore takes its methods for the target from heard, which is nearer than the stream's.
type toCore struct {
	heard
	topicSource
}

type topicSource struct{ toStream }

func (c *toCore) openTarget(ctx context.Context, dir string) (string, error) {
	address, err := c.toStream.openTarget(ctx, dir)
	if err != nil {
		return "", err
	}
	return address, c.listen(c.nats.Conn, benchSubject)
}

// fromCore has no backlog, so each turn gets messages of its own as fast as the bridge takes them.
type fromCore struct {
	toKafka
	unsent []*nats.Msg
}

func (c *fromCore) fill(context.Context, int) error { return nil }

func (c *fromCore) openTarget(ctx context.Context, dir string) (string, error) {
	c.feed.Ledger, c.unsent = rig.NewLedger(c.workload.size), nil
	for range c.workload.messages {
		c.unsent = append(c.unsent, c.feed.Message())
	}
	return c.toKafka.openTarget(ctx, dir)
}

func (c *fromCore) arrived(ctx context.Context) (int, error) {
	count, err := c.toKafka.arrived(ctx)
	if len(c.unsent) == c.workload.messages {
		if !reaches(c.nats.Conn, c.unsent[0]) {
			return count, err
		}
		c.unsent = c.unsent[1:]
	}
	for ; err == nil && len(c.unsent) > max(c.workload.messages-count-coreWindow, 0); c.unsent = c.unsent[1:] {
		err = c.nats.Conn.PublishMsg(c.unsent[0])
	}
	return count, err
}

// reaches sends a message, and reports whether anyone was subscribed to it.
func reaches(nc *nats.Conn, m *nats.Msg) bool {
	_, err := nc.RequestMsg(m, 200*time.Millisecond)
	return !errors.Is(err, nats.ErrNoResponders)
}

// kafkaAsks times a request from its producer to a reader of its reply, with an echo in NATS.
type kafkaAsks struct {
	toKafka
	requests toStream
}

func (c *kafkaAsks) openSource(ctx context.Context) error {
	if err := errors.Join(c.requests.openSource(ctx), c.toKafka.openSource(ctx)); err != nil {
		return err
	}
	_, err := c.nats.Conn.Subscribe(benchSubject, func(m *nats.Msg) { _ = m.Respond(m.Data) }) // the audit shows a failure
	return err
}

func (c *kafkaAsks) closeSource(ctx context.Context) error {
	return errors.Join(c.requests.closeSource(ctx), c.toKafka.closeSource(ctx))
}

func (c *kafkaAsks) fill(ctx context.Context, count int) error { return c.requests.fill(ctx, count) }
func (c *kafkaAsks) send(ctx context.Context) []byte           { return c.requests.send(ctx) }

// arrived counts replies, since there are nearly as many markers.
func (c *kafkaAsks) arrived(context.Context) (int, error) { return int(c.followed.Load()), nil }

// natsAsks times a request from its asker and back, with an echo in Kafka.
type natsAsks struct {
	heard
	natsSource
	service *kgo.Client
	serving sync.WaitGroup
}

type natsSource struct{ toKafka }

func (c *natsAsks) openTarget(ctx context.Context, _ string) (_ string, err error) {
	c.feed.Ledger = rig.NewLedger(c.workload.size)
	c.inbox = c.nats.Conn.NewInbox()
	if err := errors.Join(c.kafka.CreateTopic(ctx, benchTopic, c.workload.partitions), c.kafka.CreateTopic(ctx, replyTopic, 1), c.listen(c.nats.Conn, c.inbox)); err != nil {
		return "", err
	}
	if c.service, err = c.kafka.Follow(benchTopic); err != nil {
		return "", err
	}
	c.serving.Go(func() {
		for fetches := c.service.PollFetches(ctx); ctx.Err() == nil && !fetches.IsClientClosed(); fetches = c.service.PollFetches(ctx) {
			fetches.EachRecord(func(r *kgo.Record) {
				c.service.Produce(ctx, &kgo.Record{Topic: replyTopic, Value: r.Value, Headers: r.Headers}, nil)
			})
		}
	})
	return c.nats.Nodes[0].Addr, nil
}

func (c *natsAsks) closeTarget(ctx context.Context) error {
	c.service.Close()
	c.serving.Wait()
	return errors.Join(c.kafka.DeleteTopic(ctx, benchTopic), c.kafka.DeleteTopic(ctx, replyTopic))
}

func (c *natsAsks) fill(ctx context.Context, count int) error {
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := rig.Until(starting, func() error {
		_, err := c.nats.Conn.Request("events.probe", nil, 5*time.Second)
		return err
	})
	for range count {
		c.send(ctx)
	}
	return err
}
