package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka is a cluster: kfake, or Apache Kafka.
type Kafka struct {
	// Addr is the first of the brokers' Addresses.
	Addr      string
	Addresses []string
	// Brokers are Apache Kafka's.
	Brokers []*Broker
	// Fake is nil unless the cluster is kfake in this process.
	Fake   *kfake.Cluster
	Client *kgo.Client
	Admin  *kadm.Client
	stop   func()
	access []kgo.Opt
}

// StartFakeKafka starts kfake in this process, with a broker at each address.
func StartFakeKafka(ctx context.Context, addresses ...string) (*Kafka, error) {
	fake, err := NewFake(addresses)
	if err != nil {
		return nil, err
	}
	k, err := ConnectKafka(ctx, addresses[0], fake.Close)
	if err == nil {
		k.Fake, k.Addresses = fake, addresses
	}
	return k, err
}

// NewFake is [StartFakeKafka] without a client.
func NewFake(addresses []string, more ...kfake.Opt) (*kfake.Cluster, error) {
	started := 0
	return kfake.NewCluster(append(more, kfake.NumBrokers(len(addresses)), kfake.ClusterID("kfake-"+addresses[0]), kfake.GroupMinSessionTimeout(time.Second),
		kfake.ListenFn(func(string, string) (net.Listener, error) { started++; return listen(addresses[started-1]) }))...)
}

// ConnectKafka waits for a broker that was just started. Close, or a failure, calls stop.
func ConnectKafka(ctx context.Context, address string, stop func(), access ...kgo.Opt) (*Kafka, error) {
	k := &Kafka{Addr: address, Addresses: []string{address}, stop: stop, access: access}
	var err error
	if k.Client, err = k.NewClient(); err != nil {
		stop()
		return nil, err
	}
	k.Admin = kadm.NewClient(k.Client)
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	if err := Until(ctx, func() error { return k.Client.Ping(ctx) }); err != nil {
		k.Close()
		return nil, fmt.Errorf("start kafka: %w", err)
	}
	return k, nil
}

// NewClient returns a client that writes at once and uncompressed, to the partition a record names.
func (k *Kafka) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(k.Addresses...), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.ProducerBatchMaxBytes(1 << 20), kgo.DisableClientMetrics(),
	}, k.access, options)...)
}

// Close stops the cluster.
func (k *Kafka) Close() {
	k.Client.Close()
	k.stop()
}

// CreateTopic returns once the topic's partitions have a leader. Settings are name, value pairs.
func (k *Kafka) CreateTopic(ctx context.Context, topic string, partitions int, settings ...string) error {
	configs := map[string]*string{}
	for i := 0; i+1 < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	if _, err := k.Admin.CreateTopic(ctx, int32(partitions), int16(len(k.Addresses)), configs, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return Until(ctx, func() error {
		ends, err := k.Admin.ListEndOffsets(ctx, topic)
		if err == nil && len(ends[topic]) != partitions {
			err = fmt.Errorf("topic %s has %d of %d partitions", topic, len(ends[topic]), partitions)
		}
		return errors.Join(err, ends.Error())
	})
}

// DeleteTopic returns once the topic is gone.
func (k *Kafka) DeleteTopic(ctx context.Context, topic string) error {
	if _, err := k.Admin.DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("delete topic %s: %w", topic, err)
	}
	return Until(ctx, func() error {
		k.Client.PurgeTopicsFromClient(topic)
		topics, err := k.Admin.ListTopics(ctx, topic)
		if err == nil && topics.Has(topic) {
			return fmt.Errorf("topic %s still exists", topic)
		}
		return err
	})
}

// Follow returns a client that reads a topic from its start as a read_committed reader does.
func (k *Kafka) Follow(topic string, options ...kgo.Opt) (*kgo.Client, error) {
	return k.NewClient(append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
}

// ReadTopic calls visit with each record that a topic has committed by now.
func (k *Kafka) ReadTopic(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	ends, err := k.Admin.ListCommittedOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return fmt.Errorf("read topic %s: %w", topic, err)
	}
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}
	client, err := k.Follow(topic, kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read topic %s: %w", topic, err)
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return nil
}

// StableOffsets adds up a topic's last stable offsets: its committed records, and markers too.
func (k *Kafka) StableOffsets(ctx context.Context, topic string) (sum int, err error) {
	ends, err := k.Admin.ListCommittedOffsets(ctx, topic)
	for _, end := range ends[topic] {
		sum += int(end.Offset)
	}
	return sum, errors.Join(err, ends.Error())
}
