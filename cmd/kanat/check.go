package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
	"kanat/routes"
)

type checkResult struct {
	OK       bool                 `json:"ok"`
	Problems []routes.Problem     `json:"problems,omitempty"`
	Routes   []daemon.RouteReport `json:"routes,omitempty"`
}

func checkCommand(file *configFlag) *cobra.Command {
	var connect, asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the routes file and print each route's guarantee",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := file.load()
			if invalid, ok := errors.AsType[*routes.InvalidError](err); ok && asJSON {
				return errors.Join(err, writeJSON(cmd.OutOrStdout(), checkResult{Problems: invalid.Problems}))
			} else if err != nil {
				return err
			}
			reports, err := daemon.Check(cmd.Context(), config, connect)
			if err != nil {
				return failed(err)
			}
			if slices.ContainsFunc(reports, func(r daemon.RouteReport) bool { return len(r.Errors) > 0 }) {
				err = failed(errors.New("the brokers are not ready for every route"))
			}
			if asJSON {
				return errors.Join(err, writeJSON(cmd.OutOrStdout(), checkResult{OK: err == nil, Routes: reports}))
			}
			return errors.Join(err, printReports(cmd.OutOrStdout(), reports))
		},
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also ask the brokers about topics and streams; changes nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printReports(out io.Writer, reports []daemon.RouteReport) error {
	var text strings.Builder
	lines := func(label string, values ...string) {
		for _, value := range values {
			fmt.Fprintf(&text, "  %-10s %s\n", label, value)
		}
	}
	for _, report := range reports {
		fmt.Fprintln(&text, report.Name)
		lines("from", report.From)
		if len(report.Topics) > 0 {
			lines("topics", strings.Join(report.Topics, ", "))
		}
		lines("to", report.To)
		lines("guarantee", report.Guarantee)
		lines("note", report.Notes...)
		lines("ERROR", report.Errors...)
	}
	_, err := io.WriteString(out, text.String())
	return failed(err)
}
