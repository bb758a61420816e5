package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/routes"
	"kanat/test/rig"
)

const (
	chaosSize, chaosKeys, chaosPartitions = 100, 240, 6
	chaosUnits                            = 50
)

const chaosRoutes = `
  events:
    from: {kafka: main, topics: ["events*"]}
    hold_after: {reloads}
    to: {stream: EVENTS, subject: "events.{topic}.{key}"}
  orders:
    from: {kafka: main, topics: [orders]}
    hold_after: {reloads}
    dedup: {entity: "{key}", version: "{value.n}"}
    to: {stream: ORDERS, subject: "orders.{key}"}
  commands:
    from: {stream: COMMANDS, subject: "commands.>"}
    hold_after: {reloads}
    to: {kafka: main, topic: commands}
  settings:
    from: {stream: COMMANDS, subject: "settings.>"}
    hold_after: {reloads}
    dedup: {entity: "{subject}", version: "{value.n}"}
    to: {kafka: main, topic: settings}
  signals:
    from: {kafka: main, pairs: [kiln]}
    hold_after: {reloads}
    to: {stream: SIGNALS, subject: "signals.{pair}.{tag}"}` + rig.PlantFields + `
  units:
    hold_after: {reloads}
`

func (c *chaos) newFeed(name string) *rig.Feed {
	return &rig.Feed{Ledger: rig.NewLedger(chaosSize), Topic: name, Partitions: chaosPartitions, Keys: chaosKeys}
}

// openFlows creates the ends of each flow. The first two end in streams that a fault can fill.
func (c *chaos) openFlows(ctx context.Context) error {
	for _, config := range []jetstream.StreamConfig{
		{Name: "EVENTS", Subjects: []string{"events.>"}, AllowBatchPublish: true, Duplicates: chaosWindow},
		{Name: "ORDERS", Subjects: []string{"orders.>"}, Duplicates: chaosWindow},
		{Name: "SIGNALS", Subjects: []string{"signals.>"}, AllowBatchPublish: true, Duplicates: chaosWindow},
		// The load's own retries must not double anything.
		{Name: "COMMANDS", Subjects: []string{"commands.>", "settings.>"}, Duplicates: 4 * time.Minute},
	} {
		config.Replicas, config.Discard = nodes, jetstream.DiscardNew
		if err := c.nats.PutStream(ctx, config); err != nil {
			return err
		}
	}
	events, err := c.eventsFlow(ctx)
	if c.flows = []*flow{events}; c.peer != "" || err != nil {
		events.percent = 100
		return err
	}
	c.routes = chaosRoutes + unitsRoute("SIGNALS", "units", chaosUnits)
	return errors.Join(c.addOrders(ctx), c.addCommands(ctx, "commands", 20, false), c.addCommands(ctx, "settings", 10, true), c.addPlant(ctx))
}

func (c *chaos) eventsFlow(ctx context.Context) (*flow, error) {
	first := c.newFeed(benchTopic)
	c.family = []*rig.Feed{first}
	f := &flow{name: "events", percent: 35, ledger: first.Ledger, end: streamEnd{c.nats, "EVENTS"}}
	f.send = func(ctx context.Context, count int) error {
		records := make([]*kgo.Record, count)
		for i := range records {
			records[i] = c.family[f.ledger.Sent()%len(c.family)].Record()
		}
		return c.kafka.Client.ProduceSync(ctx, records...).FirstErr()
	}
	return f, errors.Join(c.kafka.CreateTopic(ctx, benchTopic, chaosPartitions), rewindPeers(ctx, c.kafka, first))
}

// growFamily adds a topic, which only Kanat's config matches.
func (c *chaos) growFamily(ctx context.Context) error {
	events, topic := c.flows[0], benchTopic+"_"+strconv.FormatInt(time.Now().UnixMilli(), 36)
	err := persist(ctx, func(ctx context.Context) error { return c.kafka.CreateTopic(ctx, topic, 1) })
	events.sending.Lock()
	defer events.sending.Unlock()
	if err == nil && c.peer == "" {
		c.family = append(c.family, &rig.Feed{Ledger: events.ledger, Topic: topic, Partitions: 1})
	}
	return err
}

