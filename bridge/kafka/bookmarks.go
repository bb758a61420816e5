package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/routes"
)

// Only closed segments are compacted, and the default of 1 GiB would take long to search.
const checkpointSegmentBytes = "67108864"

func (c *Cluster) createCheckpointTopic(ctx context.Context, layout Layout) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	replicas := int16(min(layout.Brokers, 3))
	settings := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new(checkpointSegmentBytes)}
	_, err := c.admin.CreateTopic(ctx, 1, replicas, settings, routes.CheckpointTopic)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return fmt.Errorf("topic %s is missing or hidden in kafka cluster %s, and creating it failed: %w; Kanat needs Read and Write on it; "+
		"to create it by hand: kafka-topics.sh --bootstrap-server %s --create --topic %[1]s --partitions 1 --replication-factor %[5]d "+
		"--config cleanup.policy=compact --config segment.bytes=%s",
		routes.CheckpointTopic, c.name, err, c.config.Brokers[0], replicas, checkpointSegmentBytes)
}

// lastCheckpoints returns the newest committed value of each key that has one. It searches back from
// the end in ever longer stretches.
func (c *Cluster) lastCheckpoints(ctx context.Context, keys ...string) (map[string][]byte, error) {
	topics := []string{routes.CheckpointTopic}
	starts, startsErr := listOffsets(ctx, c.admin.ListStartOffsets, topics)
	ends, endsErr := listOffsets(ctx, c.admin.ListEndOffsets, topics)
	log, err := c.openLog(ctx, routes.CheckpointTopic, 0)
	if err = errors.Join(startsErr, endsErr, err); err != nil {
		return nil, err
	}
	log.raw = true
	wanted := map[string]bool{}
	for _, key := range keys {
		wanted[key] = true
	}
	start, end := starts[log.topic][0].Offset, ends[log.topic][0].Offset
	for stretch := int64(256 + len(keys)); ; stretch *= 8 {
		from := max(start, end-stretch)
		if values, err := log.lastCommitted(ctx, wanted, from, end); err != nil || len(values) == len(wanted) || from == start {
			return values, err
		}
	}
}

// lastCommitted follows the markers itself. As a read_committed reader it would have to wait for
// every other route's open transaction. The keys must all be one route's.
func (l *log) lastCommitted(ctx context.Context, wanted map[string]bool, from, end int64) (map[string][]byte, error) {
	committed, open, producer := map[string][]byte{}, map[string][]byte{}, int64(-1)
	for from < end {
		records, next, err := l.read(ctx, from, 4<<20)
		if err != nil {
			return nil, err
		}
		if next <= from {
			return nil, fmt.Errorf("the log ends at offset %d, not yet at %d", from, end)
		}
		for _, record := range records {
			switch control := record.Attrs.IsControl(); {
			case control && record.ProducerID == producer:
				var marker kmsg.ControlRecordKey
				if err := marker.ReadFrom(record.Key); err != nil {
					return nil, err
				}
				if marker.Type == kmsg.ControlRecordKeyTypeCommit {
					maps.Copy(committed, open)
				}
				clear(open)
			case control || !wanted[string(record.Key)]:
			case record.Attrs.IsTransactional():
				open[string(record.Key)], producer = bytes.Clone(record.Value), record.ProducerID
			default:
				committed[string(record.Key)] = bytes.Clone(record.Value)
			}
		}
		from = next
	}
	if len(open) > 0 {
		return nil, errors.New("a transaction of the route's last owner is still open")
	}
	return committed, nil
}
