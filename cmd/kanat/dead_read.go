package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"kanat/bridge"
	"kanat/bridge/daemon"
	"kanat/bridge/natsio"
)

var errEnough = errors.New("the limit is reached")

func deadListCommand(file *configFlag) *cobra.Command {
	var limit int
	var asJSON bool
	cmd := &cobra.Command{Use: "list [ID...]", Short: "List dead letters, oldest first"}
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most this many; 0 lists all")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return onLetters(cmd, file, false, func(ctx context.Context, out io.Writer, console *daemon.Console, chosen natsio.Selection) error {
		count, table, lines := 0, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), jsonLines(out)
		err := eachLetter(ctx, console, chosen, false, func(_ *natsio.Letters, found []*natsio.Letter) (err error) {
			for _, l := range found {
				if count == limit && limit > 0 {
					err = errEnough
				} else if count++; asJSON {
					err = lines.Encode(l)
				} else {
					err = printRow(table, l, count == 1)
				}
				if err != nil {
					break
				}
			}
			return errors.Join(err, table.Flush())
		})
		if errors.Is(err, errEnough) {
			cmd.PrintErrf("There are more than %d; --limit 0 lists all.\n", limit)
			return nil
		} else if err == nil && count == 0 {
			cmd.PrintErrln("No dead letters.")
		}
		return err
	})
}

func printRow(table io.Writer, l *natsio.Letter, first bool) error {
	heading := ""
	if first {
		heading = "ID\tTIME\tROUTE\tSOURCE\tREASON\n"
	}
	_, err := fmt.Fprintf(table, "%s%d\t%s\t%s\t%s\t%s\n", heading, l.ID, l.Time.Format(time.RFC3339),
		printable(l.Route), printable(l.Source), printable(l.Stage+": "+l.Reason))
	return err
}

// shownLetter is a letter with its message.
type shownLetter struct {
	*natsio.Letter
	Subject   string    `json:"subject,omitempty"`
	Timestamp time.Time `json:"timestamp"`
	*content
}

func deadShowCommand(file *configFlag) *cobra.Command {
	var asJSON, raw bool
	cmd := &cobra.Command{Use: "show [ID...]", Short: "Print dead letters whole"}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	cmd.Flags().BoolVar(&raw, "raw", false, "write only the payload, byte for byte, as kanat try --file takes it")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	return onLetters(cmd, file, false, func(ctx context.Context, out io.Writer, console *daemon.Console, chosen natsio.Selection) error {
		if raw && len(chosen.IDs) != 1 {
			return misuse{errors.New("--raw takes one letter's id")}
		}
		return eachLetter(ctx, console, chosen, true, func(letters *natsio.Letters, found []*natsio.Letter) error {
			for _, letter := range found {
				m, err := letters.Open(ctx, letter, &bridge.Cursor{})
				shown := shownLetter{letter, m.Subject, m.Time.UTC(), newContent(m.Key, m.Headers, m.Value)}
				switch {
				case err != nil:
				case raw:
					_, err = out.Write(m.Value)
				case asJSON:
					err = jsonLines(out).Encode(shown)
				default:
					err = shown.sheet().print(out)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (l *shownLetter) sheet() *sheet {
	s := &sheet{}
	s.title(fmt.Sprintf("letter %d, written %s", l.ID, l.Time.Format(time.RFC3339)))
	s.lines("route", l.Route)
	s.lines("reason", l.Stage+": "+l.Reason)
	s.lines("source", l.Source)
	if l.Subject != "" {
		s.lines("subject", l.Subject)
	}
	s.lines("timestamp", l.Timestamp.Format(time.RFC3339Nano))
	l.addTo(s)
	return s
}
