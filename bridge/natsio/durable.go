package natsio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

const (
	// maxUnacked bounds a lane's memory where messages are so small that bytes do not.
	maxUnacked = 16384

	codeMaxAckPendingTooHigh jetstream.ErrorCode = 10121
)

// durables are a route's consumers on its stream, named by a prefix and a rising number. There is
// one, except while it is being replaced. An owner deletes only lower numbers than its own, so a
// former owner that wakes up can neither steal deliveries nor leave an interest stream unread.
type durables struct{ stream, prefix string }

func (c *Conn) durables(route *routes.Route) durables {
	return durables{stream: route.From.Stream, prefix: c.config().Name + "~" + route.ID + "~"}
}

func (d durables) name(number int) string { return d.prefix + strconv.Itoa(number) }

// newest returns the consumer with the highest number, or nil, and all the numbers in use.
func (d durables) newest(ctx context.Context, l *link) (*jetstream.ConsumerInfo, []int, error) {
	stream, err := l.js.Stream(ctx, d.stream)
	if err != nil {
		return nil, nil, err
	}
	var numbers []int
	names := stream.ConsumerNames(ctx)
	for name := range names.Name() {
		digits, ours := strings.CutPrefix(name, d.prefix)
		if number, err := strconv.Atoi(digits); ours && err == nil {
			numbers = append(numbers, number)
		}
	}
	if names.Err() != nil || len(numbers) == 0 {
		return nil, nil, names.Err()
	}
	info, err := d.info(ctx, l, d.name(slices.Max(numbers)))
	return info, numbers, err
}

func (d durables) info(ctx context.Context, l *link, name string) (*jetstream.ConsumerInfo, error) {
	consumer, err := l.js.Consumer(ctx, d.stream, name)
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	return consumer.CachedInfo(), nil
}

// place returns a consumer whose next delivery is no later than the first message past a mark.
func (d durables) place(ctx context.Context, l *link, stream *jetstream.StreamInfo, mark bridge.Mark, guard bridge.Guard) (*jetstream.ConsumerInfo, error) {
	current, numbers, err := d.newest(ctx, l)
	if err = errors.Join(err, guard(ctx)); err != nil {
		return nil, err
	}
	// The server delivers a tenth faster with no filter to match. Where reading removes nothing, the
	// lane can as well pass over whatever a later change to the stream lets in.
	if stream.Config.Retention == jetstream.LimitsPolicy && readsAll(&stream.Config, mark.Filter) {
		mark.Filter = ""
	}
	config := jetstream.ConsumerConfig{
		Description:   "Kanat's place in the stream; Kanat replaces it as needed",
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: mark.Seq + 1,
		AckPolicy: jetstream.AckAllPolicy, FilterSubject: mark.Filter, MaxAckPending: maxUnacked,
	}
	if current != nil && isAt(current, mark) {
		return current, d.delete(ctx, l, slices.DeleteFunc(numbers, func(n int) bool { return d.name(n) == current.Name }))
	}
	config.Durable = d.name(slices.Max(append(numbers, 0)) + 1)
	if current != nil && stream.Config.Retention == jetstream.InterestPolicy {
		// nats-server 2.12 can keep for ever what lies below a consumer's start, so it is read and acknowledged.
		config.OptStartSeq = min(config.OptStartSeq, max(current.AckFloor.Stream+1, current.Config.OptStartSeq))
	}
	if stream.Config.Retention == jetstream.WorkQueuePolicy {
		// A work queue keeps its messages without a consumer, and allows only one, of this kind.
		config.DeliverPolicy, config.OptStartSeq, config.AckPolicy = jetstream.DeliverAllPolicy, 0, jetstream.AckExplicitPolicy
		if err := d.delete(ctx, l, numbers); err != nil {
			return nil, err
		}
	}
	created, err := l.js.CreateConsumer(ctx, d.stream, config)
	if codeOf(err) == codeMaxAckPendingTooHigh || stream.Config.ConsumerLimits.MaxAckPending > 0 && err != nil {
		config.MaxAckPending = 0 // the server then takes its limit
		created, err = l.js.CreateConsumer(ctx, d.stream, config)
	}
	if err != nil {
		return nil, fmt.Errorf("create consumer %s: %w", config.Durable, err)
	}
	return created.CachedInfo(), d.delete(ctx, l, numbers)
}

// isAt reports whether a consumer is at rest near a mark, and has passed nothing beyond it.
func isAt(consumer *jetstream.ConsumerInfo, mark bridge.Mark) bool {
	return consumer.Config.FilterSubject == mark.Filter && consumer.NumAckPending == 0 && consumer.NumWaiting == 0 &&
		consumer.Delivered.Stream <= mark.Seq && mark.Seq-consumer.Delivered.Stream <= maxUnacked && consumer.Config.OptStartSeq <= mark.Seq+1
}

func (d durables) delete(ctx context.Context, l *link, numbers []int) error {
	for _, number := range numbers {
		if err := l.js.DeleteConsumer(ctx, d.stream, d.name(number)); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return fmt.Errorf("delete consumer %s: %w", d.name(number), err)
		}
	}
	return nil
}
