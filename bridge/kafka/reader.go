package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
)

const (
	maxBatch      = 16384
	fewPartitions = 64
	// idleAfter is when a fetch gives up, so that an idle route still looks after its sink.
	idleAfter = 4 * time.Second
	// burstEndsAfter is when the first one does, so that the memory of a burst is let go.
	burstEndsAfter = 250 * time.Millisecond
	// reopenAfter is when a partition that franz-go could not read gets a new client.
	reopenAfter = 10 * time.Second
)

// reader turns a lane's records into messages.
type reader struct {
	lane    *lane
	client  *client
	budget  *budget
	batch   []bridge.Message
	headers []bridge.Header
	reopen  time.Time
}

func newReader(l *lane) (*reader, error) {
	offsets := map[string]map[int32]kgo.Offset{}
	for key, p := range l.partitions {
		if offsets[key.topic] == nil {
			offsets[key.topic] = map[int32]kgo.Offset{}
		}
		offsets[key.topic][key.index] = kgo.NoResetOffset().At(p.Settled.Offset + 1).WithEpoch(p.Settled.Epoch)
	}
	r := &reader{lane: l, budget: &budget{claim: bridge.Claim{Budget: &l.source.cluster.memory}}}
	options := []kgo.Opt{
		kgo.ConsumePartitions(offsets),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(firstFetchBytes),
		kgo.FetchMaxPartitionBytes(firstFetchBytes),
		kgo.WithHooks(r.budget),
	}
	// A fetch session keeps a partition's first, small limit until it has been read from, which starves
	// one of larger batches. Only many partitions make a session worth that.
	if len(l.partitions) <= fewPartitions {
		options = append(options, kgo.DisableFetchSessions())
	}
	var err error
	r.client, err = l.source.cluster.newClient(options...)
	return r, err
}

func (r *reader) fetch(ctx context.Context) ([]bridge.Message, error) {
	if !r.reopen.IsZero() && time.Now().After(r.reopen) {
		return nil, bridge.ErrReopen
	}
	wait := bridge.UntilTick(idleAfter)
	if clear(r.batch); len(r.batch) > 0 {
		wait = burstEndsAfter
	}
	r.headers = bridge.Reuse(r.headers, len(r.headers))
	polling, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	fetches := r.client.PollRecords(polling, maxBatch)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	r.batch = bridge.Reuse(r.batch[:0], fetches.NumRecords())
	r.budget.resize(r.client.Client, len(r.lane.partitions), fetches.NumRecords() == 0)
	unidentified := map[string]kadm.TopicID{}
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for _, fetched := range topic.Partitions {
				p := r.lane.partitions[partitionKey{topic.Topic, fetched.Partition}]
				switch {
				case p == nil: // the idle timeout
					continue
				case errors.Is(fetched.Err, kerr.OffsetOutOfRange):
					r.lane.source.outOfRange[p.ID] = true
					return nil, fmt.Errorf("%s no longer has the next offset: %w", &p.Cursor, bridge.ErrReopen)
				case len(fetched.Records) == 0:
				case topic.TopicID == kadm.TopicID{}:
					unidentified[topic.Topic] = p.topicID
				case topic.TopicID != p.topicID:
					return nil, fmt.Errorf("topic %s was recreated: %w", topic.Topic, bridge.ErrReopen)
				}
				r.add(p, fetched)
			}
		}
	}
	return r.batch, r.identify(ctx, unidentified)
}

func (r *reader) close() {
	r.client.abort()
	r.budget.claim.Close()
}

// identify makes sure, before Kafka 3.1 where fetches go by name, that no topic was recreated.
func (r *reader) identify(ctx context.Context, topics map[string]kadm.TopicID) error {
	for name, id := range topics {
		if layout, err := r.lane.source.cluster.Layout(ctx, name); err != nil || layout.Topics[name].ID != id {
			return fmt.Errorf("topic %s may have been recreated: %w", name, errors.Join(err, bridge.ErrReopen))
		}
	}
	return nil
}

func (r *reader) add(p *partition, fetched kgo.FetchPartition) {
	monitor := r.lane.source.monitor
	if loss, truncated := errors.AsType[*kgo.ErrDataLoss](fetched.Err); truncated {
		monitor.Gap(fmt.Errorf("kafka lost offsets %d to %d of %s after they were read; going on from %[1]d",
			loss.ResetTo, loss.ConsumedTo-1, &p.Cursor))
	} else if fetched.Err != nil {
		monitor.HoldPartition(&p.Cursor, fmt.Errorf("read %s: %w", &p.Cursor, fetched.Err))
		if r.reopen.IsZero() {
			r.reopen = time.Now().Add(reopenAfter)
		}
	}
	for _, record := range fetched.Records {
		r.batch = append(r.batch, bridge.Message{})
		r.headers = p.fill(&r.batch[len(r.batch)-1], record, r.headers)
	}
}

// fill turns an empty message into a record's, with its headers appended to those of others.
func (p *partition) fill(m *bridge.Message, record *kgo.Record, headers []bridge.Header) []bridge.Header {
	m.Cursor, m.Position, m.Path = &p.Cursor, bridge.Position{Epoch: record.LeaderEpoch, Offset: record.Offset}, p.path
	if m.Key, m.Value, m.Time = record.Key, record.Value, record.Timestamp; record.Attrs.IsControl() {
		m.Outcome = bridge.Marker
	}
	first := len(headers)
	for _, header := range record.Headers {
		if header.Key == bridge.PathHeader {
			m.Path = p.path.Resume(string(header.Value))
		} else {
			headers = append(headers, bridge.Header{Name: header.Key, Value: header.Value})
		}
	}
	m.Headers = headers[first:len(headers):len(headers)]
	return headers
}
