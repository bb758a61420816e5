package natsio

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
)

// lagMeter asks the server about a route's consumer, on its own clock, unless another instance
// owns the route. The last figures stand while NATS is down, and their age goes on rising.
type lagMeter struct {
	*Source
	consumer string
	messages uint64
	oldest   time.Time
	maxAge   time.Duration
	known    bool
	looked   time.Time
}

func (m *lagMeter) run(ctx context.Context) {
	for pause := time.Millisecond; bridge.Sleep(ctx, bridge.UntilTick(pause)); {
		pause = bridge.BusyLagEvery
		if state, _ := m.monitor.Status(); state == bridge.Standby {
			m.monitor.WithdrawLag()
			continue
		}
		if m.measure(ctx) == nil {
			m.known = true
		}
		if !m.known {
			continue
		}
		age, headroom := time.Duration(0), math.Inf(1)
		if m.messages > 0 {
			age = max(time.Since(m.oldest), 0)
		} else {
			pause = bridge.IdleLagEvery
		}
		if m.maxAge > 0 {
			headroom = max(m.maxAge-age, 0).Seconds()
		}
		m.monitor.SetStreamLag(m.route.From.Stream, int64(m.messages), age)
		m.monitor.SetHeadroom(headroom)
	}
}

func (m *lagMeter) measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l, err := m.conn.link(ctx)
	if err != nil {
		return err
	}
	messages, from, err := m.unsettled(ctx, l)
	if err == nil && messages == 0 && time.Since(m.looked) < idleLookEvery {
		m.messages = 0
		return nil
	}
	_, info, lookErr := m.look(ctx) // this creates a stream that is missing
	if m.looked = time.Now(); err != nil || lookErr != nil {
		return errors.Join(err, lookErr)
	}
	var oldest *stored
	if messages > 0 {
		if oldest, err = l.next(ctx, info.Config.Name, m.route.From.Subject, from); err != nil {
			return err
		}
	}
	if m.messages, m.maxAge = 0, info.Config.MaxAge; oldest != nil {
		m.messages, m.oldest = messages, oldest.Time
	}
	return nil
}

// unsettled counts the route's messages, and returns a sequence that none of them is below.
func (m *lagMeter) unsettled(ctx context.Context, l *link) (messages, from uint64, err error) {
	var consumer *jetstream.ConsumerInfo
	if m.consumer != "" {
		consumer, _ = m.durables.info(ctx, l, m.consumer) // it may have been replaced
	}
	if consumer == nil {
		if consumer, _, err = m.durables.newest(ctx, l); err != nil {
			return 0, 0, err
		}
	}
	if consumer != nil {
		m.consumer = consumer.Name
		return consumer.NumPending + uint64(consumer.NumAckPending), max(consumer.AckFloor.Stream+1, consumer.Config.OptStartSeq), nil
	}
	// The route has never run, so all that it matches may lie ahead of it.
	stream, err := l.js.Stream(ctx, m.route.From.Stream)
	if err != nil {
		return 0, 0, err
	}
	if readsAll(&stream.CachedInfo().Config, m.route.From.Subject) {
		return stream.CachedInfo().State.Msgs, 1, nil
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(m.route.From.Subject))
	if err != nil {
		return 0, 0, err
	}
	for _, count := range info.State.Subjects {
		messages += count
	}
	return messages, 1, nil
}
