package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kanat/bridge/admin"
	"kanat/routes"
)

func statusCommand(file *configFlag) *cobra.Command {
	var address string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each route's state, owners, rate, lag, dead letters and last error",
		Long:  "It asks the instance at the config's http.listen, which asks the others through NATS.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if address == "" {
				address = routes.DefaultListen()
				// A file that an instance has refused must not hide that instance's word on it.
				if config, err := routes.Load(file.path); err == nil {
					address = config.HTTP.Listen
				} else if file.path != "" {
					cmd.PrintErrf("%v\nAsking %s instead.\n", err, address)
				}
			}
			client, err := admin.NewClient(address, "", false)
			if err != nil {
				return err
			}
			status, err := client.Status(cmd.Context())
			if err != nil {
				return failed(err)
			} else if asJSON {
				return writeJSON(cmd.OutOrStdout(), status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	cmd.Flags().StringVar(&address, "url", "", "the `address` of an instance, instead of the config's")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(out io.Writer, status admin.Status) error {
	var s sheet
	rows := [][]string{{"ROUTE", "STATE", "OWNER", "RATE/S", "LAG", "DEAD", "LAST ERROR"}}
	for _, r := range status.Routes {
		lag, last := humanize.Comma(r.Lag), r.Cause
		if r.Lag > 0 {
			lag += fmt.Sprintf(" (%s)", time.Duration(r.LagSeconds)*time.Second)
		}
		if last == "" && r.LastError.Cause != "" {
			last = humanize.Time(r.LastError.At) + ": " + r.LastError.Cause
		}
		rows = append(rows, []string{
			r.Name, string(r.State), cmp.Or(strings.Join(r.Owners, ","), "-"), humanize.CommafWithDigits(r.Rate, 1), lag, humanize.Comma(int64(r.DeadLetters)), cmp.Or(last, "-"),
		})
	}
	s.table(rows)
	for _, r := range status.Routes {
		if len(r.Notes) > 0 {
			s.title(r.Name)
			s.lines("note", r.Notes...)
		}
	}
	rows = [][]string{{}, {"INSTANCE", "VERSION", "CONFIG", "CONNECTIONS"}}
	for _, instance := range status.Instances {
		var connections []string
		for _, c := range instance.Connections {
			connections = append(connections, c.Name+map[bool]string{true: " up", false: " DOWN"}[c.Up])
		}
		rows = append(rows, []string{instance.Name, instance.Version, instance.Config, strings.Join(connections, ", ")})
	}
	s.table(rows)
	for _, instance := range status.Instances {
		if instance.ReloadError != "" {
			s.title(instance.Name + " has not reloaded its routes file")
			s.lines("cause", strings.Split(instance.ReloadError, "\n")...)
		}
	}
	return s.print(out)
}
