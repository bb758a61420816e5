package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
)

// outlet turns messages into records and writes them. Each kind of sink adds its own way to learn
// what became of a write that failed.
type outlet struct {
	cluster *Cluster
	catalog *catalog
	// fixed are the topics, unless messages choose them.
	fixed []string
	// producer is nil while the outcome of the last write is unknown.
	producer *producer
	// stride is the most messages for one write. Failures shorten it, down to a refused record.
	stride int

	// messages are those of the write that was last tried.
	messages []*bridge.Message
	records  []kgo.Record
	headers  []kgo.RecordHeader
	paths    []byte
}

func (c *Cluster) newOutlet(fixed []string) outlet {
	return outlet{cluster: c, fixed: fixed, stride: math.MaxInt32, catalog: &catalog{cluster: c, limits: map[string]int32{}}}
}

// Release implements [bridge.Sink].
func (o *outlet) Release() {
	if o.producer != nil {
		o.producer.client.abort()
		o.producer = nil
	}
}

// Stamp implements [bridge.Sink]. Kafka needs no floor.
func (o *outlet) Stamp(*bridge.Cursor) {}

func (o *outlet) learnTopics(ctx context.Context, batch []bridge.Message) error {
	names := func(yield func(string) bool) {
		for i := range batch {
			if batch[i].Deliverable() && !yield(batch[i].Out.Target) {
				return
			}
		}
	}
	if len(o.fixed) == 1 || batch == nil {
		names = slices.Values(o.fixed)
	}
	changed, err := o.catalog.learn(ctx, names)
	if changed {
		o.Release()
	}
	if err != nil || len(o.fixed) == 0 {
		return err
	}
	for name := range names {
		if o.catalog.topics[name] == nil {
			return o.cluster.errNoTopic(name)
		}
	}
	return nil
}

// screen settles the messages that have been in their topic, and rejects those that it would
// refuse. With whole, it fails at such a one instead.
func (o *outlet) screen(batch []bridge.Message, whole bool) error {
	if len(batch) == 0 {
		o.empty(0)
	}
	for i := range batch {
		m := &batch[i]
		if !m.Deliverable() {
			continue
		}
		if topic := o.catalog.topics[m.Out.Target]; topic != nil && m.Path.IsLong() && m.Path.Passed(topic.endpoint) {
			m.Outcome = bridge.Looped
		} else if err := topic.refusal(m); err != nil && whole {
			return err
		} else if err != nil {
			m.Reject("write", err)
		}
	}
	return nil
}

// inStrides writes messages a stretch at a time. Kafka refuses a whole record batch for one record
// and does not say which, so halving the stride finds it.
func (o *outlet) inStrides(rest []bridge.Message, write func(stretch []bridge.Message) error) error {
	for len(rest) > 0 {
		stretch := rest[:min(len(rest), o.stride)]
		err := write(stretch)
		if err == nil {
			rest, o.stride = rest[len(stretch):], min(o.stride, math.MaxInt32/2)*2
			continue
		}
		o.stride = max(len(stretch)/2, 1)
		refused, isRefusal := errors.AsType[refusal](err)
		if !isRefusal {
			return o.failed(err)
		}
		if len(o.messages) == 1 {
			o.messages[0].Reject("write", refused.error)
			return bridge.ErrRefused
		}
	}
	return nil
}

// failed leaves the outcome of the write to be learned.
func (o *outlet) failed(err error) error {
	o.Release()
	o.catalog.forget()
	return fmt.Errorf("write to kafka cluster %s: %w", o.cluster.name, err)
}

// send is [producer.write] for the deliverable messages. If it fails, it settles those that are stored all the same.
func (o *outlet) send(ctx context.Context, stretch []bridge.Message, checkpoints []kgo.Record, enlist func(context.Context) error) error {
	o.empty(len(stretch))
	for i := range stretch {
		if m := &stretch[i]; m.Deliverable() {
			o.messages, o.records = append(o.messages, m), append(o.records, o.record(m))
		}
	}
	err := o.producer.write(ctx, o.records, checkpoints, enlist)
	if err != nil {
		for i := range o.producer.storedInOrder(o.records) {
			o.messages[i].Outcome = bridge.Delivered
		}
	}
	return err
}

// empty makes room for the next write, once the last is settled.
func (o *outlet) empty(count int) {
	o.messages, o.records = bridge.Reuse(o.messages, count), bridge.Reuse(o.records, count)
	o.headers, o.paths = bridge.Reuse(o.headers, count), bridge.Reuse(o.paths, 32*count)
}

// delivered settles the messages of the last write.
func (o *outlet) delivered() {
	for _, m := range o.messages {
		m.Outcome = bridge.Delivered
	}
	clear(o.records)
	clear(o.headers)
}

func (o *outlet) record(m *bridge.Message) kgo.Record {
	first, pathStart := len(o.headers), len(o.paths)
	for _, header := range m.Out.Headers {
		o.headers = append(o.headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
	}
	if m.Replayed {
		o.headers = append(o.headers, kgo.RecordHeader{Key: bridge.ReplayedHeader, Value: strconv.AppendInt(nil, m.Position.Offset, 10)})
	}
	o.paths = m.Path.AppendNext(o.paths, o.catalog.topics[m.Out.Target].endpoint)
	o.headers = append(o.headers, kgo.RecordHeader{Key: bridge.PathHeader, Value: o.paths[pathStart:]})
	record := kgo.Record{Topic: m.Out.Target, Key: m.Out.Key, Value: m.Out.Value, Timestamp: m.Time, Headers: o.headers[first:]}
	if m.Out.Key == nil {
		record.Partition = keylessPartition(m)
	}
	return record
}
