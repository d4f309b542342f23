package rollup

import (
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
)

const (
	mostRows = 1024
	// batchRows is how many rows make a Batch worth emitting. Most series of a merge have only a few windows.
	batchRows = 32
	// heldWindows is how many are saved together. One at a time, each value would go to a column that has left the cache.
	heldWindows = 16
)

// Folder turns sorted rows, raw or partial, into one partial row for each window.
type Folder struct {
	layout *Layout
	window time.Duration
	// emit takes rows of one day, and may change their values. With fewer than leastRows, it waits for the next series.
	emit      func(merge.Batch) error
	leastRows int
	// coarser gets each window when it closes.
	coarser *Folder
	err     error

	out     metric.Series
	earlier []merge.Part
	// cells has those of the last rows of out, which its columns still lack, and then those of the open window.
	cells   []cell
	held    int
	isOpen  bool
	open    window
	loaded  window
	moments []metric.Time
}

type window struct {
	end, lastAt metric.Time
	job         string
	cells       []cell
	// stepped says that the node's clock was stepped in it. Its row cannot tell where, so no rate leads into or out of it.
	stepped bool
}

// NewFolder returns a Folder that emits each series apart.
func (l *Layout) NewFolder(emit func(*metric.Series) error, window time.Duration) *Folder {
	return l.newFolder(func(b merge.Batch) error { return emit(b.Rows) }, window)
}

func (l *Layout) newFolder(emit func(merge.Batch) error, window time.Duration) *Folder {
	f := &Folder{layout: l, window: window, emit: emit}
	f.out = metric.Series{Schema: l.Partial, Interval: window, Columns: make([]metric.Vector, len(l.Partial.Metrics))}
	return f
}

// NewStoredFolder returns a Folder for all of Windows in one.
func (l *Layout) NewStoredFolder(emit func(merge.Batch) error) (finest *Folder) {
	for _, window := range slices.Backward(Windows()) {
		f := l.newFolder(emit, window)
		f.leastRows, f.coarser = batchRows, finest
		// A wide set has thousands of columns, which would each grow on their own.
		bits, known := make([]uint64, batchRows*len(f.out.Columns)), make([]bool, batchRows*len(f.out.Columns))
		for i := range f.out.Columns {
			f.out.Columns[i] = metric.Vector{Bits: bits[i*batchRows:][:0:batchRows], Known: known[i*batchRows:][:0:batchRows]}
		}
		finest = f
	}
	return finest
}

// enter opens the window that ends at end, unless it is open.
func (f *Folder) enter(node, instance string, end, at metric.Time, job string) {
	sameSeries := f.out.Instance == instance && f.out.Node == node
	if f.isOpen && sameSeries && f.open.end == end {
		f.open.lastAt = max(f.open.lastAt, at)
		if f.open.job != job {
			f.open.job = ""
		}
		return
	}
	f.closeWindow()
	switch rows := f.out.Len(); {
	case !sameSeries && rows >= f.leastRows, rows >= mostRows, journal.DayOf(end) != journal.DayOf(f.open.end):
		f.flush()
	case !sameSeries && rows > 0:
		f.earlier = append(f.earlier, merge.Part{Node: f.out.Node, Instance: f.out.Instance, End: rows})
	}
	if f.held == heldWindows {
		f.saveHeld()
	}
	f.out.Node, f.out.Instance, f.isOpen = node, instance, true
	f.open.end, f.open.lastAt, f.open.job, f.open.stepped = end, at, job, false
	start, fields := len(f.cells), len(f.layout.fields)
	f.cells = slices.Grow(f.cells, fields)[:start+fields]
	f.open.cells = f.cells[start:]
	for i := range f.open.cells {
		f.open.cells[i] = emptyCell()
	}
}

func (f *Folder) closeWindow() {
	if !f.isOpen {
		return
	}
	f.isOpen = false
	out, w := &f.out, &f.open
	offset := metric.Offset(w.lastAt - w.end)
	if w.stepped {
		offset = metric.StepOffset
	}
	out.AddRow(w.end, offset, w.job)
	f.held++
	if f.coarser != nil {
		f.coarser.combine(out.Node, out.Instance, w)
		if f.err == nil {
			f.err = f.coarser.err
		}
	}
}

// saveHeld adds the closed windows to the columns. None may be open.
func (f *Folder) saveHeld() {
	out, fields := &f.out, f.layout.fields
	first := out.Len() - f.held
	for i := range fields {
		for n := range f.held {
			f.layout.save(&f.cells[n*len(fields)+i], &fields[i], out, out.Times[first+n], out.At(first+n))
		}
	}
	f.cells, f.held = f.cells[:0], 0
}

