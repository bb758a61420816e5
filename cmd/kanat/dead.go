package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
	"kanat/bridge/natsio"
	"kanat/routes"
)

func deadCommand(file *configFlag) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, show, replay or drop dead letters",
		RunE:  needsCommand,
	}
	cmd.AddCommand(deadListCommand(file), deadShowCommand(file), deadReplayCommand(file), deadDropCommand(file))
	return cmd
}

// letterWork is a command's work on the letters that its arguments choose. Its output is buffered.
type letterWork func(ctx context.Context, out io.Writer, console *daemon.Console, chosen natsio.Selection) error

// onLetters gives a command the flags that choose letters. One that changes them needs some, or --all.
func onLetters(cmd *cobra.Command, file *configFlag, changes bool, work letterWork) *cobra.Command {
	var chosen natsio.Selection
	var all bool
	flags := cmd.Flags()
	flags.StringVar(&chosen.RouteID, "route", "", "only this route's, by its name or its id")
	flags.StringVar(&chosen.Reason, "reason", "", "only those whose stage or reason contains this `text`")
	flags.Func("since", "only those written since a `time`, such as 2h or 2026-12-31T08:00:00Z", moment(&chosen.Since))
	flags.Func("until", "only those written before a `time`", moment(&chosen.Until))
	if changes {
		flags.BoolVar(&all, "all", false, "every letter")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			id, err := strconv.ParseUint(arg, 10, 63)
			if err != nil || id == 0 {
				return fmt.Errorf("%q is not a letter's id; kanat dead list shows them", arg)
			}
			chosen.IDs = append(chosen.IDs, id)
		}
		if changes && !all && len(args) == 0 && chosen.RouteID+chosen.Reason == "" && chosen.Since.IsZero() && chosen.Until.IsZero() {
			return errors.New("choose letters by id, --route, --reason, --since or --until, or write --all")
		}
		return file.console(func(config *routes.Config, console *daemon.Console) error {
			if err := resolve(cmd.Context(), config, console, &chosen); err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			return errors.Join(work(cmd.Context(), out, console, chosen), out.Flush())
		})
	}
	return cmd
}

var errSome = errors.New("there are some")

// resolve turns a route's name into its id, and refuses an id or a route that no letter has.
func resolve(ctx context.Context, config *routes.Config, console *daemon.Console, chosen *natsio.Selection) error {
	letters, err := console.Letters(ctx)
	if err != nil {
		return err
	}
	if route, unknown := config.Route(chosen.RouteID); unknown == nil {
		chosen.RouteID = route.ID
	} else if chosen.RouteID != "" {
		// A route that has left the config may have left letters.
		if routes.IsName(chosen.RouteID) {
			err = letters.Each(ctx, natsio.Selection{RouteID: chosen.RouteID}, false, func([]*natsio.Letter) error { return errSome })
		}
		if err == nil {
			return misuse{unknown}
		} else if !errors.Is(err, errSome) {
			return err
		}
	}
	if len(chosen.IDs) == 0 {
		return nil
	}
	absent := slices.Clone(chosen.IDs)
	err = letters.Each(ctx, natsio.Selection{IDs: chosen.IDs}, false, func(found []*natsio.Letter) error {
		for _, letter := range found {
			absent = slices.DeleteFunc(absent, func(id uint64) bool { return id == letter.ID })
		}
		return nil
	})
	if err == nil && len(absent) > 0 {
		return fmt.Errorf("there is no dead letter %d", absent[0])
	}
	return err
}

func moment(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = routes.ParseMoment(text)
		return err
	}
}

func eachLetter(ctx context.Context, console *daemon.Console, chosen natsio.Selection, whole bool, visit func(*natsio.Letters, []*natsio.Letter) error) error {
	letters, err := console.Letters(ctx)
	if err != nil {
		return err
	}
	return letters.Each(ctx, chosen, whole, func(found []*natsio.Letter) error { return visit(letters, found) })
}
