// Command kanat bridges Kafka and NATS JetStream.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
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
		RunE: needsCommand,
	}
	config := &configFlag{}
	root.PersistentFlags().StringVarP(&config.path, "config", "c", os.Getenv("KANAT_CONFIG"), "the routes `file` (default $KANAT_CONFIG)")
	root.AddCommand(runCommand(config), checkCommand(config), tryCommand(config), statusCommand(config), deadCommand(config), skipCommand(config),
		pauseCommand(config), resumeCommand(config), seekCommand(config), permissionsCommand(config), versionCommand())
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

func needsCommand(cmd *cobra.Command, _ []string) error {
	cmd.SetOut(os.Stderr)
	return errors.Join(cmd.Help(), errors.New("name a command"))
}

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

type configFlag struct{ path string }

var errNoConfig = errors.New("name the routes file with --config FILE or KANAT_CONFIG")

func (f *configFlag) load() (*routes.Config, error) {
	if f.path == "" {
		return nil, errNoConfig
	}
	config, err := routes.Load(f.path)
	return config, failed(err)
}

// console runs a command's work on the config's brokers. An error of that work is a failure,
// unless it is [misuse].
func (f *configFlag) console(work func(*routes.Config, *daemon.Console) error) error {
	config, err := f.load()
	if err != nil {
		return err
	}
	console, err := daemon.NewConsole(config)
	if err != nil {
		return failed(err)
	}
	defer console.Close()
	err = work(config, console)
	if wrong, ok := errors.AsType[misuse](err); ok {
		return wrong.error
	}
	return failed(err)
}

// misuse is a wrong argument that only the config could show to be wrong.
type misuse struct{ error }
