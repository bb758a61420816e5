package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kanat/bridge"
	"kanat/bridge/natsio"
	"kanat/routes"
)

// Peek returns the newest message of a route's stream or of each of its topics, and moves nothing.
// With only, it looks at that one topic or subject.
func (c *Console) Peek(ctx context.Context, route *routes.Route, only string) ([]bridge.Message, error) {
	if from := route.From; from.Stream != "" {
		if only != "" {
			from.Subject = only
		}
		newest, _, err := c.nats.Newest(ctx, &from)
		return newest, err
	} else if from.Kafka == "" {
		return nil, nil // Core NATS keeps nothing
	}
	layout, err := c.clusters[route.From.Kafka].Layout(ctx)
	if err != nil {
		return nil, err
	}
	topics := slices.Collect(maps.Keys(layout.Family(&route.From)))
	return c.clusters[route.From.Kafka].Newest(ctx, slices.DeleteFunc(topics, func(topic string) bool { return only != "" && topic != only }))
}

// Try takes messages through a route's stages, and writes nothing. It returns what they become,
// with the Out.Headers that their destination would get.
func (c *Console) Try(ctx context.Context, route *routes.Route, messages []bridge.Message) ([]bridge.Message, error) {
	built, err := c.unmonitored(route)
	if err != nil {
		return nil, err
	}
	if messages, err = built.Process(ctx, messages); err != nil {
		return nil, fmt.Errorf("the route would be held: %w", err)
	}
	for i := 0; i < len(messages) && route.To.Kafka == ""; i++ {
		m := &messages[i]
		header := natsio.Preview(m)
		m.Out.Headers = nil
		for _, name := range slices.Sorted(maps.Keys(header)) {
			for _, value := range header[name] {
				m.Out.Headers = append(m.Out.Headers, bridge.Header{Name: name, Value: append([]byte{}, value...)})
			}
		}
	}
	built.Expire(messages)
	return messages, nil
}
