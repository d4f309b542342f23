package tabular

import (
	"cmp"
	"strings"

	"strobe/internal/termtext"
)

const gutter = "  "

// Terminal describes where text is drawn.
type Terminal struct {
	// Width is in columns. Zero is no limit.
	Width int
	// Color allows ANSI escape sequences.
	Color bool
}

var ansiCodes = map[Look]string{Bold: "1", Faint: "2", Alarm: "33", Fault: "1;31", Accent: "36"}

// Paint gives text a look, if the terminal allows it.
func (term Terminal) Paint(text string, look Look) string {
	if !term.Color || look == Plain {
		return text
	}
	return "\x1b[" + ansiCodes[look] + "m" + text + "\x1b[0m"
}

// Lines returns the headings and then each row. The first column is cut short if the terminal is too narrow.
func (t *Table) Lines(term Terminal) []string {
	a := newAligner(t.Headings, term)
	for _, row := range t.Rows {
		a.addCells(row)
	}
	if term.Width > 0 {
		room := term.Width
		for _, width := range a.widths[1:] {
			room -= len(gutter) + width
		}
		a.widths[0] = max(1, min(a.widths[0], room))
	}
	return a.takeLines()
}

// aligner collects rows, and pads their cells to the widest of each column so far.
type aligner struct {
	term    Terminal
	widths  []int
	numeric []bool
	// fields has the rows that are not yet taken, one after the other.
	fields []field
}

// field is a cell's text, escaped for a terminal.
type field struct {
	text  string
	width int
	look  Look
}

func newAligner(headings []string, term Terminal) *aligner {
	a := &aligner{term: term, widths: make([]int, len(headings)), numeric: make([]bool, len(headings))}
	for column, heading := range headings {
		a.add(column, termtext.Escape(heading), Bold, false)
	}
	return a
}

func (a *aligner) addCells(cells []Cell) {
	for column, c := range cells {
		c.Text = termtext.Escape(cmp.Or(c.Name, c.Text))
		a.add(column, c.String(), c.Look, c.Numeric)
	}
}

func (a *aligner) add(column int, text string, look Look, numeric bool) {
	f := field{text: text, width: termtext.Width(text), look: look}
	a.fields = append(a.fields, f)
	a.widths[column] = max(a.widths[column], f.width)
	a.numeric[column] = a.numeric[column] || numeric
}

func (a *aligner) takeLines() []string {
	var lines []string
	var line strings.Builder
	for i, f := range a.fields {
		column := i % len(a.widths)
		if f.width > a.widths[column] {
			f.text = termtext.Truncate(f.text, a.widths[column])
			f.width = termtext.Width(f.text)
		}
		text, padding := a.term.Paint(f.text, f.look), strings.Repeat(" ", a.widths[column]-f.width)
		if a.numeric[column] {
			line.WriteString(padding + text + gutter)
		} else {
			line.WriteString(text + padding + gutter)
		}
		if column == len(a.widths)-1 {
			lines = append(lines, strings.TrimRight(line.String(), " "))
			line.Reset()
		}
	}
	a.fields = a.fields[:0]
	return lines
}
