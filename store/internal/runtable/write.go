package runtable

import (
	"maps"
	"math"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
)

// Writer makes a day's file. The zero value is ready.
type Writer struct {
	rows                int
	end                 metric.Time
	ids, aliases, nodes textEncoder
	texts               [len(textFields)]textEncoder
	starts, ends        numbers
	holdings            []byte
	// figures may be short of rows at their ends.
	figures map[string]*numbers
}

// Add begins the next row.
func (w *Writer) Add(job *metric.Job) {
	w.rows++
	w.end = max(w.end, job.End)
	w.ids.add(job.ID)
	w.starts, w.ends = w.starts.with(uint64(job.Start)), w.ends.with(uint64(job.End))
	for i, field := range textFields {
		w.texts[i].add(*field.of(job))
	}
	w.aliases.add(joinAliases(job.Aliases))
	w.holdings = appendHolding(w.holdings, job, &w.nodes)
}

// SetFigure gives the latest row a figure. Those that it is not given are NaN.
func (w *Writer) SetFigure(name string, value float64) {
	if math.IsNaN(value) {
		return
	}
	if w.figures == nil {
		w.figures = map[string]*numbers{}
	}
	figure := w.figures[name]
	if figure == nil {
		figure = &numbers{}
		w.figures[name] = figure
	}
	*figure = padded(*figure, w.rows-1)[:8*(w.rows-1)].with(math.Float64bits(value))
}

func padded(figure numbers, rows int) numbers {
	for len(figure) < 8*rows {
		figure = figure.with(math.Float64bits(math.NaN()))
	}
	return figure
}

// Len returns how many rows have been added.
func (w *Writer) Len() int { return w.rows }

// Save writes the file of a day, and completes its description.
func (w *Writer) Save(dir disk.Dir, day *Day) error {
	columns := []column{
		{idColumn, w.ids.bytes()}, {startColumn, w.starts}, {endColumn, w.ends},
		{aliasesColumn, w.aliases.bytes()}, {nodesColumn, w.nodes.bytes()}, {holdingColumn, w.holdings},
	}
	for i, field := range textFields {
		columns = append(columns, column{field.column, w.texts[i].bytes()})
	}
	for _, name := range slices.Sorted(maps.Keys(w.figures)) {
		columns = append(columns, column{figurePrefix + name, padded(*w.figures[name], w.rows)})
	}
	day.Rows, day.End = w.rows, int64(w.end)
	return writeFile(dir, day, columns)
}
