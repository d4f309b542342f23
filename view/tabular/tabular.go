// Package tabular prints rows as an aligned table, CSV or lines of JSON.
package tabular

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"unicode/utf8"

	"strobe/internal/csvtext"
	"strobe/internal/termtext"
	"strobe/metric"
)

// Format is "table", "csv" or "json".
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// lookahead is how many rows decide a table's widths, so that any number can stream.
const lookahead = 1000

// Writer prints rows. Null is a dash in a table, an empty field in CSV, and null in JSON.
type Writer struct {
	out     *bufio.Writer
	format  Format
	columns []string
	cells   []cell
	line    []byte

	held    [][]string
	widths  []int
	numeric []bool
}

// New returns a Writer of the given columns.
func New(out io.Writer, format Format, columns ...string) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), format: format, columns: columns}
	switch format {
	case CSV:
		_, _ = w.out.WriteString(strings.Join(columns, ",") + "\n") // an error stays, for the next call
	case Table:
		w.widths, w.numeric = make([]int, len(columns)), make([]bool, len(columns))
		w.hold(columns)
	}
	return w
}

// Row prints one row.
func (w *Writer) Row(values ...metric.Value) error {
	w.cells = w.cells[:0]
	for _, value := range values {
		if value.Type() == metric.Text {
			w.cells = append(w.cells, cell{text: value.String()})
		} else {
			w.cells = append(w.cells, cell{number: value})
		}
	}
	return w.print()
}

// TextRow prints a row of texts, in which an empty one is null. Unlike a
// metric.Value, these may have any length.
func (w *Writer) TextRow(texts ...string) error {
	w.cells = w.cells[:0]
	for _, text := range texts {
		w.cells = append(w.cells, cell{text: text})
	}
	return w.print()
}

// cell has a text, a number or neither.
type cell struct {
	text   string
	number metric.Value
}

func (w *Writer) print() error {
	if w.format == Table {
		return w.printAligned()
	}
	w.line = w.line[:0]
	for i, c := range w.cells {
		if i > 0 {
			w.line = append(w.line, ',')
		}
		if w.format == JSON {
			w.appendMember(i, c)
		} else {
			w.line = c.number.Append(csvtext.Append(w.line, c.text))
		}
	}
	if w.format == JSON {
		w.line = append(w.line, '}')
	}
	w.line = append(w.line, '\n')
	_, err := w.out.Write(w.line)
	return err
}

func (w *Writer) appendMember(i int, c cell) {
	if i == 0 {
		w.line = append(w.line, '{')
	}
	w.line = append(append(append(w.line, '"'), w.columns[i]...), '"', ':')
	switch {
	case c.text != "":
		quoted, _ := json.Marshal(c.text) // a string always marshals
		w.line = append(w.line, quoted...)
	case c.number.IsNull():
		w.line = append(w.line, "null"...)
	default:
		w.line = c.number.Append(w.line)
	}
}

func (w *Writer) printAligned() error {
	texts := make([]string, len(w.cells))
	for i, c := range w.cells {
		texts[i] = cmp.Or(termtext.Escape(c.text), c.number.String(), "-")
		w.numeric[i] = w.numeric[i] || !c.number.IsNull()
	}
	w.hold(texts)
	if len(w.held) < lookahead {
		return nil
	}
	return w.release()
}

func (w *Writer) hold(texts []string) {
	for i, text := range texts {
		w.widths[i] = max(w.widths[i], utf8.RuneCountInString(text))
	}
	w.held = append(w.held, texts)
}

func (w *Writer) release() error {
	for _, texts := range w.held {
		var line strings.Builder
		for i, text := range texts {
			padding := strings.Repeat(" ", w.widths[i]-utf8.RuneCountInString(text))
			if w.numeric[i] {
				line.WriteString(padding + text + "  ")
			} else {
				line.WriteString(text + padding + "  ")
			}
		}
		if _, err := w.out.WriteString(strings.TrimRight(line.String(), " ") + "\n"); err != nil {
			return err
		}
	}
	w.held = w.held[:0]
	return nil
}

// Flush prints what is still held.
func (w *Writer) Flush() error {
	if err := w.release(); err != nil {
		return err
	}
	return w.out.Flush()
}
