package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"kanat/bridge"
	"kanat/bridge/admin"
	"kanat/bridge/daemon"
	"kanat/routes"
)

func pauseCommand(file *configFlag) *cobra.Command {
	return orderCommand(file, &admin.Command{Action: admin.Pause}, "Stop a route in every instance, until it is resumed")
}

func resumeCommand(file *configFlag) *cobra.Command {
	return orderCommand(file, &admin.Command{Action: admin.Resume}, "Let a paused route go on")
}

func seekCommand(file *configFlag) *cobra.Command {
	command := &admin.Command{Action: admin.Seek}
	cmd := orderCommand(file, command, "Move a route in its source; what it rewinds is delivered again")
	cmd.Example = `  kanat seek cameras --to 2h --dry-run
  kanat seek cameras --to 812 --topic camera_1 --partition 0`
	flags := cmd.Flags()
	flags.StringVar(&command.To, "to", "", "start, end, a time, a time ago such as 2h, or the next offset or sequence")
	flags.StringVar(&command.Topic, "topic", "", "move only in this topic")
	flags.Func("partition", "move only in the partition of this `number`", func(text string) error {
		number, err := strconv.ParseUint(text, 10, 31)
		command.Partition = new(int32(number))
		return err
	})
	_ = cmd.MarkFlagRequired("to") // the flag exists
	return cmd
}

// orderCommand goes straight to the brokers, as the config's identity, unless it is given an instance to ask.
func orderCommand(file *configFlag, command *admin.Command, short string) *cobra.Command {
	var address, tokenFile string
	var allowPlaintext, asJSON bool
	cmd := &cobra.Command{Use: command.Action + " ROUTE", Short: short, Args: cobra.ExactArgs(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		show := func(result admin.Result, err error) error {
			if refused, ok := errors.AsType[*bridge.RequestError](err); ok {
				return misuse{refused}
			} else if err != nil {
				return err
			} else if asJSON {
				return writeJSON(cmd.OutOrStdout(), result)
			}
			return printResult(cmd.OutOrStdout(), result)
		}
		if command.Route, command.By = args[0], whoami(); address == "" {
			return file.console(func(_ *routes.Config, console *daemon.Console) error {
				return show(console.Command(cmd.Context(), *command))
			})
		}
		token, err := routes.Secret(os.Getenv("KANAT_TOKEN"), tokenFile)
		if err != nil {
			return failed(err)
		}
		client, err := admin.NewClient(address, token, allowPlaintext)
		if err != nil {
			return err
		}
		return failed(show(client.Command(cmd.Context(), *command)))
	}
	flags := cmd.Flags()
	flags.BoolVar(&command.DryRun, "dry-run", false, "only say what it would do")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&address, "url", "", "ask the instance at this `address` instead of the brokers; needs a token and no config")
	flags.StringVar(&tokenFile, "token-file", "", "a `file` with the token for --url (default $KANAT_TOKEN)")
	flags.BoolVar(&allowPlaintext, "allow-plaintext", false, "send the token without TLS beyond loopback")
	return cmd
}

func whoami() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // the name alone will do
	return name + "@" + host
}

func printResult(out io.Writer, result admin.Result) error {
	var s sheet
	news := map[bool]string{true: "paused", false: "not paused"}[result.Paused]
	switch {
	case len(result.Moves) > 0:
		rows := [][]string{{"SOURCE", "FROM", "TO", "REPLAYS", "SKIPS"}}
		var replays, skips int64
		for _, m := range result.Moves {
			replays, skips = replays+m.Replays, skips+m.Skips
			rows = append(rows, []string{m.Source, fmt.Sprint(m.From), fmt.Sprint(m.To), fmt.Sprint(m.Replays), fmt.Sprint(m.Skips)})
		}
		s.table(rows)
		news = fmt.Sprintf("replays %d and skips %d%s", replays, skips, map[bool]string{true: ", once it is resumed"}[result.Paused])
	case result.Changed:
		news = "is now " + map[bool]string{true: "paused", false: "resumed"}[result.Paused]
	default:
		news = "was " + news + "; nothing has changed"
	}
	s.title(dryRunMark(result.DryRun) + "route " + result.Route + " " + news)
	return s.print(out)
}
