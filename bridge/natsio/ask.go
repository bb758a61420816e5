package natsio

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
	"kanat/routes"
)

// Ask returns a route's [bridge.Ask].
func (c *Conn) Ask(route *routes.Route) bridge.Ask {
	return func(ctx context.Context, m *bridge.Message) (*bridge.Reply, error) {
		l, err := c.link(ctx)
		if err != nil {
			return nil, err
		}
		var e envelope
		if checkCore(l, &e, m); m.Fault != nil {
			return nil, nil
		}
		allowed, deny := context.WithCancelCause(ctx)
		defer deny(nil)
		defer c.denials.listeners.add(func(d denial) {
			if d.publish && d.subject == m.Out.Target {
				deny(errDenied(d.cause))
			}
		})()
		waiting, cancel := context.WithTimeout(allowed, route.To.Timeout.Duration)
		defer cancel()
		switch answer, err := l.RequestMsgWithContext(waiting, new(coreMessage(&e, m))); {
		case err == nil:
			return newReply(answer), nil
		case errors.Is(err, nats.ErrNoResponders):
			return &bridge.Reply{Outcome: bridge.NoResponder}, nil
		case allowed.Err() != nil:
			return nil, context.Cause(allowed)
		}
		// With the connection the reply is lost too, but the service may have had the request.
		return &bridge.Reply{Outcome: bridge.Timeout}, nil
	}
}

func newReply(answer *nats.Msg) *bridge.Reply {
	var m bridge.Message
	Unwrap(&m, answer.Header, answer.Data)
	reply := &bridge.Reply{Outcome: bridge.OK, Value: m.Value, Headers: m.Headers}
	for _, name := range []string{bridge.ErrorHeader, bridge.ErrorCodeHeader} {
		if values := answer.Header[name]; len(values) > 0 {
			if reply.Headers = append(reply.Headers, bridge.Header{Name: name, Value: []byte(values[0])}); name == bridge.ErrorHeader {
				reply.Outcome = bridge.Refused
			}
		}
	}
	return reply
}
