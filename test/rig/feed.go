package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Feed writes a ledger's payloads to a topic, or to the subjects under that name, taking its keys in turn.
type Feed struct {
	Ledger     *Ledger
	Topic      string
	Partitions int
	// Keys is the number of keys; with 0 the records have none.
	Keys int
	// Family, if set, spreads the keys over that many topics.
	Family int
	// Convert, if set, turns each payload into another format.
	Convert func(json []byte) []byte
	next    int
	topics  []string
}

// Topics returns the feed's topic, or those of its family.
func (f *Feed) Topics() []string {
	if f.Family == 0 {
		return []string{f.Topic}
	}
	for len(f.topics) < f.Family {
		f.topics = append(f.topics, f.Topic+"_"+strconv.Itoa(len(f.topics)))
	}
	return f.topics
}

// Record returns the feed's next record.
func (f *Feed) Record() *kgo.Record {
	record, slot := &kgo.Record{Topic: f.Topic}, f.next%f.Partitions
	if f.Keys > 0 {
		slot = f.next % f.Keys
		record.Key = []byte("key-" + strconv.Itoa(slot))
	}
	f.next++
	if record.Partition = int32(slot % f.Partitions); f.Family > 0 {
		record.Topic = f.Topics()[slot/f.Partitions%f.Family]
	}
	record.Value = f.Ledger.Issue(f.Topic + "/" + strconv.Itoa(slot))
	if f.Convert != nil {
		record.Value = f.Convert(record.Value)
	}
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

// Message returns the feed's next record as a message on <Topic>.<key>.
func (f *Feed) Message() *nats.Msg {
	record := f.Record()
	return &nats.Msg{Subject: f.Topic + "." + string(record.Key), Data: record.Value}
}

// Publish writes the next count messages, and waits until a stream has them.
func (f *Feed) Publish(ctx context.Context, js jetstream.JetStream, count int) error {
	chunk := min(max(4<<20/(f.Ledger.size+1), 1), 2000)
	for ; count > 0; count -= chunk {
		acks := make([]jetstream.PubAckFuture, min(count, chunk))
		for i := range acks {
			var err error
			if acks[i], err = js.PublishMsgAsync(f.Message(), jetstream.WithRetryAttempts(0)); err != nil {
				return err
			}
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				return fmt.Errorf("publish on %s: %w", ack.Msg().Subject, err)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// PublishInOrder stores messages, which must have ids, through any outage. It never has two of a subject in flight.
func (n *NATS) PublishInOrder(ctx context.Context, messages []*nats.Msg) error {
	acks, err := n.Conn.SubscribeSync(n.Conn.NewInbox() + ".*")
	if err != nil {
		return err
	}
	defer func() { _ = acks.Unsubscribe() }()
	for i, m := range messages {
		m.Reply = strings.TrimSuffix(acks.Subject, "*") + strconv.Itoa(i)
	}
	for len(messages) > 0 && ctx.Err() == nil {
		inFlight, confirmed := map[string]bool{}, map[string]bool{}
		for _, m := range messages {
			if !inFlight[m.Subject] {
				inFlight[m.Subject] = true
				_ = n.Conn.PublishMsg(m) // it goes again unless it is confirmed
			}
		}
		for range inFlight {
			ack, err := acks.NextMsg(time.Second)
			if errors.Is(err, nats.ErrTimeout) {
				break
			} else if err == nil && !gjson.GetBytes(ack.Data, "error").Exists() && gjson.GetBytes(ack.Data, "seq").Uint() > 0 {
				confirmed[ack.Subject] = true
			}
		}
		if messages = slices.DeleteFunc(messages, func(m *nats.Msg) bool { return confirmed[m.Reply] }); len(confirmed) == 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return ctx.Err()
}

// AuditTopic holds a topic's committed records against the ledger.
func (l *Ledger) AuditTopic(ctx context.Context, k *Kafka, topic string) (Tally, error) {
	audit := l.Audit()
	err := k.ReadTopic(ctx, topic, func(r *kgo.Record) { audit.Observe(r.Value) })
	return audit.Tally, err
}

// AuditStream holds what a stream has against the ledger.
func (l *Ledger) AuditStream(ctx context.Context, n *NATS, stream string) (Tally, error) {
	audit := l.Audit()
	err := n.ReadStream(ctx, stream, func(m jetstream.Msg) { audit.Observe(m.Data()) })
	return audit.Tally, err
}
