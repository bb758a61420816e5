package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"
)

const bareWindow = 4000

// bareToStream shows what the brokers allow: a copy loop with three headers and no group, commit,
// routing or recovery. It keeps one fast-ingest batch open for ever where the stream allows it.
func bareToStream(ctx context.Context, kafkaAddr, natsAddr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkaAddr), kgo.ConsumeTopics(benchTopic), kgo.FetchMaxBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	nc, err := nats.Connect(natsAddr)
	if err != nil {
		return err
	}
	defer nc.Close()
	publish, err := barePublisher(ctx, nc)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			position := strconv.Itoa(int(record.Partition)) + "/" + strconv.FormatInt(record.Offset, 10)
			header := nats.Header{nats.MsgIdHdr: {position}, "Kafka-Key": {string(record.Key)}, "Kafka-Source": {record.Topic + "/" + position}}
			if err := publish(&nats.Msg{Subject: benchSubject, Header: header, Data: record.Value}); err != nil {
				return err
			}
		}
	}
	return nil
}

func barePublisher(ctx context.Context, nc *nats.Conn) (func(*nats.Msg) error, error) {
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncMaxPending(bareWindow))
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, benchStream)
	if err != nil {
		return nil, err
	}
	if !stream.CachedInfo().Config.AllowBatchPublish {
		return func(msg *nats.Msg) error { _, err := js.PublishMsgAsync(msg); return err }, nil
	}
	acks, err := nc.SubscribeSync("_INBOX.bare.>")
	if err != nil {
		return nil, err
	}
	var sent int
	var flow struct {
		Type string `json:"type"`
		Seq  int    `json:"seq"`
	}
	return func(msg *nats.Msg) error {
		for sent-flow.Seq >= bareWindow {
			ack, err := acks.NextMsgWithContext(ctx)
			if err != nil {
				return err
			}
			if flow.Type = ""; json.Unmarshal(ack.Data, &flow) != nil || flow.Type != "ack" {
				return fmt.Errorf("the batch ended: %s", ack.Data)
			}
		}
		sent++
		msg.Reply = "_INBOX.bare.batch.500.fail." + strconv.Itoa(sent) + "." + strconv.Itoa(min(sent-1, 1)) + ".$FI"
		return nc.PublishMsg(msg)
	}, nil
}
