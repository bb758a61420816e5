package main

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

// carelessBridge shows that the chaos run's ledger can fail. Now and then it loses a message,
// doubles one, alters one, and holds one back behind the next of its key.
func carelessBridge(ctx context.Context, kafkaAddr, natsAddr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkaAddr), kgo.ConsumeTopics(benchTopic), kgo.ConsumerGroup(benchGroup))
	if err != nil {
		return err
	}
	defer client.Close()
	nc, err := nats.Connect(natsAddr)
	if err != nil {
		return err
	}
	defer nc.Close()
	for held := map[string][][]byte{}; ctx.Err() == nil; {
		for record := range client.PollFetches(ctx).RecordsAll() {
			key := string(record.Key)
			payloads := append([][]byte{record.Value}, held[key]...)
			switch delete(held, key); rig.Number(record.Value) % 101 {
			case 0:
				payloads = nil
			case 1:
				payloads = append(payloads, record.Value)
			case 2:
				payloads[0] = append(record.Value, ' ')
			case 3:
				payloads, held[key] = nil, payloads
			}
			for _, payload := range payloads {
				if err := nc.Publish(benchSubject, payload); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
