package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/routes"
)

const (
	// transactionTimeout is the longest that a dead owner can keep read_committed readers waiting.
	transactionTimeout = 10 * time.Second
	abortTimeout       = time.Second
)

// producer writes records with their checkpoint. After a failure that is not a [refusal], it is
// good only for closing.
type producer struct {
	client        *client
	transactional bool

	promised sync.WaitGroup
	failed   map[*kgo.Record]error
	// failure is the first one; those after it may only follow from it.
	failure error
}

// refusal is Kafka's final word on a record, or on one of the records batched with it.
type refusal struct{ error }

// newProducer fences every earlier producer of the same transactional id, if there is one.
func (c *Cluster) newProducer(ctx context.Context, to *routes.To, transactionalID string, batchLimit func(string) int32, more ...kgo.Opt) (*producer, error) {
	options := []kgo.Opt{
		// Nothing leaves before all is buffered, so a failed record fails all behind it in its partition.
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchMaxBytesFn(batchLimit),
		kgo.RecordPartitioner(partitioner{keyPartitioner(to.Partitioner)}),
		kgo.ProducerBatchCompression(compression(to.Compression)),
		// With a limit, a broker's own reason surfaces before the caller's timeout does.
		kgo.RecordRetries(8),
	}
	if transactionalID != "" {
		options = append(options, kgo.TransactionalID(transactionalID), kgo.TransactionTimeout(transactionTimeout),
			kgo.ConcurrentTransactionsBackoff(2*time.Millisecond))
	}
	client, err := c.newClient(append(options, more...)...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if _, _, err = client.ProducerID(ctx); err == nil {
		return &producer{client: client, transactional: transactionalID != ""}, nil
	}
	if client.abort(); transactionalID != "" {
		return nil, c.errNoTransactions(transactionalID, err)
	}
	return nil, c.unreachable(err)
}

func (c *Cluster) errNoTransactions(id string, err error) error {
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return fmt.Errorf("kafka cluster %s denies transactions; grant Write and Describe on the TransactionalId %s, "+
			"or set delivery: at_least_once", c.name, id)
	}
	return fmt.Errorf("start transactions in kafka cluster %s: %w; for a cluster that has none, set delivery: at_least_once", c.name, err)
}

// write stores the records and the checkpoints: together in a transaction, or else the checkpoints last.
// If there is an enlist, it adds more to the transaction.
func (p *producer) write(ctx context.Context, records, checkpoints []kgo.Record, enlist func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	p.failed, p.failure = nil, nil
	if p.transactional {
		if err := p.client.BeginTransaction(); err != nil {
			return err
		}
	}
	if p.buffer(records); !p.transactional {
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
	p.buffer(checkpoints)
	err := p.flush(ctx)
	if err == nil && enlist != nil {
		err = enlist(ctx)
	}
	switch {
	case !p.transactional:
		return err
	case err == nil:
		return p.client.EndTransaction(ctx, kgo.TryCommit)
	}
	// Readers would otherwise wait for the next fence, or for the timeout.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	if abortErr := p.client.EndTransaction(ctx, kgo.TryAbort); abortErr != nil {
		if refused, ok := errors.AsType[refusal](err); ok {
			return fmt.Errorf("abort after %w: %w", refused.error, abortErr)
		}
	}
	return err
}

func (p *producer) buffer(records []kgo.Record) {
	promise := p.note
	p.promised.Add(len(records))
	for i := range records {
		p.client.Produce(context.Background(), &records[i], promise)
	}
}

func (p *producer) note(record *kgo.Record, err error) {
	defer p.promised.Done()
	if err == nil {
		return
	}
	if p.failure == nil {
		p.failed, p.failure = map[*kgo.Record]error{}, fmt.Errorf("topic %s: %w", record.Topic, err)
		if record.Topic != routes.CheckpointTopic && isFinal(err) {
			p.failure = refusal{p.failure}
		}
	}
	p.failed[record] = err
}

func isFinal(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) ||
		errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp)
}

// flush returns only when every record has its outcome.
func (p *producer) flush(ctx context.Context) error {
	err := p.client.Flush(ctx)
	if err != nil {
		p.client.abort()
	}
	if p.promised.Wait(); err != nil {
		return fmt.Errorf("the brokers did not confirm the records: %w", err)
	}
	return p.failure
}

// storedInOrder yields the records of a failed write that are in Kafka for good, and follow none
// in their partition that will be sent again.
func (p *producer) storedInOrder(records []kgo.Record) iter.Seq[int] {
	return func(yield func(int) bool) {
		broken := map[partitionKey]bool{}
		for i := 0; i < len(records) && !p.transactional; i++ {
			partition := partitionKey{records[i].Topic, records[i].Partition}
			if err := p.failed[&records[i]]; err != nil {
				// Records go on behind a refused one only if franz-go refused it alone, and for good.
				broken[partition] = broken[partition] || !isFinal(err)
			} else if !broken[partition] && !yield(i) {
				return
			}
		}
	}
}
