package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"kanat/bridge"
	"kanat/bridge/natsio"
	"kanat/routes"
)

// Console gives an operator's commands the brokers of a config. It needs no running daemon, and
// connects only to what a command asks about.
type Console struct{ *systems }

// NewConsole reads the files that the config names.
func NewConsole(config *routes.Config) (*Console, error) {
	systems, err := newSystems(config, slog.New(slog.DiscardHandler), bridge.NewMetrics(prometheus.NewRegistry(), ""), nil)
	if err != nil {
		return nil, err
	}
	systems.readOnly = true
	return &Console{systems}, nil
}

// Close drops the connections.
func (c *Console) Close() {
	for _, library := range c.libraries {
		library.Close()
	}
	c.close(nil)
}

// Letters opens the dead letters.
func (c *Console) Letters(ctx context.Context) (*natsio.Letters, error) {
	return c.nats.OpenLetters(ctx)
}

func (c *Console) unmonitored(route *routes.Route) (*bridge.Route, error) {
	return c.stages(route, c.metrics.Monitor(route.Name, slog.New(slog.DiscardHandler)))
}

// Holds lists where a route stands at bad messages.
func (c *Console) Holds(ctx context.Context, route *routes.Route) ([]bridge.Hold, error) {
	return c.nats.Holds(route)(ctx, slices.Clone)
}

// Skip lets the bad messages at a hold become dead letters, up to the source's present end.
func (c *Console) Skip(ctx context.Context, route *routes.Route, hold bridge.Hold) (err error) {
	var end int64
	if route.From.Kafka != "" {
		end, err = c.clusters[route.From.Kafka].End(ctx, hold.Topic, hold.Partition)
	} else {
		_, end, err = c.nats.Newest(ctx, &route.From)
	}
	if err != nil {
		return fmt.Errorf("find the end of the source: %w", err)
	}
	_, err = c.nats.Holds(route)(ctx, func(holds []bridge.Hold) []bridge.Hold {
		if i := slices.Index(holds, hold); i >= 0 {
			holds[i].SkipBelow = end
		}
		return holds
	})
	return err
}
