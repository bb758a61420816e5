package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"kanat/bridge"
)

// subscription is a goroutine that sends one topic to one client.
type subscription struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (s *subscription) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *session) subscribe(r request) error {
	stream, err := s.settings.streamOf(r.Topic, s.rights.Read)
	if err != nil {
		return err
	}
	if len(s.subscriptions) >= s.settings.Limits.Subscriptions {
		maps.DeleteFunc(s.subscriptions, func(_ string, sub *subscription) bool { return sub.ended() })
	}
	current := s.subscriptions[r.Topic]
	if limit := s.settings.Limits.Subscriptions; current == nil && len(s.subscriptions) >= limit {
		return clientError{subscriptionLimit, fmt.Sprintf("a connection has at most %d subscriptions", limit)}
	} else if current != nil && r.After == nil && !current.ended() {
		s.send(frame{Type: "subscribed", Topic: r.Topic}.bytes())
		return nil
	}
	end, err := s.settings.streams.End(s.ctx, stream)
	if err != nil {
		return err
	}
	place := end
	if r.After != nil {
		if place.Seq = *r.After; place.Seq > end.Seq {
			return clientError{rejected, "after is past the stream's end, so the stream is a new one; subscribe with after 0"}
		}
	}
	s.drop(r.Topic)
	feed, leave := s.server.join(r.Topic, end, place.Seq)
	ctx, cancel := context.WithCancel(s.ctx)
	sub := &subscription{cancel, make(chan struct{})}
	s.subscriptions[r.Topic] = sub
	s.server.metrics.subscriptions.Inc()
	s.send(frame{Type: "subscribed", Topic: r.Topic, SeqNo: &place.Seq}.bytes())
	s.work.Go(func() {
		err := s.deliver(ctx, feed, place)
		leave()
		s.server.metrics.subscriptions.Dec()
		if close(sub.done); ctx.Err() == nil {
			s.refuse(request{Topic: r.Topic}, err)
		}
	})
	return nil
}

// drop returns once no more of a topic will be sent.
func (s *session) drop(topic string) {
	if sub := s.subscriptions[topic]; sub != nil {
		sub.cancel()
		<-sub.done
		delete(s.subscriptions, topic)
	}
}

func (s *session) deliver(ctx context.Context, feed *feed, place bridge.Place) error {
	pass := func(it item) {
		// From 0, a client wants whatever there is.
		if place.Seq > 0 && place.Seq < it.removed {
			s.refuse(request{Topic: feed.key.topic}, clientError{gap, "the stream no longer has all that was asked for; going on with what it has"})
		}
		if place.Seq = it.seq; it.frame != nil {
			s.send(it.frame)
			s.server.metrics.messages.Inc()
		}
	}
	alone := func(entries []bridge.Entry) bool {
		for i := 0; i < len(entries) && ctx.Err() == nil; i++ {
			pass(newItem(feed.key.topic, entries[i]))
		}
		return ctx.Err() == nil && !feed.keeps(place.Seq)
	}
	for {
		it, err := feed.next(ctx, place.Seq)
		if err == nil {
			pass(it)
		} else if errors.Is(err, errBehind) {
			err = s.server.follow(ctx, feed.key.topic, place, alone)
		}
		if err != nil {
			return err
		}
	}
}
