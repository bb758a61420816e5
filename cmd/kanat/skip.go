package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kanat/bridge"
	"kanat/bridge/daemon"
	"kanat/routes"
)

const skipPatience = 20 * time.Second

func skipCommand(file *configFlag) *cobra.Command {
	var topic string
	var partition int32
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "skip ROUTE",
		Short: "Release a route that is held at bad messages, by making dead letters of them",
		Long: "The bad messages from each hold up to the next good one become dead letters, but none that\n" +
			"arrives after this command. To carry them instead, fix the route.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return file.console(func(config *routes.Config, console *daemon.Console) error {
				route, err := config.Route(args[0])
				if err != nil {
					return misuse{err}
				}
				holds, err := console.Holds(cmd.Context(), route)
				if err != nil {
					return err
				}
				holds = slices.DeleteFunc(holds, func(h bridge.Hold) bool {
					return topic != "" && h.Topic != topic || partition >= 0 && h.Partition != partition
				})
				if len(holds) == 0 {
					return fmt.Errorf("route %s is not held at a bad message there; kanat status names any other cause", route.Name)
				}
				var s sheet
				for _, hold := range holds {
					s.title(hold.Reason)
				}
				if err := s.print(cmd.OutOrStdout()); err != nil || dryRun {
					return err
				}
				return skip(cmd.Context(), cmd.OutOrStdout(), console, route, holds)
			})
		},
	}
	cmd.Flags().StringVar(&topic, "topic", "", "release only this topic")
	cmd.Flags().Int32Var(&partition, "partition", -1, "release only this partition")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list the holds")
	return cmd
}

func skip(ctx context.Context, out io.Writer, console *daemon.Console, route *routes.Route, holds []bridge.Hold) error {
	for _, hold := range holds {
		if err := console.Skip(ctx, route, hold); err != nil {
			return err
		}
	}
	news := "No instance has taken it up yet; the route's next owner will."
	for end := time.Now().Add(skipPatience); time.Now().Before(end) && bridge.Sleep(ctx, 200*time.Millisecond); {
		left, err := console.Holds(ctx, route)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(left, func(h bridge.Hold) bool { return h.SkipBelow > 0 }) {
			news = "Released. See the letters with: kanat dead list --route " + route.Name
			break
		}
	}
	_, err := fmt.Fprintln(out, news)
	return err
}
