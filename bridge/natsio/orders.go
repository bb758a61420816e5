package natsio

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// orderWatch is a lane that runs under an order.
type orderWatch struct {
	key      string
	number   int64
	replaced func()
}

// ChangeOrder replaces a route's order, if change reports that there is reason to.
func (c *Conn) ChangeOrder(ctx context.Context, route *routes.Route, change func(*bridge.Order) bool) (bridge.Order, error) {
	if lacks, err := c.goesWithout(ctx, route); err != nil {
		return bridge.Order{}, err
	} else if lacks && change(&bridge.Order{}) {
		return bridge.Order{}, &bridge.RequestError{Reason: "NATS has no JetStream, where Kanat would keep the order"}
	} else if lacks {
		return bridge.Order{}, nil
	}
	return updateState(ctx, c, c.stateKey(orderKind, route.ID), change)
}

// Order returns a route's order.
func (c *Conn) Order(ctx context.Context, route *routes.Route) (bridge.Order, error) {
	return c.ChangeOrder(ctx, route, func(*bridge.Order) bool { return false })
}

// Orders returns a route's [bridge.Orders], which work while [Conn.WatchOrders] runs.
func (c *Conn) Orders(route *routes.Route) bridge.Orders {
	return func(ctx context.Context, replaced func()) (bridge.Order, error) {
		order, err := c.Order(ctx, route)
		if err == nil {
			context.AfterFunc(ctx, c.watches.add(orderWatch{c.stateKey(orderKind, route.ID), order.Number, replaced}))
		}
		return order, err
	}
}

// WatchOrders costs one request a second, however many routes there are.
func (c *Conn) WatchOrders(ctx context.Context) {
	keys := c.stateKey(orderKind, "") + "*"
	var orders map[string]bridge.Order
	var seen time.Time
	for ok := true; ok; ok = bridge.Sleep(ctx, watchEvery) {
		l := c.open()
		if l == nil {
			continue
		}
		// After a failure the orders stand as they are. The routes report outages.
		newest, err := l.get(ctx, "KV_"+routes.StateBucket, getRequest{Last: "$KV." + routes.StateBucket + "." + keys})
		if newest != nil && !newest.Time.Equal(seen) {
			if fresh, err := c.readOrders(ctx, keys, orders); err == nil {
				orders, seen = fresh, newest.Time
			}
		} else if orders == nil && (err == nil || codeOf(err) == jetstream.JSErrCodeStreamNotFound) {
			orders = map[string]bridge.Order{}
		}
		c.watches.each(func(watch orderWatch) {
			if orders[watch.key].Number > watch.number {
				watch.replaced()
			}
		})
	}
}

// readOrders logs those that are newer than the known ones, if any are known.
func (c *Conn) readOrders(ctx context.Context, keys string, known map[string]bridge.Order) (map[string]bridge.Order, error) {
	orders := map[string]bridge.Order{}
	err := c.eachInBucket(ctx, routes.StateBucket, keys, func(key string, value []byte) (err error) {
		orders[key], err = parseState[bridge.Order](key, value)
		return err
	})
	for _, route := range c.config().Routes {
		if key := c.stateKey(orderKind, route.ID); err == nil && known != nil && orders[key].Number > known[key].Number {
			c.log.Info("order received", "route", route.Name, "action", orders[key].Action, "by", orders[key].By)
		}
	}
	return orders, err
}
