package rig

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Feed writes a ledger's payloads to a topic, taking its keys in turn.
type Feed struct {
	Ledger     *Ledger
	Topic      string
	Partitions int
	// Keys is the number of keys; with 0 the records have none.
	Keys int
	next int
}

// Record returns the feed's next record.
func (f *Feed) Record() *kgo.Record {
	record, slot := &kgo.Record{Topic: f.Topic}, f.next%f.Partitions
	if f.Keys > 0 {
		slot = f.next % f.Keys
		record.Key = []byte("key-" + strconv.Itoa(slot))
	}
	f.next++
	record.Partition = int32(slot % f.Partitions)
	record.Value = f.Ledger.Issue(f.Topic + "/" + strconv.Itoa(slot))
	return record
}

// Produce writes the next count records, and waits until Kafka has them.
func (f *Feed) Produce(ctx context.Context, client *kgo.Client, count int) error {
	const chunk = 2000
	for ; count > 0; count -= chunk {
		records := make([]*kgo.Record, min(count, chunk))
		for i := range records {
			records[i] = f.Record()
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return fmt.Errorf("produce to %s: %w", f.Topic, err)
		}
	}
	return nil
}

// AuditStream holds what a stream has against the ledger.
func (l *Ledger) AuditStream(ctx context.Context, n *NATS, stream string) (Tally, error) {
	audit := l.Audit()
	err := n.ReadStream(ctx, stream, func(m jetstream.Msg) { audit.Observe(m.Data()) })
	return audit.Tally, err
}
