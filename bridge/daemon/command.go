package daemon

import (
	"context"
	"strconv"
	"strings"
	"time"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/routes"
)

// Command stores an order, which every instance follows within seconds, and after any restart.
func (c *Console) Command(ctx context.Context, command admin.Command) (admin.Result, error) {
	route, err := c.config.Route(command.Route)
	if err != nil {
		return admin.Result{}, &bridge.RequestError{Reason: err.Error()}
	}
	result, change := admin.Result{Route: route.Name, DryRun: command.DryRun}, func(order *bridge.Order) bool {
		was := order.PausedBy != ""
		if order.PausedBy = ""; command.Action == admin.Pause {
			order.PausedBy = command.By
		}
		return was != (command.Action == admin.Pause)
	}
	if command.Action == admin.Seek {
		if result.Moves, err = c.planSeek(ctx, route, command); err != nil {
			return result, err
		}
		change = func(order *bridge.Order) bool {
			if order.Seeks == nil {
				order.Seeks = bridge.Seeks{}
			}
			for _, move := range result.Moves {
				order.Seeks[move.Place] = bridge.Seek{Epoch: order.Number, Next: move.To}
			}
			return true
		}
	}
	order, err := c.nats.ChangeOrder(ctx, route, func(order *bridge.Order) bool {
		order.Number, order.Action, order.By = max(order.Number+1, time.Now().UnixMilli()), command.Action, command.By
		result.Changed = change(order)
		return result.Changed && !command.DryRun
	})
	result.Paused = order.PausedBy != ""
	return result, err
}

func (c *Console) planSeek(ctx context.Context, route *routes.Route, command admin.Command) (moves []bridge.Move, _ error) {
	target, err := parseTarget(command)
	if err != nil {
		return nil, err
	}
	order, err := c.nats.Order(ctx, route)
	switch {
	case err != nil:
	case route.From.Kafka != "":
		moves, err = c.clusters[route.From.Kafka].PlanSeek(ctx, &route.From, order.Seeks, target)
	case route.From.Stream != "":
		moves, err = c.nats.PlanSeek(ctx, route, order.Seeks, target)
	default:
		err = &bridge.RequestError{Reason: "route " + route.Name + " reads Core NATS, which keeps nothing to seek in"}
	}
	if err == nil && route.Units != nil && moves[0].Replays > 0 {
		return nil, &bridge.RequestError{Reason: "an old sample never rolls a unit back, so a route with units can only seek forward"}
	}
	return moves, err
}

func parseTarget(command admin.Command) (bridge.Target, error) {
	target := bridge.Target{Topic: command.Topic, Partition: command.Partition}
	if position, err := strconv.ParseInt(command.To, 10, 64); err == nil {
		target.Position = &position
		return target, nil
	}
	var err error
	switch to := strings.ToLower(command.To); to {
	case "start", "earliest":
	case "end", "latest":
		target.Latest = true
	default:
		target.Time, err = routes.ParseMoment(command.To)
	}
	if err != nil || target.Time.After(time.Now()) {
		return target, &bridge.RequestError{Reason: "a seek goes to start, end, a past time such as 2026-12-31T08:00:00Z, a time ago such as 2h, or an offset or sequence"}
	}
	return target, nil
}
