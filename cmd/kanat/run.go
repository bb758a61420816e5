package main

import (
	"os"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
)

func runCommand(file *configFlag) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Carry the routes until SIGTERM or Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := file.load()
			if err != nil {
				return err
			}
			return failed(daemon.Run(cmd.Context(), config, daemon.NewLogger(os.Stderr, config.Log.Level.Level)))
		},
	}
}
