package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"strobe/bench/internal/harness"
)

const noPeer = "no peer given"

// row is a line of the table.
type row struct{ what, result, spread, peer, goal, verdict string }

func (r row) fields() []string {
	return []string{r.what, r.result, r.spread, r.peer, r.goal, r.verdict}
}

func printTable(w io.Writer, rows []row) {
	rows = slices.Insert(slices.Clone(rows), 0, row{"What", "Result", "Range", "Peer", "Goal", "Verdict"}, row{})
	var widths [6]int
	for _, r := range rows {
		for i, cell := range r.fields() {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for line, r := range rows {
		for i, cell := range r.fields() {
			if line == 1 {
				cell = strings.Repeat("-", widths[i])
			}
			fmt.Fprintf(w, "| %-*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
}

// goal is a bound on a figure. The zero value is none.
type goal struct {
	sign  string
	bound float64
}

func atMost(bound float64) goal  { return goal{"≤", bound} }
func below(bound float64) goal   { return goal{"<", bound} }
func atLeast(bound float64) goal { return goal{"≥", bound} }

func (g goal) judge(value float64, unit string) (text, outcome string) {
	if g.sign == "" {
		return "", ""
	}
	met := map[string]bool{"≤": value <= g.bound, "<": value < g.bound, "≥": value >= g.bound}[g.sign]
	return strings.TrimSpace(fmt.Sprintf("%s %g %s", g.sign, g.bound, unit)), harness.Verdict(met)
}

// figure is the row for the median of some repeats.
func figure(what, unit string, repeats []float64, g goal) row {
	r := row{what: what, result: amount(harness.Median(repeats), unit), spread: spread(repeats)}
	r.goal, r.verdict = g.judge(harness.Median(repeats), unit)
	return r
}

// ratio is the row for repeats that were each measured beside one of a peer's, if it ran.
func ratio(what, unit string, ours []float64, peer string, theirs []float64, g goal) row {
	r := figure(what, unit, ours, goal{})
	if len(theirs) == 0 {
		r.goal, _ = g.judge(0, "× "+peer)
		r.verdict = noPeer
		return r
	}
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	r.result, r.spread = fmt.Sprintf("%s, %s ×", r.result, amount(harness.Median(ratios), "")), spread(ratios)
	r.goal, r.verdict = g.judge(harness.Median(ratios), "×")
	return r.beside(peer, unit, theirs)
}

// beside adds a peer's figure, if it ran.
func (r row) beside(peer, unit string, repeats []float64) row {
	if len(repeats) > 0 {
		r.peer = strings.TrimPrefix(r.peer+"; "+peer+" "+amount(harness.Median(repeats), unit), "; ")
	}
	return r
}

// amount keeps three significant digits, and all of the whole part.
func amount(value float64, unit string) string {
	decimals := 0
	if value != 0 {
		decimals = min(4, max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))))
	}
	return strings.TrimSpace(strconv.FormatFloat(value, 'f', decimals, 64) + " " + unit)
}

func spread(repeats []float64) string {
	if len(repeats) < 2 {
		return ""
	}
	return amount(slices.Min(repeats), "") + " to " + amount(slices.Max(repeats), "")
}

func percentile(values []float64, p float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p/100*float64(len(values))))-1]
}
