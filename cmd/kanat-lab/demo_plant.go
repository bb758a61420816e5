package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

const unitTopic = "asutp_unit_kiln"

// plant is a kiln that heats and cools by turns, on a Kafka cluster of its own.
type plant struct {
	kafka, main *rig.Kafka
	pair        *rig.Pair
	steps       int
	// states are those that the kiln has really been in, and shown how many the demo has printed.
	states []string
	shown  int
}

func newPlant(ctx context.Context, b *brokers) (p *plant, err error) {
	p = &plant{main: b.kafka}
	if p.kafka, err = rig.StartFakeKafka(ctx, rig.FreeAddress()); err != nil {
		return nil, err
	}
	if p.pair, err = p.kafka.CreatePair(ctx, b.registry, "kiln", 1); err == nil {
		err = errors.Join(b.kafka.CreateTopic(ctx, unitTopic, 1),
			p.kafka.Client.ProduceSync(ctx, p.pair.Tag(1, "Kiln.T1", "t1"), p.pair.Tag(2, "Kiln.Fan", "f1")).FirstErr())
	}
	if err != nil {
		p.kafka.Close()
	}
	return p, err
}

func (p *plant) step(ctx context.Context) error {
	const cycle = 120
	phase := p.steps % cycle
	temperature, state := 600+10*min(phase, cycle-phase), "cold"
	if p.steps++; temperature > 900 {
		state = "hot"
	}
	if len(p.states) == 0 || p.states[len(p.states)-1] != state {
		p.states = append(p.states, state)
	}
	return p.kafka.Client.ProduceSync(ctx, p.pair.Sample("t1", temperature, time.Now()), p.pair.Sample("f1", 1, time.Now())).FirstErr()
}

func (p *plant) signals() int { return 2 * p.steps }

// show prints the changes that have reached the main bus since the last call, and returns all their states.
func (p *plant) show(ctx context.Context) (states []string, err error) {
	err = p.main.ReadTopic(ctx, unitTopic, func(record *kgo.Record) {
		change := gjson.ParseBytes(record.Value)
		if states = append(states, change.Get("state").Str); len(states) > p.shown {
			p.shown++
			fmt.Printf("     -- %s: %s to %s, with %s\n", unitTopic, change.Get("previous"), change.Get("state"), change.Get("values"))
		}
	})
	return states, err
}
