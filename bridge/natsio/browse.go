package natsio

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// browse reads a stream through a consumer that acknowledges nothing, and lasts until done is called.
// Any replica may serve it, so it can be behind the leader, but leaves nothing out.
func (l *link) browse(ctx context.Context, stream string, config jetstream.ConsumerConfig, window int) (_ *puller, done func(), _ error) {
	config.AckPolicy, config.MemoryStorage, config.Replicas = jetstream.AckNonePolicy, true, 1
	if config.OptStartSeq > 0 {
		config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
	}
	consumer, err := l.js.CreateConsumer(ctx, stream, config)
	if err != nil {
		return nil, nil, err
	}
	pull, err := newPuller(l, consumer.CachedInfo(), window, context.Context.Err)
	return pull, func() {
		pull.close()
		// No one waits for the answer: the server also removes an idle consumer by itself.
		_ = l.PublishRequest(l.api+"CONSUMER.DELETE."+stream+"."+pull.consumer.Name, l.NewInbox(), nil)
	}, err
}
