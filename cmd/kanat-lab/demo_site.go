package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/routes"
	"kanat/test/rig"
)

// site is the demo's plant: it writes to both sides and watches what reaches the other.
type site struct {
	*brokers
	network        *rig.Proxy
	metrics        string
	cameras, audit *rig.Ledger
	feeds          []*rig.Feed
	commands       *rig.Feed
	plant          *plant
}

const commandTopic = "cmd_camera"

func newSite(ctx context.Context, b *brokers, network *rig.Proxy, plant *plant) (*site, error) {
	s := &site{brokers: b, network: network, plant: plant, metrics: rig.FreeAddress(), cameras: rig.NewLedger(256), audit: rig.NewLedger(128)}
	s.commands = &rig.Feed{Ledger: rig.NewLedger(100), Topic: "commands.camera", Partitions: 1, Keys: 50}
	return s, errors.Join(s.kafka.CreateTopic(ctx, commandTopic, 3),
		s.addTopic(ctx, s.cameras, "camera_gate"), s.addTopic(ctx, s.cameras, "camera_kiln"), s.addTopic(ctx, s.audit, "add_audit_record"))
}

func (s *site) addTopic(ctx context.Context, ledger *rig.Ledger, topic string) error {
	s.feeds = append(s.feeds, &rig.Feed{Ledger: ledger, Topic: topic, Partitions: 3, Keys: 50})
	return s.kafka.CreateTopic(ctx, topic, 3)
}

func (s *site) play(ctx context.Context) error {
	type event struct {
		news string
		do   func() error
	}
	events := map[int]event{
		2: {"a new topic joins the family: camera_yard", func() error { return s.addTopic(ctx, s.cameras, "camera_yard") }},
		3: {"someone writes an audit record that is not JSON", func() error {
			return s.kafka.Client.ProduceSync(ctx, &kgo.Record{Topic: "add_audit_record", Value: []byte("{oops")}).FirstErr()
		}},
		5: {"the cable to NATS is pulled", func() error { s.network.Cut(); return nil }},
		9: {"the cable is back", s.network.Open},
	}
	creating, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := rig.Until(creating, func() error { _, err := s.nats.State(ctx, "COMMANDS"); return err }); err != nil {
		return err
	}
	fmt.Printf("%4s %8s %8s %8s %8s %6s  %s\n", "time", "sent", "stored", "commands", "back", "lag", "latest message")
	for second := range 13 {
		if event, due := events[second]; due {
			fmt.Println("     --", event.news)
			if err := event.do(); err != nil {
				return err
			}
		}
		if err := s.feedFor(ctx, time.Second); err != nil {
			return err
		}
		if err := s.show(ctx, second+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) feedFor(ctx context.Context, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); {
		for _, feed := range s.feeds {
			if err := feed.Produce(ctx, s.kafka.Client, 25); err != nil {
				return err
			}
		}
		if err := errors.Join(s.commands.Publish(ctx, s.nats.JS, 5), s.plant.step(ctx)); err != nil {
			return err
		}
		if !bridge.Sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

func (s *site) show(ctx context.Context, second int) error {
	metrics, err := rig.Scrape(ctx, s.metrics)
	if err != nil {
		return err
	}
	latest := ""
	if stream, err := s.nats.JS.Stream(ctx, "CAMERAS"); err == nil {
		if m, err := stream.GetLastMsgForSubject(ctx, "cameras.>"); err == nil {
			latest = fmt.Sprintf("%s %.24s…", m.Subject, m.Data)
		}
	}
	fmt.Printf("%3ds %8d %8d %8d %8.0f %6.0f  %s\n", second, s.sent(), s.stored(ctx, "CAMERAS", "AUDIT"), s.commands.Ledger.Sent(),
		metrics.Sum("kanat_messages_settled_total", `route="commands"`), metrics.Sum("kanat_consumer_lag_messages"), latest)
	_, err = s.plant.show(ctx)
	return err
}

func (s *site) sent() int { return s.cameras.Sent() + s.audit.Sent() }

// stored counts nothing for a stream that Kanat has yet to create.
func (s *site) stored(ctx context.Context, streams ...string) (count int) {
	for _, stream := range streams {
		if state, err := s.nats.State(ctx, stream); err == nil {
			count += int(state.Msgs)
		}
	}
	return count
}

// tally reads the streams and the topic back, and fails unless the ledgers find them exact.
func (s *site) tally(ctx context.Context) error {
	settling, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var commands rig.Tally
	var states []string
	var commandsErr, statesErr error
	for settled := false; !settled && bridge.Sleep(settling, 50*time.Millisecond); {
		commands, commandsErr = s.commands.Ledger.AuditTopic(ctx, s.kafka, commandTopic)
		states, statesErr = s.plant.show(ctx)
		settled = commands.Lost == 0 && len(states) >= len(s.plant.states) && s.stored(ctx, "SIGNALS") >= s.plant.signals() && s.stored(ctx, "CAMERAS", "AUDIT") >= s.sent()
	}
	cameras, camerasErr := s.cameras.AuditStream(ctx, s.nats, "CAMERAS")
	audit, auditErr := s.audit.AuditStream(ctx, s.nats, "AUDIT")
	if err := errors.Join(camerasErr, auditErr, commandsErr, statesErr); err != nil {
		return err
	}
	dead := s.stored(ctx, routes.DeadStream)
	fmt.Printf("\ncameras   %s\naudit     %s\ncommands  %s\n", cameras, audit, commands)
	signals := s.stored(ctx, "SIGNALS")
	fmt.Printf("plant     samples %d, signals %d; changes of state %d, published %d\n", s.plant.signals(), signals, len(s.plant.states), len(states))
	fmt.Printf("dead letters: %d, for 1 record that is not JSON\n", dead)
	if dead != 1 || signals != s.plant.signals() || !slices.Equal(states, s.plant.states) || slices.ContainsFunc([]rig.Tally{cameras, audit, commands}, func(t rig.Tally) bool { return !t.Clean() }) {
		return errors.New("the tally is not clean")
	}
	return nil
}
