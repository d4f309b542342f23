package tabular

import (
	"cmp"
	"slices"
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

var ansiCodes = map[Look]string{Bold: "1", Faint: "2", Alarm: "33", Fault: "1;31", Accent: "36", Code: "1"}

// Paint gives text a look, if the terminal allows it.
func (term Terminal) Paint(text string, look Look) string {
	if !term.Color || look == Plain {
		return text
	}
	return "\x1b[" + ansiCodes[look] + "m" + text + "\x1b[0m"
}

// Lines returns the headings and then each row, as Fit does, and then what that says of the fit.
func (t *Table) Lines(term Terminal) []string {
	lines, loss := t.Fit(term)
	return append(lines, term.remark(loss)...)
}

// Fit returns the headings and then each row. If columns had to give way, loss is a sentence that says so.
func (t *Table) Fit(term Terminal) (lines []string, loss string) {
	a := newAligner(t.Headings)
	a.term, a.ranking = term, t.Ranking
	for _, row := range t.Rows {
		a.addCells(row)
	}
	lines = a.takeLines()
	return lines, a.loss
}

// Width returns how many columns of a terminal all of the table takes.
func (t *Table) Width() int {
	a := newAligner(t.Headings)
	for _, row := range t.Rows {
		a.addCells(row)
	}
	return a.fit()[0].width()
}

func (term Terminal) remark(text string) []string {
	lines := termtext.Wrap(text, term.Width)
	for i, line := range lines {
		lines[i] = term.Paint(line, Faint)
	}
	return lines
}

// aligner collects rows, and pads their cells to the widest of each column so far.
type aligner struct {
	term    Terminal
	ranking Ranking
	columns []column
	// fields has the rows that are not yet taken, one after the other.
	fields []field
	// shown is the layout of the lines that were taken last, and loss says what they lack.
	shown layout
	loss  string
	// scratch is where a line is put together.
	scratch []byte
}

type column struct {
	heading string
	width   int
	// filled means that some cell is known.
	numeric, filled bool
}

// field is a cell's text, escaped for a terminal.
type field struct {
	text  string
	width int
	look  Look
}

func newAligner(headings []string) *aligner {
	a := &aligner{}
	for _, heading := range headings {
		heading = termtext.Escape(heading)
		a.columns = append(a.columns, column{heading: heading, width: termtext.Width(heading)})
	}
	return a
}

func (a *aligner) addCells(cells []Cell) {
	for i, c := range cells {
		c.Text = termtext.Escape(cmp.Or(c.Name, c.Text))
		a.add(i, c.String(), c.Look, c.Numeric)
	}
}

func (a *aligner) add(i int, text string, look Look, numeric bool) {
	f, c := field{text: text, width: termtext.Width(text), look: look}, &a.columns[i]
	a.fields = append(a.fields, f)
	c.width = max(c.width, f.width)
	c.numeric = c.numeric || numeric
	c.filled = c.filled || text != unknown
}

// takeLines begins with the headings the first time, and whenever later rows change which columns fit.
func (a *aligner) takeLines() (lines []string) {
	headings := make([]field, len(a.columns))
	for i, c := range a.columns {
		headings[i] = field{text: c.heading, width: termtext.Width(c.heading), look: Bold}
	}
	layouts := a.fit()
	for _, l := range layouts {
		if !l.hasSameColumns(a.shown) {
			if a.shown != nil {
				lines = append(lines, "")
			}
			lines = append(lines, a.line(headings, l))
		}
		for row := range slices.Chunk(a.fields, len(a.columns)) {
			lines = append(lines, a.line(row, l))
		}
		a.shown = l
	}
	a.fields, a.loss = a.fields[:0], a.describeLoss(layouts)
	return lines
}

func (a *aligner) line(row []field, widths layout) string {
	line := a.scratch[:0]
	for i, f := range row {
		if widths[i] == 0 {
			continue
		}
		if f.width > widths[i] {
			f.text = termtext.Truncate(f.text, widths[i])
			f.width = termtext.Width(f.text)
		}
		text, padding := a.term.Paint(f.text, f.look), strings.Repeat(" ", widths[i]-f.width)
		if a.columns[i].numeric {
			line = append(append(line, padding...), text...)
		} else {
			line = append(append(line, text...), padding...)
		}
		line = append(line, gutter...)
	}
	a.scratch = line
	return strings.TrimRight(string(line), " ")
}
