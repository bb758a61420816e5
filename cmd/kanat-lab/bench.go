package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/routes"
	"kanat/test/rig"
)

// The names that a peer's config must use.
const (
	benchTopic   = "events"
	benchGroup   = "peer"
	benchStream  = "EVENTS"
	benchSubject = "events.all"
)

type bench struct {
	lab
	only                        []string
	peers, backPeers, avroPeers []string
	corePeers, backCorePeers    []string
	rounds, replicas            int
	custom                      workload
	tls                         bool
	delay, limit                time.Duration

	kafka    *rig.Kafka
	registry *srfake.Registry
	runs     int
}

func benchCommand() *cobra.Command {
	b := &bench{}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure Kanat beside a bare copy loop and any peers, checking every message",
		Long: "Each bridge takes its turn at the same backlog in every round, and the medians are printed.\n\n" +
			"A peer reads the topic events as the group peer and publishes on events.all. On the way back it\n" +
			"reads events.> and writes to the topic events, keyed by the subject or its second token. In its\n" +
			"command, an argument @FILE stands for a copy of FILE with {kafka}, {nats} and {registry}\n" +
			"replaced by addresses.",
		Example: `  kanat-lab bench --workload keys --peer "bento=bento -c @bento.yaml"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return b.inTempDir(func() error { return b.run(cmd.Context()) })
		},
	}
	var names []string
	for _, w := range workloads() {
		names = append(names, w.name)
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&b.only, "workload", names, "the workloads to run")
	flags.StringArrayVar(&b.peers, "peer", nil, "a peer from Kafka to JetStream, as `NAME=COMMAND`; repeatable")
	flags.StringArrayVar(&b.backPeers, "peer-back", nil, "a peer from JetStream to Kafka, as `NAME=COMMAND`; repeatable")
	flags.StringArrayVar(&b.avroPeers, "peer-avro", nil, "a peer that turns Avro into JSON on its way to JetStream, as `NAME=COMMAND`; repeatable")
	flags.StringArrayVar(&b.corePeers, "peer-core", nil, "a peer from Kafka to Core NATS, as `NAME=COMMAND`; repeatable")
	flags.StringArrayVar(&b.backCorePeers, "peer-back-core", nil, "a peer from Core NATS to Kafka, as `NAME=COMMAND`; repeatable")
	flags.IntVar(&b.custom.rate, "rate", 0, "override the steady workloads' messages a second")
	flags.IntVar(&b.custom.clients, "clients", 0, "override the gateway's number of clients")
	b.addFlags(cmd)
	flags.BoolVar(&b.tls, "tls", false, "reach both brokers over TLS, and measure Kanat alone")
	flags.DurationVar(&b.delay, "delay", 0, "add this to each round trip between a bridge and a broker")
	cmd.MarkFlagsMutuallyExclusive("tls", "delay")
	cmd.MarkFlagsMutuallyExclusive("tls", "kafka")
	flags.IntVar(&b.rounds, "rounds", 3, "turns for each bridge")
	flags.IntVar(&b.replicas, "replicas", 1, "NATS servers, and replicas of the stream")
	flags.DurationVar(&b.limit, "limit", 8*time.Second, "cut a slow bridge off after this long, and count what it stored")
	flags.IntVar(&b.custom.messages, "messages", 0, "override the workloads' number of messages")
	flags.IntVar(&b.custom.size, "size", 0, "override the workloads' payload size in bytes")
	flags.IntVar(&b.custom.keys, "keys", 0, "override the workloads' number of keys")
	flags.IntVar(&b.custom.partitions, "partitions", 0, "override the workloads' number of partitions")
	return cmd
}

func (b *bench) run(ctx context.Context) (err error) {
	chosen, err := b.chosen()
	if err != nil {
		return err
	}
	contenders := make([][]contender, len(chosen))
	for i, w := range chosen {
		if contenders[i], err = b.contenders(w); err != nil {
			return err
		} else if b.tls {
			contenders[i] = contenders[i][:1]
		}
	}
	if err := writeCertificates(b.dir); err != nil {
		return err
	}
	if b.kafka, err = b.startKafka(ctx); err != nil {
		return err
	}
	defer b.kafka.Close()
	b.registry = ledgerRegistry()
	defer b.registry.Close()
	for i, w := range chosen {
		if err := b.compare(ctx, w, contenders[i]); err != nil {
			return fmt.Errorf("workload %s: %w", w.name, err)
		}
	}
	return nil
}

func (b *bench) chosen() ([]workload, error) {
	if b.rounds < 1 || b.replicas < 1 || min(b.custom.messages, b.custom.size, b.custom.keys, b.custom.partitions, b.custom.rate, b.custom.clients) < 0 {
		return nil, errors.New("counts and sizes must be positive")
	}
	var chosen []workload
	for _, name := range b.only {
		i := slices.IndexFunc(workloads(), func(w workload) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; see --help", name)
		}
		w := workloads()[i]
		w.messages, w.size = cmp.Or(b.custom.messages, w.messages), cmp.Or(b.custom.size, w.size)
		w.keys, w.partitions = cmp.Or(b.custom.keys, w.keys), cmp.Or(b.custom.partitions, w.partitions)
		if w.rate > 0 {
			w.rate = cmp.Or(b.custom.rate, w.rate)
		}
		if w.clients > 0 {
			w.clients = cmp.Or(b.custom.clients, w.clients)
		}
		chosen = append(chosen, w)
	}
	return chosen, nil
}

func (b *bench) startKafka(ctx context.Context) (*rig.Kafka, error) {
	if b.jars != "" {
		return rig.StartApacheKafka(ctx, b.jars, b.dir)
	}
	address := rig.FreeAddress()
	command, access := []string{b.self, "child", "kafka", address}, []kgo.Opt(nil)
	if b.tls {
		trust, err := trusting(b.dir)
		if command, access = append(command, filepath.Join(b.dir, "server.key")), append(access, kgo.DialTLSConfig(trust)); err != nil {
			return nil, err
		}
	}
	fake, err := rig.StartProcess(filepath.Join(b.dir, "kfake.log"), command...)
	if err != nil {
		return nil, err
	}
	return rig.ConnectKafka(ctx, address, fake.Kill, access...)
}

// compare interleaves the contenders, so that a noisy minute hurts them all alike.
func (b *bench) compare(ctx context.Context, w workload, contenders []contender) (err error) {
	shared := ground{bench: b, workload: w, feed: &rig.Feed{Ledger: rig.NewLedger(w.size), Topic: benchTopic, Partitions: w.partitions, Keys: w.keys, Family: w.topics}}
	if err := shared.useFormat(ctx); err != nil {
		return err
	}
	results := make([][]result, len(contenders))
	if w.clients > 0 {
		for range b.rounds {
			r, err := shared.fanOut(ctx)
			if err != nil {
				return err
			}
			results[0] = append(results[0], r)
		}
		return report(w, contenders, results)
	}
	var way course
	switch {
	case w.kind == routes.ToCore:
		way = &toCore{topicSource: topicSource{toStream{ground: shared}}}
	case w.kind == routes.FromCore:
		way = &fromCore{toKafka: toKafka{ground: shared}}
	case w.kind == routes.KafkaAsks:
		way = &kafkaAsks{toKafka{ground: shared}, toStream{ground: shared}}
	case w.kind == routes.NATSAsks:
		way = &natsAsks{natsSource: natsSource{toKafka{ground: shared}}}
	case w.back && w.plant:
		shared.feed.Convert, shared.asJSON = shared.samples().signal, shared.samples().fromState
		way = &toKafka{ground: shared}
	case w.back:
		way = &toKafka{ground: shared}
	case w.plant:
		way = newSignals(&shared)
	default:
		way = &toStream{ground: shared}
	}
	if err := way.openSource(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, way.closeSource(ctx)) }()
	if w.rate == 0 {
		if err := way.fill(ctx, w.messages); err != nil {
			return err
		}
	}
	for range b.rounds {
		for i, c := range contenders {
			r, err := (&turn{ground: shared, course: way}).run(ctx, c)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			results[i] = append(results[i], r)
		}
	}
	return report(w, contenders, results)
}
