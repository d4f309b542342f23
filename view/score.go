// Package view decides what reports and tables say, and prints them.
package view

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/termtext"
	"strobe/internal/units"
	"strobe/score"
	"strobe/view/internal/grid"
)

const (
	tableWidth  = 100
	leftAligned = 2
	// Scores and coverage below these are coloured to draw the eye.
	poorBalance  = 4
	thinCoverage = 90
)

// Style says how a table is drawn.
type Style struct {
	// Color allows ANSI escape sequences.
	Color bool
}

// WriteScoreTable writes the report for a person to read, within 100 columns.
func WriteScoreTable(r *score.Report, w io.Writer, style Style) error {
	page := grid.Page{Width: tableWidth, Color: style.Color}
	writeHeading(r, &page)
	page.Blank()

	var notes footnotes
	rows := [][]grid.Cell{headerRow("RESOURCE", "OVER TIME", "USAGE", "PEAK", "BALANCE", "LIMIT", "COVERAGE")}
	for i := range r.Resources {
		rows = append(rows, resourceRows(&r.Resources[i], &notes)...)
	}
	page.Table(rows, leftAligned)
	page.Blank()

	writeReductions(r, &page)
	anyShared := slices.ContainsFunc(r.Resources, func(res score.Resource) bool { return res.Shared })
	if anyShared {
		page.Paragraph("* ", "measured on nodes shared with other jobs, whose use is included", grid.Plain)
	}
	for i, note := range notes {
		page.Paragraph(superscript(i+1)+" ", termtext.Escape(note), grid.Plain)
	}
	if anyShared || len(notes) > 0 {
		page.Blank()
	}
	page.Paragraph("", "Usage (the mean while active) and peak are shares of a node's limit, scored [1] to [10].", grid.Faint)
	page.Paragraph("", "Balance is the spread between nodes; [10] is even. Over time, _ is zero and · is no data.", grid.Faint)
	page.Blank()
	writeAppMetrics(r, &page)
	writeTotals(r, &page)
	writeFindings(r, &page)
	_, err := io.WriteString(w, strings.TrimRight(page.String(), "\n")+"\n")
	return err
}

func writeHeading(r *score.Report, page *grid.Page) {
	job := &r.Job
	title := "Job " + job.ID
	if job.Name != nil {
		title += " (" + *job.Name + ")"
	}
	if job.User != nil {
		title += ", user " + *job.User
	}
	if job.Cluster != nil {
		title += ", cluster " + *job.Cluster
	}
	page.Paragraph("", termtext.Escape(title), grid.Bold)

	ran := "ran"
	if job.Running {
		ran = "running for"
	}
	if r.Part != (score.Part{}) {
		ran = "scored for " + describePart(r.Part) + ":"
	}
	page.Paragraph("", termtext.Escape(fmt.Sprintf("%s, started %s, %s %s", formatNodes(job.Nodes),
		job.Start.UTC().Format(time.RFC3339), ran, units.FormatSeconds(r.DurationSeconds))), grid.Plain)
}

// writeReductions names the resources that come from reductions, by resolution.
func writeReductions(r *score.Report, page *grid.Page) {
	names := map[float64][]string{}
	for _, res := range r.Resources {
		if res.Reduced && res.ResolutionSeconds != nil {
			seconds := *res.ResolutionSeconds
			names[seconds] = append(names[seconds], strings.TrimSpace(res.Name+" "+res.Instance))
		}
	}
	for _, seconds := range slices.Sorted(maps.Keys(names)) {
		page.Paragraph("", fmt.Sprintf("Scored from reductions, at a resolution of %s: %s.",
			units.FormatSeconds(seconds), termtext.Escape(strings.Join(names[seconds], ", "))), grid.Plain)
	}
	if len(names) > 0 {
		page.Paragraph("", "Shorter bursts and pauses are averaged out, so usage and peak may read low.", grid.Plain)
		page.Blank()
	}
}

func headerRow(titles ...string) []grid.Cell {
	var row []grid.Cell
	for _, title := range titles {
		row = append(row, grid.Cell{Text: title, Look: grid.Bold})
	}
	return row
}

