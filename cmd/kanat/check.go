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
			err := file.console(func(_ *routes.Config, console *daemon.Console) (err error) {
				reports := console.Check(cmd.Context(), connect)
				if slices.ContainsFunc(reports, func(r daemon.RouteReport) bool { return len(r.Errors) > 0 }) {
					err = errors.New("not every route is ready")
				}
				if asJSON {
					return errors.Join(err, writeJSON(cmd.OutOrStdout(), checkResult{OK: err == nil, Routes: reports}))
				}
				return errors.Join(err, printReports(cmd.OutOrStdout(), reports))
			})
			if invalid, ok := errors.AsType[*routes.InvalidError](err); ok && asJSON {
				return errors.Join(err, writeJSON(cmd.OutOrStdout(), checkResult{Problems: invalid.Problems}))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also ask the brokers about topics and streams, and try their newest messages; changes nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printReports(out io.Writer, reports []daemon.RouteReport) error {
	var s sheet
	for _, report := range reports {
		s.title(report.Name)
		s.lines("from", report.From)
		if len(report.Topics) > 0 {
			s.lines("topics", strings.Join(report.Topics, ", "))
		}
		s.lines("to", report.To)
		if report.Reply != "" {
			s.lines("reply", report.Reply)
		}
		s.lines("guarantee", report.Guarantee)
		if report.Tried > 0 {
			s.lines("tried", fmt.Sprintf("the newest message of %d source(s)", report.Tried))
		}
		s.lines("note", report.Notes...)
		s.lines("ERROR", report.Errors...)
	}
	return s.print(out)
}
