package main

import (
	"crypto/tls"
	"os"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"

	"kanat/bridge/daemon"
	"kanat/test/rig"
)

// childCommand holds what the benchmark runs in processes of their own, so that each has its own
// CPU time and memory.
func childCommand() *cobra.Command {
	var file string
	child := &cobra.Command{Use: "child", Hidden: true}
	child.PersistentFlags().StringVarP(&file, "config", "c", "", "")
	child.AddCommand(
		&cobra.Command{Use: "kafka ADDRESS [KEY]", Args: cobra.RangeArgs(1, 2), RunE: func(cmd *cobra.Command, args []string) error {
			var secure []kfake.Opt
			if len(args) > 1 {
				cert, err := tls.LoadX509KeyPair(args[1], args[1])
				if secure = append(secure, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{cert}})); err != nil {
					return err
				}
			}
			kafka, err := rig.NewFake(args[:1], secure...)
			if err == nil {
				<-cmd.Context().Done()
				kafka.Close()
			}
			return err
		}},
		&cobra.Command{Use: "nats", RunE: func(cmd *cobra.Command, _ []string) error {
			stop, err := rig.EmbedNATS(file, true)
			if err == nil {
				<-cmd.Context().Done()
				stop()
			}
			return err
		}},
		&cobra.Command{Use: "run", RunE: func(cmd *cobra.Command, _ []string) error {
			return daemon.Run(cmd.Context(), file, os.Stderr)
		}},
		&cobra.Command{Use: "bare KAFKA NATS", Args: cobra.ExactArgs(2), RunE: func(cmd *cobra.Command, args []string) error {
			return bareToStream(cmd.Context(), args[0], args[1])
		}},
		&cobra.Command{Use: "careless KAFKA NATS", Args: cobra.ExactArgs(2), RunE: func(cmd *cobra.Command, args []string) error {
			return carelessBridge(cmd.Context(), args[0], args[1])
		}},
		&cobra.Command{Use: "bare-back KAFKA NATS", Args: cobra.ExactArgs(2), RunE: func(cmd *cobra.Command, args []string) error {
			return bareToKafka(cmd.Context(), args[0], args[1])
		}},
	)
	return child
}
