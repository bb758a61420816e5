package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/test/rig"
)

// brokers are the embedded stand-ins for a site's Kafka, Schema Registry and NATS.
type brokers struct {
	dir      string
	kafka    *rig.Kafka
	nats     *rig.NATS
	registry *srfake.Registry
}

func withBrokers(ctx context.Context, work func(*brokers) error) error {
	return inTempDir(func(dir string) (err error) {
		b := &brokers{dir: dir, registry: srfake.New()}
		defer b.registry.Close()
		if b.kafka, err = rig.StartFakeKafka(ctx, rig.FreeAddress()); err != nil {
			return err
		}
		defer b.kafka.Close()
		if b.nats, err = rig.StartNATS(ctx, rig.NATSOptions{Dir: dir}); err != nil {
			return err
		}
		defer b.nats.Close()
		fmt.Printf("Kafka (kfake)             %s\nSchema Registry (srfake)  %s\nNATS with JetStream       %s\n\n",
			b.kafka.Addr, b.registry.URL(), b.nats.URLs()[0])
		return work(b)
	})
}

func brokersCommand() *cobra.Command {
	var topics []string
	var partitions int
	cmd := &cobra.Command{
		Use:   "brokers",
		Short: "Start only the brokers, for trying a config of your own",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withBrokers(cmd.Context(), func(b *brokers) error {
				for _, topic := range topics {
					if err := b.kafka.CreateTopic(cmd.Context(), topic, partitions); err != nil {
						return err
					}
				}
				fmt.Printf("Start a routes file with:\n\nkafka:\n  main: {brokers: [%q]}\nnats: {servers: [%q]}\n\n"+
					"Topics: %v. Ctrl-C stops the brokers and discards their data.\n", b.kafka.Addr, b.nats.URLs()[0], topics)
				<-cmd.Context().Done()
				return nil
			})
		},
	}
	cmd.Flags().StringSliceVar(&topics, "topics", []string{"camera_1", "camera_2"}, "topics to create")
	cmd.Flags().IntVar(&partitions, "partitions", 3, "partitions of each topic")
	return cmd
}
