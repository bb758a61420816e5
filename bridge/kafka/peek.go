package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// log is one partition, read by single requests that move no position.
type log struct {
	cluster *Cluster
	topic   string
	id      kadm.TopicID
	index   int32
	leader  int32
	// raw shows every record, markers and uncommitted ones too.
	raw bool
}

func (c *Cluster) openLog(ctx context.Context, topic string, index int32) (*log, error) {
	metadata, err := c.admin.Metadata(ctx, topic)
	if err != nil {
		return nil, err
	}
	details, found := metadata.Topics[topic].Partitions[index]
	if !found || details.Leader < 0 {
		return nil, errors.Join(errNoLeader, metadata.Topics[topic].Err)
	}
	return &log{cluster: c, topic: topic, id: metadata.Topics[topic].ID, index: index, leader: details.Leader}, nil
}

// read returns the records from an offset on, and the offset after them. A broker always sends the
// first batch whole, however low the limit.
func (l *log) read(ctx context.Context, offset int64, maxBytes int32) ([]*kgo.Record, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = l.index, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, TopicID: l.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: l.raw, Topic: l.topic, Partition: l.index}
	if !l.raw {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	response, err := request.RequestWith(ctx, l.cluster.client.Broker(int(l.leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, errors.Join(errNoLeader, kerr.ErrorForCode(response.ErrorCode))
	}
	// The client's own decompressor keeps to maxBatchBytes.
	decompressor, _ := l.cluster.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	return fetched.Records, next, fetched.Err
}

// peek returns the first committed record at or after an offset, and the record's offset. If there
// is no such record it returns nil and the end of the log.
func (c *Cluster) peek(ctx context.Context, topic string, index int32, offset int64) (*kgo.Record, int64, error) {
	log, err := c.openLog(ctx, topic, index)
	if err != nil {
		return nil, 0, err
	}
	for {
		records, next, err := log.read(ctx, offset, 1)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			starts, _ := listOffsets(ctx, c.admin.ListStartOffsets, []string{topic})
			if next = starts[topic][index].Offset; next > offset {
				err = nil
			}
		}
		switch {
		case err != nil:
			return nil, 0, err
		case len(records) > 0:
			return records[0], records[0].Offset, nil
		case next <= offset:
			return nil, offset, nil
		}
		offset = next
	}
}
