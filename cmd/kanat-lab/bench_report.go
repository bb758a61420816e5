package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"kanat/test/rig"
)

// report prints a workload's medians, and fails if Kanat broke its promise in any turn.
func report(w workload, contenders []contender, results [][]result) error {
	lines := []string{"bridge\tmessages/s\tslowest\tfastest\tkanat is\tCPU µs each\tpeak MiB\tstart s\t"}
	if w.rate > 0 {
		lines[0] = "bridge\tp50 ms\tp99 ms\tpeak MiB\t"
	}
	lines[0] += "checked\tlost\tdoubled\tout of order\taltered\t"
	rate := func(r result) float64 { return r.rate }
	for i, turns := range results {
		peak := of(turns, 1, func(r result) float64 { return r.peakMiB })
		figures := fmt.Sprintf("%.0f\t%.0f\t%.0f\t%.2f×\t%.2f\t%.0f\t%.1f", of(turns, 0.5, rate), of(turns, 0, rate), of(turns, 1, rate),
			of(results[0], 0.5, rate)/of(turns, 0.5, rate),
			of(turns, 0.5, func(r result) float64 { return r.cpuMicros }), peak,
			of(turns, 0.5, func(r result) float64 { return r.startup }))
		if w.rate > 0 {
			figures = fmt.Sprintf("%.2f\t%.2f\t%.0f", of(turns, 0.5, func(r result) float64 { return r.p50 }), of(turns, 0.5, func(r result) float64 { return r.p99 }), peak)
		}
		lines = append(lines, contenders[i].name+"\t"+figures+"\t"+verdict(turns))
	}
	fmt.Printf("\n%s: %s\n", w.name, w)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, r := range results[0] {
		if t := r.tally; t.Doubled+t.OutOfOrder+t.Altered > 0 || t.Lost > 0 && !r.cutOff {
			return fmt.Errorf("kanat's tally is not clean: %s", t)
		}
	}
	return nil
}

func of(turns []result, q float64, figure func(result) float64) float64 {
	values := make([]float64, len(turns))
	for i, r := range turns {
		values[i] = figure(r)
	}
	return quantile(values, q)
}

func verdict(turns []result) string {
	var all rig.Tally
	for _, r := range turns {
		all.Add(r.tally)
	}
	lost := fmt.Sprint(all.Lost)
	if slices.ContainsFunc(turns, func(r result) bool { return r.cutOff && r.tally.Lost > 0 }) {
		lost = "cut off"
	}
	return fmt.Sprintf("%d\t%s\t%d\t%d\t%d\t", all.Stored, lost, all.Doubled, all.OutOfOrder, all.Altered)
}
