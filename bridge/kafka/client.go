package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxBatchBytes is the most that one record batch may decompress to. Brokers take 1 MiB of
// compressed data by default.
const maxBatchBytes = 256 << 20

// client is a franz-go client that can be closed without waiting for dead brokers.
type client struct {
	*kgo.Client
	cancel context.CancelFunc
}

func (c *Cluster) newClient(options ...kgo.Opt) (*client, error) {
	ctx, cancel := context.WithCancel(context.Background())
	inner, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.WithContext(ctx),
		kgo.SeedBrokers(c.config.Brokers...),
		kgo.ClientID(c.bridge),
		kgo.DisableClientMetrics(),
		// Short enough that a refused connection is reported as such, not as the caller's timeout.
		kgo.RetryTimeout(2 * time.Second),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 10)) * 100 * time.Millisecond }),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MaxDecompressBatchBytes(maxBatchBytes),
	}, c.access, options)...)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("kafka cluster %s: %w", c.name, err)
	}
	return &client{inner, cancel}, nil
}

func (c *client) abort() {
	c.cancel()
	c.Close()
}
