package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// MoveLeaders gives the partitions other leaders.
func (k *Kafka) MoveLeaders(ctx context.Context) error {
	if k.Fake != nil {
		k.Fake.ShufflePartitionLeaders()
		return nil
	}
	topics, err := k.Admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return err
	}
	var rotated kadm.AlterPartitionAssignmentsReq
	topics.EachPartition(func(p kadm.PartitionDetail) {
		rotated.Assign(p.Topic, p.Partition, slices.Concat(p.Replicas[1:], p.Replicas[:1]))
	})
	if _, err := k.Admin.AlterPartitionAssignments(ctx, rotated); err != nil {
		return err
	}
	_, err = k.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, topics.TopicsSet())
	return err
}

// InSync fails unless every broker answers, and every replica has caught up.
func (k *Kafka) InSync(ctx context.Context) error {
	versions, versionsErr := k.Admin.ApiVersions(ctx)
	topics, err := k.Admin.ListTopicsWithInternal(ctx)
	if err = errors.Join(err, versionsErr); len(versions) != len(k.Addresses) {
		err = errors.Join(err, fmt.Errorf("%d brokers are up", len(versions)))
	}
	for _, broker := range versions {
		err = errors.Join(err, broker.Err)
	}
	topics.EachPartition(func(p kadm.PartitionDetail) {
		if len(p.ISR) < len(p.Replicas) {
			err = fmt.Errorf("partition %d of %s has a replica that is behind", p.Partition, p.Topic)
		}
	})
	return err
}
