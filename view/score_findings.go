package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/termtext"
	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/score"
	"strobe/view/internal/grid"
)

func writeTotals(r *score.Report, page *grid.Page) {
	var lines []string
	if r.WastedNodeHours != nil {
		hours := units.FormatNumber(*r.WastedNodeHours)
		if *r.WastedNodeHours < 0.01 {
			hours = "under 0.01"
		}
		lines = append(lines, "Wasted: "+hours+" node-hours")
	}
	if r.EnergyJoules != nil {
		line := "Energy: " + units.FormatAmount(*r.EnergyJoules, units.Joules) + " (" + units.FormatEnergy(*r.EnergyJoules) + ")"
		if r.EnergyEstimated {
			line += ", an estimate of the job's part of shared nodes"
		}
		lines = append(lines, line)
	}
	for _, totals := range r.Lustre {
		lines = append(lines, describeServers(&totals))
	}
	if len(r.Groups) > 0 {
		lines = append(lines, describeGroups(r.Groups))
	}
	for _, line := range lines {
		page.Paragraph("", termtext.Escape(line), grid.Plain)
	}
	if len(lines) > 0 {
		page.Blank()
	}
}

func describeServers(t *score.LustreTotals) string {
	var amounts []string
	if t.ReadBytes != nil {
		amounts = append(amounts, units.FormatTraffic(*t.ReadBytes)+" read")
	}
	if t.WriteBytes != nil {
		amounts = append(amounts, units.FormatTraffic(*t.WriteBytes)+" written")
	}
	if t.MetadataOps != nil {
		amounts = append(amounts, fmt.Sprintf("%.0f metadata operations", *t.MetadataOps))
	}
	return fmt.Sprintf("Servers of %s: %s", t.FileSystem, strings.Join(amounts, ", "))
}

func describeGroups(groups []score.Group) string {
	clauses := []string{words.Count(len(groups[0].Nodes), "node") + " alike"}
	for _, g := range groups[1:] {
		verb := "differ"
		if len(g.Nodes) == 1 {
			verb = "differs"
		}
		clauses = append(clauses, fmt.Sprintf("%s %s, in %s", words.Nodes(g.Nodes), verb, words.Join(g.Differs)))
	}
	return "Nodes: " + strings.Join(clauses, "; ")
}

func writeAppMetrics(r *score.Report, page *grid.Page) {
	if len(r.AppMetrics) == 0 {
		return
	}
	rows := [][]grid.Cell{headerRow("APPLICATION METRIC", "PER RANK", "RANKS", "MEAN", "LEAST (RANK)", "MOST (RANK)", "BALANCE")}
	for _, m := range r.AppMetrics {
		extreme := func(value float64, rank *int) grid.Cell {
			if rank == nil {
				return grid.Cell{Text: units.FormatNumber(value)}
			}
			return grid.Cell{Text: fmt.Sprintf("%s (%d)", units.FormatNumber(value), *rank)}
		}
		balance := grid.Cell{Text: "-", Look: grid.Faint}
		if m.SigmaPct != nil && m.BalanceScore != nil {
			balance = balanceCell(*m.SigmaPct, *m.BalanceScore)
		}
		rows = append(rows, []grid.Cell{
			{Text: termtext.Escape(m.Name)}, {Text: map[string]string{"gauge": "mean", "counter": "total", "timer": "seconds"}[m.Kind]},
			{Text: strconv.Itoa(m.Ranks)}, {Text: units.FormatNumber(m.Mean)}, extreme(m.Min, m.MinRank), extreme(m.Max, m.MaxRank), balance,
		})
	}
	page.Table(rows, leftAligned)
	if r.MoreAppMetrics {
		page.Paragraph("", "There are more; strobe query --set app has them all.", grid.Faint)
	}
	page.Blank()
}

func writeFindings(r *score.Report, page *grid.Page) {
	for _, f := range r.Findings {
		page.Paragraph("", termtext.Escape(f.Kind)+", "+describeTime(r, f.From, f.To), grid.Warning)
		page.Paragraph("  ", termtext.Escape(f.Message), grid.Plain)
		if len(f.OtherJobs) > 0 {
			page.Paragraph("  Jobs: ", termtext.Escape(strings.Join(f.OtherJobs, ", ")), grid.Plain)
		}
		page.Paragraph("  Try: ", termtext.Escape(f.Advice), grid.Plain)
		page.Blank()
	}
	if len(r.Findings) > 0 {
		return
	}
	if len(r.Checked) == 0 {
		page.Paragraph("", "No findings: there is too little data of this job alone to check anything.", grid.Plain)
		return
	}
	text := "No findings. Checked: " + strings.Join(r.Checked, ", ") + "."
	if !slices.ContainsFunc(r.Resources, func(res score.Resource) bool { return res.Name == "mpi" }) {
		text += " Busy CPUs may still be waiting in MPI, which was not measured."
	}
	page.Paragraph("", termtext.Escape(text), grid.Plain)
}

// describeTime counts from the start of the job, as its output does.
func describeTime(r *score.Report, from, to metric.Time) string {
	start, end := from.Sub(r.Job.Start), to.Sub(r.Job.Start)
	if r.Part == (score.Part{}) && end.Seconds()-start.Seconds() >= 0.98*r.DurationSeconds {
		return "throughout"
	}
	since := func(d time.Duration) string { return units.FormatSeconds(d.Seconds()) }
	return fmt.Sprintf("from %s to %s into the job", since(start), since(end))
}
