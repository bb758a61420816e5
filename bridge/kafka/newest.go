package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
)

// maxLookBack is how many offsets a search for a committed record goes back from a partition's end.
const maxLookBack = 1 << 16

// Newest returns the newest committed record of each topic that has one, and moves no position.
func (c *Cluster) Newest(ctx context.Context, topics []string) ([]bridge.Message, error) {
	starts, startsErr := listOffsets(ctx, c.admin.ListStartOffsets, topics)
	ends, endsErr := listOffsets(ctx, c.admin.ListCommittedOffsets, topics)
	if err := errors.Join(startsErr, endsErr); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	newest := map[string]bridge.Message{}
	var group errgroup.Group
	group.SetLimit(maxPeeks)
	ends.Each(func(end kadm.ListedOffset) {
		group.Go(func() error {
			record, err := c.lastRecord(ctx, end.Topic, end.Partition, starts[end.Topic][end.Partition].Offset, end.Offset)
			if err != nil {
				return fmt.Errorf("read the end of topic %s: %w", end.Topic, err)
			}
			mu.Lock()
			defer mu.Unlock()
			if known, found := newest[end.Topic]; record != nil && (!found || record.Timestamp.After(known.Time)) {
				p, m := &partition{Cursor: bridge.Cursor{Cluster: c.name, Topic: end.Topic, Partition: end.Partition}}, bridge.Message{}
				p.fill(&m, record, nil)
				newest[end.Topic] = m
			}
			return nil
		})
	})
	err := group.Wait()
	return slices.SortedFunc(maps.Values(newest), func(a, b bridge.Message) int { return strings.Compare(a.Cursor.Topic, b.Cursor.Topic) }), err
}

// lastRecord looks ever further back, past markers and aborted records.
func (c *Cluster) lastRecord(ctx context.Context, topic string, index int32, start, end int64) (last *kgo.Record, _ error) {
	if start >= end {
		return nil, nil
	}
	log, err := c.openLog(ctx, topic, index)
	for stretch := int64(2); err == nil && last == nil && end > start && stretch <= maxLookBack; stretch *= 8 {
		from := max(start, end-stretch)
		for offset := from; err == nil && offset < end; {
			var records []*kgo.Record
			var next int64
			if records, next, err = log.read(ctx, offset, 1<<20); len(records) > 0 {
				last = records[len(records)-1]
			}
			if next <= offset {
				break
			}
			offset = next
		}
		end = from
	}
	return last, err
}

// End returns the offset after a partition's last record.
func (c *Cluster) End(ctx context.Context, topic string, index int32) (int64, error) {
	ends, err := listOffsets(ctx, c.admin.ListEndOffsets, []string{topic})
	return ends[topic][index].Offset, err
}
