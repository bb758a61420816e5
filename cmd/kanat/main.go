// Command kanat bridges Kafka and NATS JetStream.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kanat/routes"
)

const (
	exitFailure = 1
	exitMisuse  = 2
)

// failure is an error met by a command that was called rightly. Any other error is misuse.
type failure struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:]))
}

func execute(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use:           "kanat",
		Short:         "Kanat bridges Kafka and NATS JetStream: nothing lost, doubled or reordered",
		SilenceErrors: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(os.Stderr)
			return errors.Join(cmd.Help(), errors.New("name a command"))
		},
	}
	config := &configFlag{}
	root.PersistentFlags().StringVarP(&config.path, "config", "c", os.Getenv("KANAT_CONFIG"), "the routes `file` (default $KANAT_CONFIG)")
	root.AddCommand(runCommand(config), checkCommand(config), versionCommand())
	root.SetArgs(args)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	return exitMisuse
}

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

type configFlag struct{ path string }

func (f *configFlag) load() (*routes.Config, error) {
	if f.path == "" {
		return nil, errors.New("name the routes file with --config FILE or KANAT_CONFIG")
	}
	config, err := routes.Load(f.path)
	return config, failed(err)
}

func writeJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return failed(encoder.Encode(value))
}
