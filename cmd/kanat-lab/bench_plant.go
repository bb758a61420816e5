package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

// In the plant's workloads a sample's value is its number in the ledger, and its tag follows from that.
const (
	signalsRoute = `    from: {kafka: main, pairs: [events]}
    to: {stream: EVENTS, subject: "events.{pair}.{tag}"}` + rig.PlantFields
	samplesRoute = `    from: {kafka: main, topics: [events_data]}
    to: {stream: EVENTS, subject: "events.{topic}.{key}"}`
)

func sampleTime(n int) time.Time { return time.Date(2026, 1, 1, 0, 0, 0, n*1e6, time.UTC) }

func (g *ground) tagOf(n int) string { return "T" + strconv.Itoa(n%g.workload.keys) }

// signals is the way to the stream, from a pair.
type signals struct {
	toStream
	pair *rig.Pair
}

func newSignals(g *ground) *signals {
	c := &signals{}
	g.feed.Convert = func(json []byte) []byte {
		return c.pair.Sample("", rig.Number(json), sampleTime(rig.Number(json))).Value
	}
	g.asJSON = func(payload []byte) []byte {
		if payload[0] == 0 { // passed through
			n, _ := binary.Varint(payload[5:])
			return g.feed.Ledger.Payload(int(n))
		}
		if n := int(gjson.GetBytes(payload, "value").Int()); gjson.GetBytes(payload, "tag").Str == g.tagOf(n) {
			return g.feed.Ledger.Payload(n)
		}
		return nil
	}
	c.ground = *g
	return c
}

func (c *signals) openSource(ctx context.Context) (err error) {
	if c.pair, err = c.kafka.CreatePair(ctx, c.registry, benchTopic, c.workload.partitions); err != nil {
		return err
	}
	c.feed.Topic = c.pair.Data
	tags := make([]*kgo.Record, c.workload.keys)
	for i := range tags {
		tags[i] = c.pair.Tag(i, c.tagOf(i), "key-"+strconv.Itoa(i))
	}
	return errors.Join(c.kafka.Client.ProduceSync(ctx, tags...).FirstErr(), c.toStream.openSource(ctx))
}

func (c *signals) closeSource(ctx context.Context) error {
	return errors.Join(c.kafka.DeleteTopic(ctx, c.pair.Meta), c.kafka.DeleteTopic(ctx, c.pair.Data), c.toStream.closeSource(ctx))
}

// unitsRoute makes every sample change its unit's state: the most work, and one record to check for each.
func unitsRoute(count int) string {
	var route strings.Builder
	fmt.Fprintf(&route, `    from: {stream: EVENTS}
    to: {kafka: main, topic: events}
    rules:
      flip: {tags: {n: "{unit}"}, states: [{name: even, when: "n %% %d < %d"}, odd], stale_after: 1h}
    units:`, 2*count, count)
	for i := range count {
		fmt.Fprintf(&route, "\n      T%d: {uuid: 00000000-0000-4000-8000-%012x, rules: flip}", i, i)
	}
	return route.String()
}

func (g *ground) useUnits() {
	g.feed.Convert = func(json []byte) []byte {
		n := rig.Number(json)
		return fmt.Appendf(nil, `{"pair":"events","id":1,"tag":%q,"key":"k","value":%d,"time":%q,"quality":null}`, g.tagOf(n), n, sampleTime(n).Format(time.RFC3339Nano))
	}
	g.asJSON = func(payload []byte) []byte {
		n := int(gjson.GetBytes(payload, "values.n").Int())
		if gjson.GetBytes(payload, "unit").Str != g.tagOf(n) || int(gjson.GetBytes(payload, "version").Int()) != n/g.workload.keys+1 {
			return nil
		}
		return g.feed.Ledger.Payload(n)
	}
}
