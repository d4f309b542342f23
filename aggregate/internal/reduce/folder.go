package reduce

import (
	"math"
	"slices"
	"time"

	"strobe/internal/summary"
	"strobe/metric"
)

// Folder folds one node's successive tables of a rule's set into pieces. A
// piece lies within one window and has one sampling interval.
type Folder struct {
	plan *Plan
	node string
	// keys has the cells' keys, unless the rule is by job.
	keys    []string
	before  predecessor
	binding *binding

	piece piece
	// filling has the cells of the tables since the schema last changed, with
	// a stat for every column.
	filling map[rowID]*cell
	// places has the one of those that each raw row goes to, or nil if it is left out.
	places map[rowID]*cell
	// filled has the cells of the piece's earlier schemas.
	filled map[rowID]*cell
}

type rowID struct {
	// job is empty unless the rule is by job.
	job, instance string
}

// piece follows the ticks that were folded since the last Take.
type piece struct {
	open     bool
	end      metric.Time
	interval time.Duration
	latest   metric.Time
	// missing counts the window's ticks that the piece lacks.
	missing int64
	// fragment is set if having them all would not prove the piece whole.
	fragment bool
}

// NewFolder returns a Folder for the node's tables.
func (p *Plan) NewFolder(node string) *Folder {
	f := &Folder{plan: p, node: node, filling: map[rowID]*cell{}, places: map[rowID]*cell{}, filled: map[rowID]*cell{}}
	switch p.By {
	case metric.ByNode:
		f.keys = []string{node}
	case metric.ByCluster:
		f.keys = []string{""}
	case metric.ByGroup:
		for name, members := range p.groups {
			if members.Contains(node) {
				f.keys = append(f.keys, name)
			}
		}
	}
	return f
}

// Prime makes t the table from which the next one's rates are taken, without
// counting it.
func (f *Folder) Prime(t *metric.Table) { f.before.set(t) }

// Fits reports whether t may be added. If not, the open piece must be taken first.
func (f *Folder) Fits(t *metric.Table) bool {
	return !f.piece.open || f.piece.end == f.plan.windowEnd(t.Time) && f.piece.interval == t.Interval
}

// Ended reports whether the open piece holds the last tick of its window.
func (f *Folder) Ended() bool {
	return f.piece.open && f.piece.latest.Add(max(f.piece.interval, time.Microsecond)) > f.piece.end
}

// Add folds a table that fits. It keeps no reference to the rows.
func (f *Folder) Add(t *metric.Table) {
	f.countTick(t)
	// A window that could not be stored would get every partial that it is
	// merged into refused.
	if t.Time.Valid() && f.piece.end.Valid() && (len(f.keys) > 0 || f.plan.By == metric.ByJob) {
		f.foldRows(t)
	}
	f.before.set(t)
}

func (f *Folder) countTick(t *metric.Table) {
	step := metric.Time(t.Interval.Microseconds())
	if !f.piece.open {
		end := f.plan.windowEnd(t.Time)
		start := end.Add(-f.plan.Window)
		f.piece = piece{open: true, end: end, interval: t.Interval, latest: start}
		// A predecessor in this window, at whatever interval, is in another piece.
		f.piece.fragment = f.before.table.Schema != nil && f.plan.windowEnd(f.before.table.Time) == end
		if step > 0 {
			f.piece.missing = int64((end+step)/step - max(start+step, 0)/step)
		}
	}
	if step > 0 && t.Time > f.piece.latest && t.Time%step == 0 {
		f.piece.missing--
	} else {
		f.piece.fragment = true
	}
	f.piece.latest = max(f.piece.latest, t.Time)
}

func (f *Folder) foldRows(t *metric.Table) {
	if f.binding == nil || f.binding.schema != t.Schema {
		f.settle()
		f.binding = f.plan.bind(t.Schema)
	}
	f.before.precede(t.Schema)
	b, age := f.binding, uint64(f.piece.end-t.Time)
	for i := range t.Rows {
		c := f.cellFor(&t.Rows[i])
		if c == nil {
			continue
		}
		c.samples++
		if c.job != t.Rows[i].Job {
			c.job = ""
		}
		b.read(t, i, &f.before)
		for j, source := range b.sources {
			if x := b.values[source]; !math.IsNaN(x) {
				c.stats[j].countTick(len(f.plan.across) > 0, age)
				c.stats[j].Add(f.plan.needs.fields, x, age)
			}
		}
	}
}

// cellFor returns the cell that a row belongs in, or nil.
func (f *Folder) cellFor(row *metric.Row) *cell {
	id := rowID{instance: row.Instance}
	if f.plan.By == metric.ByJob {
		id.job = row.Job
	}
	c, known := f.places[id]
	if known {
		return c
	}
	tagged := row.Job != "" && metric.CheckJobID(row.Job) == nil
	if f.plan.instances.admit(row.Instance) && (tagged || f.plan.By != metric.ByJob) {
		shared := rowID{id.job, f.plan.reducedInstance(id.instance)}
		c = f.filling[shared]
		if c == nil {
			c = f.newCell()
			f.filling[shared] = c
			if tagged && f.plan.By == metric.ByNode {
				c.job = row.Job
			}
		}
	}
	f.places[id] = c
	return c
}

func (f *Folder) newCell() *cell {
	l := f.binding.layout
	c := &cell{layout: l, stats: make([]stat, len(l.columns))}
	for i, column := range l.columns {
		c.stats[i].name = column.name
	}
	if f.plan.needs.fields&summary.Bins != 0 {
		// One allocation serves the metrics that vary little, which are most.
		const room = 4
		bins := make(summary.Sketch, room*len(c.stats))
		for i := range c.stats {
			c.stats[i].Sketch = bins[i*room : i*room : (i+1)*room]
		}
	}
	return c
}

// settle moves the cells that are filling to those that are filled.
func (f *Folder) settle() {
	for id, c := range f.filling {
		c.stats = slices.DeleteFunc(c.stats, func(s stat) bool { return s.Count == 0 })
		if earlier := f.filled[id]; earlier != nil {
			earlier.merge(f.plan, c)
		} else {
			f.filled[id] = c
		}
	}
	clear(f.filling)
	clear(f.places)
}

// Take closes the open piece and returns it. If there is none, or it has no
// row that the rule selects, the Partial is empty.
func (f *Folder) Take() *Partial {
	f.settle()
	a := &Partial{plan: f.plan, cells: make(map[cellID]*cell, len(f.filled))}
	for id, c := range f.filled {
		c.attribute(f.plan, f.node, f.piece.missing == 0 && !f.piece.fragment)
		if f.plan.By == metric.ByJob {
			a.adopt(cellID{f.piece.end, id.job, id.instance}, c)
			continue
		}
		a.adopt(cellID{f.piece.end, f.keys[0], id.instance}, c)
		for _, key := range f.keys[1:] {
			a.mergeCell(cellID{f.piece.end, key, id.instance}, c)
		}
	}
	clear(f.filled)
	f.piece = piece{}
	return a
}
