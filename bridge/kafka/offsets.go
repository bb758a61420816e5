package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"kanat/routes"
)

// committed returns a group's offsets; a group that does not exist has none.
func (c *Cluster) committed(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := c.admin.FetchOffsets(kadm.RequireStable(ctx), group)
	if err == nil {
		err = offsets.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of consumer group %s: %w", group, err)
	}
	return offsets, nil
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// listOffsets returns what it could list even when it fails for some partitions.
func listOffsets(ctx context.Context, list offsetLister, topics []string) (kadm.ListedOffsets, error) {
	if len(topics) == 0 {
		return nil, nil // to kadm, no topics means all
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := list(ctx, topics...)
	if err == nil {
		err = offsets.Error()
	}
	if err != nil {
		return offsets, fmt.Errorf("list offsets: %w", err)
	}
	return offsets, nil
}

// offsetsAt returns where a start points in each partition, or nil for the earliest.
func (c *Cluster) offsetsAt(ctx context.Context, start routes.Start, topics []string) (kadm.ListedOffsets, error) {
	switch {
	case start.Latest:
		return listOffsets(ctx, c.admin.ListCommittedOffsets, topics)
	case start.Time.IsZero():
		return nil, nil
	}
	return listOffsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		// A negative time would be taken for one of the protocol's special values.
		return c.admin.ListOffsetsAfterMilli(ctx, max(start.Time.UnixMilli(), 0), topics...)
	}, topics)
}

func lookup(offsets kadm.ListedOffsets, p *partition) (int64, bool) {
	listed, found := offsets.Lookup(p.Topic, p.Partition)
	if !found || listed.Err != nil || listed.Offset < 0 {
		return 0, false
	}
	return listed.Offset, true
}
