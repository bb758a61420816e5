package kafka

import (
	"hash/crc32"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
)

// partitioner sends a key to the partition that other producers of the topic would. A checkpoint, or
// a record without a key, brings its own number; see [keylessPartition].
type partitioner struct{ keyed kgo.Partitioner }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	keyed := p.keyed.ForTopic(topic)
	return kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(record *kgo.Record, partitions int) int {
			if record.Key == nil || topic == routes.CheckpointTopic {
				return int(record.Partition) % partitions
			}
			return keyed.Partition(record, partitions)
		}
	}).ForTopic(topic)
}

// keylessPartition keeps together, and so in order, the records without a key that came from one
// partition or, if they began in NATS, on one subject.
func keylessPartition(m *bridge.Message) int32 {
	lane := m.Subject
	if last := strings.LastIndexByte(m.Origin, '/'); last > 0 {
		lane = m.Origin[:last]
	}
	return int32(xxhash.Sum64String(lane) >> 33)
}

func keyPartitioner(hash routes.Partitioner) kgo.Partitioner {
	if hash == routes.CRC32 {
		return kgo.StickyKeyPartitioner(func(key []byte, partitions int) int { return int(crc32.ChecksumIEEE(key) % uint32(partitions)) })
	}
	return kgo.StickyKeyPartitioner(nil) // murmur2
}

func compression(name routes.Compression) kgo.CompressionCodec {
	return map[routes.Compression]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[name]
}
