package tabular

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"strobe/internal/csvtext"
	"strobe/internal/termtext"
	"strobe/metric"
)

// Format is "table", "csv" or "json".
type Format string

// The formats.
const (
	Aligned Format = "table"
	CSV     Format = "csv"
	JSON    Format = "json"
)

// lookahead is how many rows decide the widths of aligned columns, so that any number can stream.
const lookahead = 1000

// Writer prints rows as they come. Unknown is a dash in a table, an empty field in CSV, and null in JSON.
type Writer struct {
	out      *bufio.Writer
	format   Format
	headings []string
	aligner  *aligner
	// toldLoss is what was last said of the columns that gave way.
	toldLoss string
	line     []byte
	err      error
}

// New returns a Writer of the given columns. For JSON, their names must need no escaping.
func New(out io.Writer, format Format, headings ...string) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), format: format, headings: headings}
	switch format {
	case CSV:
		w.Add(Texts(headings...)...)
	case Aligned:
		w.aligner = newAligner(headings)
	}
	return w
}

// Fit keeps an aligned table within a number of columns, unless that is 0.
func (w *Writer) Fit(width int) *Writer {
	if w.format == Aligned {
		w.aligner.term.Width = width
	}
	return w
}

// Rank says which columns give way if the table does not fit.
func (w *Writer) Rank(ranking Ranking) *Writer {
	if w.format == Aligned {
		w.aligner.ranking = ranking
	}
	return w
}

// Add prints a row. Flush reports any error.
func (w *Writer) Add(cells ...Cell) {
	if w.format == Aligned {
		w.aligner.addCells(cells)
	} else {
		for column, c := range cells {
			if !c.Value.IsNull() {
				c.Text = ""
			}
			w.appendField(column, c.Text, c.Value)
		}
	}
	w.endRow()
}

// Row prints a row of stored values, with all their digits. It returns the first error so far.
func (w *Writer) Row(values ...metric.Value) error {
	for column, value := range values {
		text, number := "", value
		if value.Type() == metric.Text {
			text, number = value.String(), metric.Value{}
		}
		if w.format == Aligned {
			w.line = number.Append(w.line[:0])
			w.aligner.add(column, cmp.Or(termtext.Escape(text), string(w.line), unknown), Plain, !number.IsNull())
		} else {
			w.appendField(column, text, number)
		}
	}
	w.endRow()
	return w.err
}

// appendField takes a text, a number or neither.
func (w *Writer) appendField(column int, text string, number metric.Value) {
	if column > 0 {
		w.line = append(w.line, ',')
	}
	if w.format == CSV {
		w.line = number.Append(csvtext.Append(w.line, text))
		return
	}
	if column == 0 {
		w.line = append(w.line, '{')
	}
	w.line = append(append(append(w.line, '"'), w.headings[column]...), '"', ':')
	switch {
	case text != "":
		w.line = appendJSONString(w.line, text)
	case number.IsNull():
		w.line = append(w.line, "null"...)
	default:
		w.line = number.Append(w.line)
	}
}

// appendJSONString gives what json.Marshal does, and calls it only for a text that it might change.
func appendJSONString(line []byte, text string) []byte {
	mayChange := func(r rune) bool {
		return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&'
	}
	if !strings.ContainsFunc(text, mayChange) {
		return append(append(append(line, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(line, quoted...)
}

func (w *Writer) endRow() {
	switch w.format {
	case Aligned:
		if len(w.aligner.fields) >= lookahead*len(w.headings) {
			w.writeLines(w.aligner.takeLines())
		}
		return
	case JSON:
		w.line = append(w.line, '}')
	}
	w.line = append(w.line, '\n')
	_, w.err = w.out.Write(w.line) // once it has failed, a bufio.Writer keeps returning that error
	w.line = w.line[:0]
}

func (w *Writer) writeLines(lines []string) {
	for _, line := range lines {
		_, _ = w.out.WriteString(line) // the next write returns its error too
		w.err = w.out.WriteByte('\n')
	}
}

// Flush prints what is still held, and returns the first error so far.
func (w *Writer) Flush() error {
	if w.format == Aligned {
		w.writeLines(w.aligner.takeLines())
		if loss := w.aligner.loss; loss != "" && loss != w.toldLoss {
			w.writeLines(w.aligner.term.remark(loss + " For all of it, use --format csv or a pipe."))
			w.toldLoss = loss
		}
	}
	return w.out.Flush()
}
