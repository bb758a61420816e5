package main

import (
	"os"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
)

func runCommand(file *configFlag) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Carry the routes until SIGTERM or Ctrl-C, and follow changes to the file",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if file.path == "" {
				return errNoConfig
			}
			return failed(daemon.Run(cmd.Context(), file.path, os.Stderr))
		},
	}
}
