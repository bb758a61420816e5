package daemon

import (
	"context"
	"fmt"
	"slices"

	"kanat/bridge"
	"kanat/bridge/natsio"
	"kanat/routes"
)

// Replay sends the chosen letters through their routes as the config now has them. A dry run takes
// them only through the stages.
func (c *Console) Replay(ctx context.Context, chosen natsio.Selection, dryRun bool, report func(natsio.Verdict)) error {
	letters, err := c.Letters(ctx)
	if err != nil {
		return err
	}
	ids := map[string]bool{}
	known := func(id string) bool {
		return slices.ContainsFunc(c.config.SortedRoutes(), func(route *routes.Route) bool { return route.ID == id })
	}
	err = letters.Each(ctx, chosen, false, func(found []*natsio.Letter) error {
		for _, letter := range found {
			if _, seen := ids[letter.RouteID]; !seen {
				ids[letter.RouteID] = known(letter.RouteID)
			}
			if !ids[letter.RouteID] {
				report(natsio.Verdict{Letter: letter, Fault: &bridge.Fault{Stage: "replay", Reason: fmt.Errorf("no route in the config has the id %s", letter.RouteID)}})
			}
		}
		return nil
	})
	for _, route := range c.config.SortedRoutes() {
		if chosen.RouteID = route.ID; err == nil && ids[route.ID] {
			if err = c.replayRoute(ctx, letters, route, chosen, dryRun, report); err != nil {
				err = fmt.Errorf("route %s: %w", route.Name, err)
			}
		}
	}
	return err
}

func (c *Console) replayRoute(ctx context.Context, letters *natsio.Letters, route *routes.Route, chosen natsio.Selection, dryRun bool, report func(natsio.Verdict)) error {
	built, err := c.unmonitored(route)
	if err != nil {
		return err
	}
	each := func(send func([]*natsio.Letter) ([]natsio.Verdict, error)) error {
		return letters.Each(ctx, chosen, true, func(found []*natsio.Letter) error {
			for some := range natsio.InBatches(found) {
				verdicts, err := send(some)
				if err != nil {
					return err
				}
				for _, verdict := range verdicts {
					report(verdict)
				}
			}
			return nil
		})
	}
	if dryRun {
		return each(func(some []*natsio.Letter) ([]natsio.Verdict, error) {
			return letters.Try(ctx, some, built)
		})
	}
	sink := c.replaySink(route, built.Monitor)
	defer sink.Release()
	replay, err := letters.BeginReplay(ctx, route.ID, built, sink, func(letter *natsio.Letter) { report(natsio.Verdict{Letter: letter, Outcome: bridge.Delivered}) })
	if err != nil {
		return err
	}
	if err := each(func(some []*natsio.Letter) ([]natsio.Verdict, error) { return replay.Send(ctx, some) }); err != nil {
		return err
	}
	return replay.Finish(ctx)
}

func (c *Console) replaySink(route *routes.Route, monitor *bridge.Monitor) bridge.ReplaySink {
	switch route.Kind {
	case routes.ToStream:
		return c.nats.NewReplaySink(*route, monitor)
	case routes.FromStream:
		return c.clusters[route.To.Kafka].NewReplaySink(*route)
	case routes.ToCore:
		return c.nats.NewCoreSink()
	case routes.KafkaAsks:
		return askingSink{c.clusters[route.Reply.Kafka].NewReplySink(route, nil, monitor), c.nats.Ask(route)}
	}
	return c.clusters[route.To.Kafka].NewPlainSink(route)
}

// askingSink asks about one letter after another.
type askingSink struct {
	bridge.ReplaySink
	ask bridge.Ask
}

func (s askingSink) Prepare(ctx context.Context, batch []bridge.Message) error {
	err := s.ReplaySink.Prepare(ctx, batch)
	for i := 0; i < len(batch) && err == nil; i++ {
		if m := &batch[i]; m.Deliverable() && m.Reply == nil {
			m.Reply, err = s.ask(ctx, m)
		}
	}
	return err
}
