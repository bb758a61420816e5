package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"
)

// bareToKafka shows what the brokers allow on the way back: a transaction for all that has arrived,
// then one ack, with no header, checkpoint, election or recovery.
func bareToKafka(ctx context.Context, kafkaAddr, natsAddr string) error {
	const window = 16384
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkaAddr), kgo.TransactionalID("bare"), kgo.DefaultProduceTopic(benchTopic),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(2*window), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	nc, err := nats.Connect(natsAddr)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	consumer, err := js.CreateConsumer(ctx, benchStream, jetstream.ConsumerConfig{Durable: "bare", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: 2 * window})
	if err != nil {
		return err
	}
	arrived := make(chan jetstream.Msg, 2*window)
	consuming, err := consumer.Consume(func(m jetstream.Msg) { arrived <- m }, jetstream.PullMaxBytes(8<<20))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for {
		var m jetstream.Msg
		select {
		case m = <-arrived:
		case <-ctx.Done():
			return nil
		}
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		for more := min(len(arrived), window); ; more-- {
			_, key, _ := strings.Cut(m.Subject(), ".")
			client.Produce(ctx, &kgo.Record{Key: []byte(key), Value: m.Data()}, nil) // the audit shows a failure as a loss
			if more == 0 {
				break
			}
			m = <-arrived
		}
		if err := errors.Join(client.Flush(ctx), client.EndTransaction(ctx, kgo.TryCommit), m.Ack()); err != nil {
			return err
		}
	}
}
