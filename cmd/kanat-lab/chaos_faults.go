package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"kanat/bridge"
	"kanat/routes"
	"kanat/test/rig"
)

// fault is one thing to break. Faults on the same part take turns.
type fault struct {
	name, part string
	lasts      time.Duration
	// begin returns what heals it, unless it is over at once.
	begin func(ctx context.Context) (heal func() error, err error)
}

func (c *chaos) pickFault(random *rand.Rand) fault {
	index, lasts := random.IntN(nodes), time.Duration(500+random.IntN(4500))*time.Millisecond
	b, own := c.bridges[index], fmt.Sprint("bridge", index+1)
	streams := []string{"EVENTS", "ORDERS", "COMMANDS", "SIGNALS", routes.DeadStream, routes.JournalStream, "KV_" + routes.StateBucket}
	stream, full, way := streams[random.IntN(len(streams))], c.flows[random.IntN(min(2, len(c.flows)))], random.IntN(3)
	all := []fault{
		{"kill -9 " + own, own, lasts, func(context.Context) (func() error, error) { b.Kill(); return b.start, nil }},
		{"stop " + own, own, lasts, func(context.Context) (func() error, error) {
			if err := b.stop(); err != nil {
				b.exits++
			}
			return b.start, nil
		}},
		{"freeze " + own, own, chaosSession + lasts, func(context.Context) (func() error, error) {
			thaw := b.Freeze()
			return func() error { thaw(); return nil }, nil
		}},
		{"cut NATS from " + own, own + " nats", lasts, cut(b.nats...)},
		{"cut Kafka from " + own, own + " kafka", 2 * lasts, cut(b.kafka...)},
		{"swallow NATS of " + own, own + " nats", 2 * lasts, swallow(b.nats, way)},
		{"swallow Kafka of " + own, own + " kafka", 2 * lasts, swallow(b.kafka, way)},
		{"move the leader of " + stream, "leaders", 0, func(ctx context.Context) (func() error, error) { return nil, c.moveStreamLeader(ctx, stream) }},
		{"move the partitions' leaders", "kafka", 0, func(ctx context.Context) (func() error, error) { return nil, persist(ctx, c.kafka.MoveLeaders) }},
		{fmt.Sprint("kill -9 NATS node ", index+1), "nats", lasts, c.killNATS(index)},
		{"lose the quorum of NATS", "nats", lasts, c.killNATS(index, (index+1)%nodes)},
		{fmt.Sprint("restart Kafka broker ", index+1), "kafka", lasts, c.restartKafka(index)},
		{"fill the stream of " + full.name, full.name, 2*time.Second + lasts, full.fill},
		{"take the registry down", "registry", 2 * lasts, func(context.Context) (func() error, error) {
			c.registryDown.Store(true)
			return func() error { c.registryDown.Store(false); return nil }, nil
		}},
		{"reload", "config", 0, func(context.Context) (_ func() error, err error) {
			c.reloads++
			for _, each := range c.bridges {
				err = errors.Join(err, c.writeConfig(each))
			}
			return nil, err
		}},
		{"add a topic", "topics", 0, func(ctx context.Context) (func() error, error) { return nil, c.growFamily(ctx) }},
	}
	return all[random.IntN(len(all))]
}

func (c *chaos) inject(ctx context.Context, f fault) error {
	turn, _ := c.busy.LoadOrStore(f.part, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	fmt.Printf("%s  %s%s\n", clock(), f.name, map[bool]string{true: ", for " + f.lasts.String()}[f.lasts > 0])
	heal, err := f.begin(ctx)
	if heal != nil {
		bridge.Sleep(ctx, f.lasts)
		err = errors.Join(err, heal())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

func cut(links ...*rig.Proxy) func(context.Context) (func() error, error) {
	return func(context.Context) (func() error, error) {
		for _, link := range links {
			link.Cut()
		}
		return func() (err error) {
			for _, link := range links {
				err = errors.Join(err, link.Open())
			}
			return err
		}, nil
	}
}

// swallow loses what goes to the server, what comes back, or both. TCP never leaves out a middle, so
// it ends in a cut.
func swallow(links []*rig.Proxy, way int) func(context.Context) (func() error, error) {
	return func(ctx context.Context) (func() error, error) {
		for _, link := range links {
			link.Filter(func(f rig.Frame) bool { return way == 0 && f.ToServer || way == 1 && !f.ToServer })
		}
		return func() error {
			open, _ := cut(links...)(ctx)
			for _, link := range links {
				link.Filter(nil)
			}
			return open()
		}, nil
	}
}

// moveStreamLeader also moves that of each of the stream's consumers.
func (c *chaos) moveStreamLeader(ctx context.Context, name string) error {
	return persist(ctx, func(ctx context.Context) error {
		if c.peer != "" {
			name = benchStream
		}
		stream, err := c.nats.JS.Stream(ctx, name)
		if err != nil {
			return err
		}
		for consumer := range stream.ConsumerNames(ctx).Name() {
			err = errors.Join(err, c.nats.Conn.PublishRequest("$JS.API.CONSUMER.LEADER.STEPDOWN."+name+"."+consumer, c.nats.Conn.NewInbox(), nil))
		}
		_, stepErr := c.nats.Conn.RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN."+name, nil)
		return errors.Join(err, stepErr)
	})
}

func (c *chaos) killNATS(indexes ...int) func(context.Context) (func() error, error) {
	return func(context.Context) (func() error, error) {
		for _, i := range indexes {
			c.nats.Nodes[i].Stop()
		}
		return func() (err error) {
			for _, i := range indexes {
				err = errors.Join(err, c.nats.Nodes[i].Start())
			}
			return err
		}, nil
	}
}

// restartKafka is kill -9 for Apache Kafka. A broker of kfake has no process, so it is cut off instead.
func (c *chaos) restartKafka(index int) func(context.Context) (func() error, error) {
	return func(ctx context.Context) (func() error, error) {
		if c.kafka.Fake == nil {
			c.kafka.Brokers[index].Kill()
			return func() error {
				return errors.Join(c.kafka.Brokers[index].Start(), persist(ctx, c.kafka.InSync))
			}, nil
		}
		var links []*rig.Proxy
		for _, b := range c.bridges {
			links = append(links, b.kafka[index])
		}
		c.kafka.Fake.RehashCoordinators()
		return cut(links...)(ctx)
	}
}
