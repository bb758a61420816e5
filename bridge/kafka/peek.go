package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// peek returns the first committed record at or after an offset, and the record's offset, without
// moving any position. If there is no such record it returns nil and the end of the log.
func (c *Cluster) peek(ctx context.Context, topic string, id kadm.TopicID, index int32, offset int64) (*kgo.Record, int64, error) {
	metadata, err := c.admin.Metadata(ctx, topic)
	if err != nil {
		return nil, 0, err
	}
	details, found := metadata.Topics[topic].Partitions[index]
	if !found || details.Leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	for {
		wanted := kmsg.NewFetchRequestTopicPartition()
		// A broker always sends the first batch whole, however low the limit.
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = index, offset, 1
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel = 1 // read_committed
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		response, err := request.RequestWith(ctx, c.client.Broker(int(details.Leader)))
		if err != nil {
			return nil, 0, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return nil, 0, errors.Join(errNoLeader, kerr.ErrorForCode(response.ErrorCode))
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: topic, Partition: index}
		fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], c.decompressor(), nil)
		if errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
			starts, _ := listOffsets(ctx, c.admin.ListStartOffsets, []string{topic})
			if next = starts[topic][index].Offset; next > offset {
				fetched.Err = nil
			}
		}
		switch {
		case fetched.Err != nil:
			return nil, 0, fetched.Err
		case len(fetched.Records) > 0:
			return fetched.Records[0], fetched.Records[0].Offset, nil
		case next <= offset:
			return nil, offset, nil
		}
		offset = next
	}
}

// decompressor is the client's own, which keeps to maxBatchBytes.
func (c *Cluster) decompressor() kgo.Decompressor {
	decompressor, _ := c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return decompressor
}
