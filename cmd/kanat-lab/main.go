// Command kanat-lab runs Kanat against embedded brokers: a demo, a playground, benchmarks and chaos.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(execute()) }

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	exitCode := 2
	root := &cobra.Command{
		Use:           "kanat-lab",
		Short:         "Try and measure Kanat on brokers that run on this machine's loopback",
		SilenceErrors: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			exitCode = 2
			return errors.Join(cmd.Help(), errors.New("name a command"))
		},
		// Past the command line, an error is a failure and not misuse.
		PersistentPreRun: func(*cobra.Command, []string) { exitCode = 1 },
	}
	root.AddCommand(demoCommand(), brokersCommand(), benchCommand(), chaosCommand(), childCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitCode
	}
	return 0
}

// inTempDir runs work in a folder that is removed afterwards.
func inTempDir(work func(dir string) error) error {
	dir, err := os.MkdirTemp("", "kanat-lab-")
	if err != nil {
		return err
	}
	return errors.Join(work(dir), os.RemoveAll(dir))
}
