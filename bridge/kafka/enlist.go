package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// enlist adds a commit of offsets to the open transaction. It goes under the term's member id, so
// the coordinator refuses it once the partitions have another owner.
func (p *producer) enlist(ctx context.Context, transactionalID string, t *term, commit *kmsg.OffsetCommitRequest) error {
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: transactionalID, ProducerID: id, ProducerEpoch: epoch, Group: commit.Group}).RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("add consumer group %s to the transaction: %w", commit.Group, err)
	}
	request := &kmsg.TxnOffsetCommitRequest{TransactionalID: transactionalID, ProducerID: id, ProducerEpoch: epoch, Group: commit.Group, MemberID: commit.MemberID}
	for _, topic := range commit.Topics {
		offsets := kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Topic}
		for _, each := range topic.Partitions {
			offsets.Partitions = append(offsets.Partitions,
				kmsg.TxnOffsetCommitRequestTopicPartition{Partition: each.Partition, Offset: each.Offset, LeaderEpoch: each.LeaderEpoch, Metadata: each.Metadata})
		}
		request.Topics = append(request.Topics, offsets)
	}
	return t.asMember(ctx, func(ctx context.Context, generation int32) error {
		request.Generation = generation
		response, err := request.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
		return err
	})
}