// withRepeats follows every fifth message with itself, and then with an older one of its key.
func withRepeats(ledger *rig.Ledger, payload []byte) [][]byte {
	if n := rig.Number(payload); n%5 == 0 && n >= chaosKeys {
		return [][]byte{payload, payload, ledger.Payload(n - chaosKeys)}
	}
	return [][]byte{payload}
}

// addOrders goes to a stream without fast ingest, with repeats to drop and a few records that are not JSON.
func (c *chaos) addOrders(ctx context.Context) error {
	good, bad := c.newFeed("orders"), c.newFeed("orders")
	bad.Convert = func(json []byte) []byte { return append(json, '!') }
	send := func(ctx context.Context, count int) error {
		var records []*kgo.Record
		for range count {
			next := good.Record()
			for _, payload := range withRepeats(good.Ledger, next.Value) {
				records = append(records, &kgo.Record{Topic: next.Topic, Partition: next.Partition, Key: next.Key, Value: payload})
			}
			if good.Ledger.Sent()%50 == 0 {
				records = append(records, bad.Record())
			}
		}
		return c.kafka.Client.ProduceSync(ctx, records...).FirstErr()
	}
	c.flows = append(c.flows, &flow{name: "orders", percent: 15, ledger: good.Ledger, send: send, end: streamEnd{c.nats, "ORDERS"}},
		&flow{name: "dead letters", percent: 1, ledger: bad.Ledger, end: streamEnd{c.nats, routes.DeadStream},
			asJSON: func(payload []byte) []byte { return bytes.TrimSuffix(payload, []byte("!")) }})
	return c.kafka.CreateTopic(ctx, "orders", chaosPartitions)
}

func (c *chaos) addCommands(ctx context.Context, name string, percent int, repeats bool) error {
	feed, published := c.newFeed(name), 0
	send := func(ctx context.Context, count int) error {
		var messages []*nats.Msg
		for range count {
			next := feed.Message()
			payloads := [][]byte{next.Data}
			if repeats {
				payloads = withRepeats(feed.Ledger, next.Data)
			}
			for _, payload := range payloads {
				published++
				messages = append(messages, &nats.Msg{Subject: next.Subject, Data: payload, Header: nats.Header{nats.MsgIdHdr: {fmt.Sprint(name, published)}}})
			}
		}
		return c.nats.PublishInOrder(ctx, messages)
	}
	end, err := c.newTopicEnd(ctx, name)
	c.flows = append(c.flows, &flow{name: name, percent: percent, ledger: feed.Ledger, send: send, end: end})
	return err
}

// addPlant has two flows with one ledger: each sample becomes a signal, and then a change of state.
func (c *chaos) addPlant(ctx context.Context) error {
	plant, feed := samples{rig.NewLedger(0), chaosUnits}, c.newFeed("")
	pair, err := plant.createPair(ctx, c.kafka, c.registry, "kiln", chaosPartitions)
	if err != nil {
		return err
	}
	feed.Ledger, feed.Topic, feed.Keys, feed.Convert = plant.ledger, pair.Data, chaosUnits, plant.record(pair)
	end, err := c.newTopicEnd(ctx, "units")
	c.flows = append(c.flows,
		&flow{name: "signals", percent: 10, ledger: plant.ledger, end: streamEnd{c.nats, "SIGNALS"}, asJSON: plant.fromSignal,
			send: func(ctx context.Context, count int) error { return feed.Produce(ctx, c.kafka.Client, count) }},
		&flow{name: "unit states", percent: 10, ledger: plant.ledger, end: end, asJSON: plant.fromState})
	return err
}
