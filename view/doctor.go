package view

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"strobe/internal/termtext"
	"strobe/view/tabular"
)

// Diagnosis is the outcome of one of doctor's checks.
type Diagnosis struct {
	Check, Status, Detail, Fix string
	// Fault means that it needs attention.
	Fault bool
}

// Diagnoses prints doctor's checks. In a terminal their details wrap; elsewhere each keeps to one line, for grep.
func (p Printer) Diagnoses(results []Diagnosis) error {
	if p.Format != tabular.Aligned {
		out := p.Table("check", "status", "detail", "fix")
		for _, d := range results {
			out.Add(tabular.Texts(d.Check, d.Status, d.Detail, d.Fix)...)
		}
		return out.Flush()
	}
	results = slices.Concat([]Diagnosis{{Check: "check", Status: "status", Detail: "detail"}}, results)
	var checkWidth, statusWidth int
	for _, d := range results {
		checkWidth, statusWidth = max(checkWidth, len(d.Check)), max(statusWidth, len(d.Status))
	}
	out := bufio.NewWriter(p.Out)
	for _, d := range results {
		head := fmt.Sprintf("%-*s  %-*s  ", checkWidth, d.Check, statusWidth, d.Status)
		detail := d.describe(len(head), p.Terminal.Width)
		if d.Fault {
			head = p.Terminal.Paint(head, tabular.Fault)
		}
		fmt.Fprintln(out, head+detail)
	}
	return out.Flush()
}

// describe gives the detail and the fix, wrapped between two columns if there is room.
func (d Diagnosis) describe(indent, width int) string {
	const narrowest = 30
	parts := []string{termtext.Escape(d.Detail)}
	if d.Fix != "" {
		parts = append(parts, "to fix: "+termtext.Escape(d.Fix))
	}
	if width-indent < narrowest {
		return strings.Join(parts, "; ")
	}
	var lines []string
	for _, part := range parts {
		lines = append(lines, termtext.Wrap(part, width-indent)...)
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", indent))
}
