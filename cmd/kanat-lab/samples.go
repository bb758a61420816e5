package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/test/rig"
)

// samples puts a ledger through the ASUTP chain. A sample's value is its number, from which its tag
// and its time follow. The ledger gets its payload back only for what is right in all of them.
type samples struct {
	ledger *rig.Ledger
	tags   int
}

func sampleTime(n int) time.Time { return time.Date(2026, 1, 1, 0, 0, 0, n*1e6, time.UTC) }

func (s samples) tagOf(n int) string { return "T" + strconv.Itoa(n%s.tags) }

func (s samples) createPair(ctx context.Context, kafka *rig.Kafka, registry *srfake.Registry, name string, partitions int) (*rig.Pair, error) {
	pair, err := kafka.CreatePair(ctx, registry, name, partitions)
	if err != nil {
		return nil, err
	}
	tags := make([]*kgo.Record, s.tags)
	for i := range tags {
		tags[i] = pair.Tag(i, s.tagOf(i), "key-"+strconv.Itoa(i))
	}
	return pair, kafka.Client.ProduceSync(ctx, tags...).FirstErr()
}

func (s samples) record(pair *rig.Pair) func(json []byte) []byte {
	return func(json []byte) []byte { return pair.Sample("", rig.Number(json), sampleTime(rig.Number(json))).Value }
}

func (s samples) signal(json []byte) []byte {
	n := rig.Number(json)
	return fmt.Appendf(nil, `{"pair":"events","id":1,"tag":%q,"key":"k","value":%d,"time":%q,"quality":null}`, s.tagOf(n), n, sampleTime(n).Format(time.RFC3339Nano))
}

func (s samples) fromSignal(payload []byte) []byte {
	if n := int(gjson.GetBytes(payload, "value").Int()); gjson.GetBytes(payload, "tag").Str == s.tagOf(n) {
		return s.ledger.Payload(n)
	}
	return nil
}

func (s samples) fromState(payload []byte) []byte {
	n := int(gjson.GetBytes(payload, "values.n").Int())
	if gjson.GetBytes(payload, "unit").Str != s.tagOf(n) || int(gjson.GetBytes(payload, "version").Int()) != n/s.tags+1 {
		return nil
	}
	return s.ledger.Payload(n)
}

// unitsRoute makes every sample change its unit's state: the most work, and one record to check for each.
func unitsRoute(stream, topic string, count int) string {
	var route strings.Builder
	fmt.Fprintf(&route, `    from: {stream: %s}
    to: {kafka: main, topic: %s}
    rules:
      flip: {tags: {n: "{unit}"}, states: [{name: even, when: "n %% %d < %d"}, odd], stale_after: 1h}
    units:`, stream, topic, 2*count, count)
	for i := range count {
		fmt.Fprintf(&route, "\n      T%d: {uuid: 00000000-0000-4000-8000-%012x, rules: flip}", i, i)
	}
	return route.String()
}
