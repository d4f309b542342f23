package runtable

import (
	"bytes"
	"iter"
	"math"

	"strobe/internal/disk"
	"strobe/internal/parallel"
	"strobe/metric"
)

// Reader reads some columns of one day after another, into the same memory.
type Reader struct {
	// Job and Figures are the row that Next has come to. A figure that it lacks is NaN.
	Job     metric.Job
	Figures []float64

	fields Fields
	// columns has the content of those that are wanted, by name.
	columns   map[string]*[]byte
	row, rows int

	ids, aliases, nodes texts
	texts               []textColumn
	starts, ends        numbers
	holdings            holdings
	figureColumns       []string
	// figures has those of one row after another.
	figures []float64
}

type textColumn struct {
	texts
	name string
	// field is in the Reader's Job.
	field *string
}

// NewReader returns one of some fields and figures.
func NewReader(fields Fields, figures []string) *Reader {
	r := &Reader{fields: fields, columns: map[string]*[]byte{}}
	names := []string{idColumn, startColumn, endColumn}
	if fields&Identity != 0 {
		names = append(names, aliasesColumn)
	}
	if fields&Holding != 0 {
		names = append(names, nodesColumn, holdingColumn)
	}
	for _, field := range textFields {
		if fields&field.partOf != 0 {
			r.texts = append(r.texts, textColumn{name: field.column, field: field.of(&r.Job)})
			names = append(names, field.column)
		}
	}
	for _, figure := range figures {
		r.figureColumns = append(r.figureColumns, figurePrefix+figure)
	}
	for _, name := range append(names, r.figureColumns...) {
		r.columns[name] = new([]byte)
	}
	return r
}

// Load reads and checks a day's columns. If it fails, there are no rows.
func (r *Reader) Load(dir disk.Dir, day *Day) error {
	r.row, r.rows = 0, 0
	f, err := openFile(dir, day)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, data := range r.columns {
		*data = (*data)[:0]
	}
	for p := range f.places {
		data := r.columns[string(p.name)]
		if data == nil {
			continue
		}
		*data, err = f.read(p, *data)
		if err != nil {
			return err
		}
	}
	r.rows = day.Rows
	r.parse()
	return nil
}

func (r *Reader) parse() {
	r.ids.parse(*r.columns[idColumn])
	r.starts, r.ends = *r.columns[startColumn], *r.columns[endColumn]
	if r.fields&Identity != 0 {
		r.aliases.parse(*r.columns[aliasesColumn])
	}
	if r.fields&Holding != 0 {
		r.nodes.parse(*r.columns[nodesColumn])
		r.holdings = holdings{data: *r.columns[holdingColumn]}
	}
	for i := range r.texts {
		r.texts[i].parse(*r.columns[r.texts[i].name])
	}
	width := len(r.figureColumns)
	r.figures = resized(r.figures, int64(r.rows*width))
	for i, name := range r.figureColumns {
		spread(r.figures[i:], width, *r.columns[name])
	}
}

// spread writes a column to every so many places. It is empty if no row of the day has the figure.
func spread(figures []float64, every int, column numbers) {
	for at, row := 0, 0; at < len(figures); at, row = at+every, row+1 {
		if len(column) == 0 {
			figures[at] = math.NaN()
		} else {
			figures[at] = math.Float64frombits(column.at(row))
		}
	}
}

// ReadDays yields each day with a Reader that has loaded it, or with nil if that failed. It loads the next one meanwhile.
func ReadDays(dir disk.Dir, days []Day, fields Fields, figures []string) iter.Seq2[*Day, *Reader] {
	readers := [2]*Reader{NewReader(fields, figures), NewReader(fields, figures)}
	load := func(i int) (err error) {
		defer parallel.Recover(&err)
		if i == len(days) {
			return nil
		}
		return readers[i%2].Load(dir, &days[i])
	}
	return func(yield func(*Day, *Reader) bool) {
		loaded := make(chan error, 1)
		loaded <- load(0)
		defer func() { <-loaded }() //nolint:errcheck // nobody wants the day that is loaded last
		for i := range days {
			reader := readers[i%2]
			if <-loaded != nil {
				reader = nil
			}
			go func() { loaded <- load(i + 1) }()
			if !yield(&days[i], reader) {
				return
			}
		}
	}
}

// Next moves to the next row, if there is one. It reuses the slices of the Job.
func (r *Reader) Next() bool {
	if r.row == r.rows {
		return false
	}
	job, row := &r.Job, r.row
	job.ID, job.Start, job.End = r.ids.at(row), metric.Time(r.starts.at(row)), metric.Time(r.ends.at(row))
	for i := range r.texts {
		*r.texts[i].field = r.texts[i].at(row)
	}
	if r.fields&Identity != 0 {
		job.Aliases = appendAliases(job.Aliases[:0], r.aliases.at(row))
	}
	if r.fields&Holding != 0 {
		r.holdings.next(job, r.nodes.distinct)
	}
	width := len(r.figureColumns)
	r.Figures = r.figures[row*width:][:width]
	r.row++
	return true
}

// FigureNames returns those that some row of the day has.
func (d *Day) FigureNames(dir disk.Dir) (names []string, _ error) {
	f, err := openFile(dir, d)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for p := range f.places {
		if name, isFigure := bytes.CutPrefix(p.name, []byte(figurePrefix)); isFigure {
			names = append(names, string(name))
		}
	}
	return names, nil
}
