package kafka

import (
	"sync"

	"kanat/bridge"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// laneBytes is the memory that one round of fetches may take once decoded. A lane holds two:
	// the one being written and the next.
	laneBytes = 8 << 20
	// recordOverhead is what a record costs in memory beside its bytes.
	recordOverhead  = 550
	firstFetchBytes = bridge.LeastShare
)

// budget sizes fetches by what they cost in memory. Kafka's limits count compressed bytes, and
// small or repetitive records can take a hundred times as much.
type budget struct {
	mu            sync.Mutex
	wire, decoded int
	largestBatch  int
	brokers       map[int32]bool
	claim         bridge.Claim
}

// OnFetchBatchRead implements [kgo.HookFetchBatchRead].
func (b *budget) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.brokers == nil {
		b.brokers = map[int32]bool{}
	}
	b.brokers[broker.NodeID] = true
	b.wire += batch.CompressedBytes
	b.largestBatch = max(b.largestBatch, batch.CompressedBytes)
	b.decoded += batch.UncompressedBytes + batch.NumRecords*recordOverhead
}

// resize applies what the latest fetches showed. Spreading a fetch over several partitions gives
// the key-gated publisher more keys to keep in flight.
func (b *budget) resize(client *kgo.Client, partitions int, idle bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if idle {
		b.claim.Close()
	}
	if b.decoded < firstFetchBytes {
		return
	}
	const spread, batchHeadroom = 8, 32 << 10
	perBroker := max(b.claim.Share(b.decoded, laneBytes)*b.wire/b.decoded/len(b.brokers), 4<<10)
	// A partition whose next batch is over its share gets nothing, unless it is first in the answer.
	perPartition := min(perBroker, max(perBroker/min(partitions, spread), b.largestBatch+batchHeadroom))
	client.UpdateFetchMaxBytes(int32(perBroker), int32(perPartition))
	b.wire, b.decoded, b.largestBatch = 0, 0, 0
}