func resourceRows(r *score.Resource, notes *footnotes) [][]grid.Cell {
	name := r.Name
	if r.Shared {
		name += "*"
	}
	if r.Instance != "" {
		name += " " + r.Instance
	}
	unknown := func(figure string) grid.Cell {
		return grid.Cell{Text: "-" + notes.mark(r.Reasons[figure]), Look: grid.Faint}
	}
	scored := func(figure string, pct *float64, score *int, cell func(float64, int) grid.Cell) grid.Cell {
		if pct == nil || score == nil {
			return unknown(figure)
		}
		return cell(*pct, *score)
	}
	usage, peak := scored("usage_pct", r.UsagePct, r.UsageScore, scoreCell), scored("peak_pct", r.PeakPct, r.PeakScore, scoreCell)
	balance := scored("sigma_pct", r.SigmaPct, r.BalanceScore, balanceCell)
	var limit, coverage grid.Cell
	if r.Limit == nil {
		limit = unknown("limit")
	} else {
		limit.Text = units.FormatAmount(*r.Limit, r.Unit)
	}
	if r.CoveragePct == nil {
		coverage = unknown("coverage_pct")
	} else if coverage.Text = units.FormatPercent(*r.CoveragePct); *r.CoveragePct < thinCoverage {
		coverage.Look = grid.Warning
	}
	rows := [][]grid.Cell{{
		{Text: termtext.Escape(name)}, {Text: sparkline(r.TimelinePct), Look: grid.Accent}, usage, peak, balance, limit, coverage,
	}}
	if r.UsagePct == nil && r.UsageValue != nil && *r.UsageValue > 0 {
		peak := grid.Cell{Text: "-", Look: grid.Faint} // a role may hide it
		if r.PeakValue != nil {
			peak = grid.Cell{Text: units.FormatAmount(*r.PeakValue, r.Unit)}
		}
		rows = append(rows, []grid.Cell{{}, {Text: "(scaled to its peak)", Look: grid.Faint}, {Text: units.FormatAmount(*r.UsageValue, r.Unit)}, peak})
	}
	return rows
}

func scoreCell(pct float64, score int) grid.Cell {
	return grid.Cell{Text: fmt.Sprintf("%s %4s", units.FormatPercent(pct), "["+strconv.Itoa(score)+"]")}
}

func balanceCell(sigmaPct float64, score int) grid.Cell {
	cell := scoreCell(sigmaPct, score)
	if !strings.HasPrefix(cell.Text, "<") {
		cell.Text = "±" + cell.Text
	}
	if score < poorBalance {
		cell.Look = grid.Warning
	}
	return cell
}

func sparkline(timelinePct []*float64) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, len(timelinePct))
	for i, pct := range timelinePct {
		switch {
		case pct == nil:
			line[i] = '·'
		case *pct <= 0:
			line[i] = '_'
		default:
			eighths := math.Round(min(*pct, 100) / 100 * float64(len(bars)))
			line[i] = bars[max(1, int(eighths))-1]
		}
	}
	return string(line)
}

// footnotes are reasons, in the order of their first use.
type footnotes []string

func (f *footnotes) mark(reason string) string {
	if !slices.Contains(*f, reason) {
		*f = append(*f, reason)
	}
	return superscript(slices.Index(*f, reason) + 1)
}

func superscript(n int) string {
	digits := []rune("⁰¹²³⁴⁵⁶⁷⁸⁹")
	return strings.Map(func(digit rune) rune { return digits[digit-'0'] }, strconv.Itoa(n))
}

// describePart says in words which part it is.
func describePart(p score.Part) string {
	var clauses []string
	if p.Step != "" {
		clauses = append(clauses, "step "+p.Step)
	}
	if p.Phase != "" {
		clauses = append(clauses, "phase "+p.Phase)
	}
	if p.From != 0 {
		clauses = append(clauses, "from "+p.From.String())
	}
	if p.To != 0 {
		clauses = append(clauses, "until "+p.To.String())
	}
	return strings.Join(clauses, ", ")
}

func formatNodes(nodes []string) string {
	const mostListed = 3
	switch n := len(nodes); {
	case n == 0:
		return "no nodes"
	case n == 1:
		return "1 node (" + nodes[0] + ")"
	case n <= mostListed:
		return fmt.Sprintf("%d nodes (%s)", n, strings.Join(nodes, ", "))
	default:
		return fmt.Sprintf("%d nodes (%s … %s)", n, nodes[0], nodes[n-1])
	}
}
