package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"kanat/bridge"
	"kanat/bridge/daemon"
	"kanat/bridge/natsio"
)

func deadReplayCommand(file *configFlag) *cobra.Command {
	const shownFaults = 20
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Send dead letters through their routes again, and remove those that are delivered",
		Long: "Each letter goes through its route as this config has it, outside its key's order and with the\n" +
			"header Kanat-Replayed. One that is still bad stays. An interrupted replay is safe to run again.",
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what the route's stages make of each")
	return onLetters(cmd, file, true, func(ctx context.Context, out io.Writer, console *daemon.Console, chosen natsio.Selection) error {
		var s sheet
		var delivered, unwanted, kept int
		err := console.Replay(ctx, chosen, dryRun, func(r natsio.Verdict) {
			switch {
			case r.Fault != nil:
				if kept++; kept <= shownFaults {
					s.title(fmt.Sprintf("letter %d stays: %s", r.ID, r.Fault))
				}
			case r.Outcome == bridge.Filtered || r.Outcome == bridge.Looped:
				unwanted++
			default:
				delivered++
			}
		})
		s.title(fmt.Sprintf("%s%d delivered, %d filtered out, %d still bad", dryRunMark(dryRun), delivered, unwanted, kept))
		if err == nil && kept > 0 {
			err = errors.New("some letters are still bad")
		}
		return errors.Join(err, s.print(out))
	})
}

func deadDropCommand(file *configFlag) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{Use: "drop [ID...]", Short: "Delete dead letters for good"}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count them")
	return onLetters(cmd, file, true, func(ctx context.Context, out io.Writer, console *daemon.Console, chosen natsio.Selection) error {
		count := 0
		err := eachLetter(ctx, console, chosen, false, func(letters *natsio.Letters, found []*natsio.Letter) (err error) {
			if !dryRun {
				err = letters.Remove(ctx, found)
			}
			if err == nil {
				count += len(found)
			}
			return err
		})
		_, printErr := fmt.Fprintf(out, "%s%d dropped\n", dryRunMark(dryRun), count)
		return errors.Join(err, printErr)
	})
}

func dryRunMark(dryRun bool) string {
	if dryRun {
		return "dry run: "
	}
	return ""
}