func (f *Folder) combine(node, instance string, w *window) {
	f.enter(node, instance, End(w.end, f.window), w.lastAt, w.job)
	f.open.stepped = f.open.stepped || w.stepped
	for i := range f.layout.fields {
		c, other := &f.open.cells[i], &w.cells[i]
		staysCut := w.stepped || c.cut && other.count == 0
		c.cut = c.cut || w.stepped
		c.combine(&f.layout.fields[i], other)
		c.cut = staysCut
	}
}

func (f *Folder) flush() {
	f.saveHeld()
	if f.out.Len() > 0 && f.err == nil {
		f.err = f.emit(merge.Batch{Rows: &f.out, Earlier: f.earlier})
	}
	f.out.Reset()
	f.earlier = f.earlier[:0]
}

// AddRaw takes rows with the columns that the Layout was made for.
func (f *Folder) AddRaw(s *metric.Series) error {
	f.moments = f.moments[:0]
	rising := true
	for i := range s.Times {
		f.moments = append(f.moments, s.At(i))
		rising = rising && (i == 0 || f.moments[i] > f.moments[i-1])
	}
	for from, to := 0, 0; from < s.Len() && f.err == nil; from = to {
		end, job := End(s.Times[from], f.window), s.Jobs[from]
		for ; to < s.Len() && s.Times[to] <= end && (to == from || s.Offsets[to] != metric.StepOffset); to++ {
			if s.Jobs[to] != job {
				job = ""
			}
		}
		f.enter(s.Node, s.Instance, end, f.moments[to-1], job)
		stepped := s.Offsets[from] == metric.StepOffset
		f.open.stepped = f.open.stepped || stepped
		f.addValues(s, from, to, stepped, rising)
	}
	return f.err
}

// addValues adds some rows to the open window. rising says that each was read later than the one before.
func (f *Folder) addValues(s *metric.Series, from, to int, stepped, rising bool) {
	moments := f.moments[from:to]
	// Most columns have no null, and share their flags, which need looking through only once.
	var allKnown *bool
	for i := range f.layout.fields {
		field, c, v := &f.layout.fields[i], &f.open.cells[i], &s.Columns[i]
		values, known := v.Bits[from:to], v.Known[from:to]
		complete := &known[0] == allKnown || !slices.Contains(known, false)
		if complete {
			allKnown = &known[0]
		}
		switch field.role {
		case gauge:
			c.addGauge(field, values, known, complete)
		case counter:
			c.cut = c.cut || stepped
			taken := 0
			if complete && rising && field.Type == metric.Uint {
				taken = c.addRise(values, moments)
			}
			if taken < len(values) {
				c.addCounter(field, values[taken:], known[taken:], moments[taken:])
			}
		case text:
			for row := range known {
				if known[row] {
					c.count, c.text, c.lastAt = 1, v.Texts[from+row], moments[row]
				}
			}
		}
	}
}

// AddPartial takes partial rows of the Folder's one window and of one day, as a
// merge gives them: only the first and the last may share their window with others.
func (f *Folder) AddPartial(s *metric.Series) error {
	last := s.Len() - 1
	f.addRow(s, 0)
	if last > 1 {
		f.closeWindow()
		f.saveHeld()
		out := &f.out
		out.Times, out.Offsets = append(out.Times, s.Times[1:last]...), append(out.Offsets, s.Offsets[1:last]...)
		out.Jobs = append(out.Jobs, s.Jobs[1:last]...)
		for i := range out.Columns {
			to, from := &out.Columns[i], &s.Columns[i]
			to.Bits, to.Known = append(to.Bits, from.Bits[1:last]...), append(to.Known, from.Known[1:last]...)
			switch {
			case out.Schema.Metrics[i].Type != metric.Text:
			case len(from.Texts) > 0:
				to.Texts = append(to.Texts, from.Texts[1:last]...)
			default:
				to.Texts = append(to.Texts, make([]string, last-1)...)
			}
		}
	}
	if last > 0 {
		f.addRow(s, last)
	}
	return f.err
}

func (f *Folder) addRow(s *metric.Series, row int) {
	w := &f.loaded
	if w.cells == nil {
		w.cells = make([]cell, len(f.layout.fields))
	}
	w.end, w.lastAt, w.job = s.Times[row], s.At(row), s.Jobs[row]
	w.stepped = s.Offsets[row] == metric.StepOffset
	for i := range f.layout.fields {
		f.layout.load(&w.cells[i], &f.layout.fields[i], s, row)
	}
	f.combine(s.Node, s.Instance, w)
}

// Close emits what is left.
func (f *Folder) Close() error {
	f.closeWindow()
	f.flush()
	if f.coarser != nil && f.err == nil {
		return f.coarser.Close()
	}
	return f.err
}
