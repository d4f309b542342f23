package jobindex

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/store/internal/runtable"
)

// Row is a run in a listing. It is whole, or else has only the columns that were asked for. It is good until the next.
type Row struct {
	Job *metric.Job
	// Run is nil unless it is whole.
	Run *Run
	// Figures has none if it is whole. What is unknown is NaN.
	Figures []float64
}

// Columns says what a listing needs of each run.
type Columns struct {
	Fields runtable.Fields
	// Figures are names that Figurer.Of gives, and Version is the Figurer's.
	Figures []string
	Version string
	// NeedsWhole, if set, tells the rows for which the columns will not do.
	NeedsWhole func(*Row) bool
}

// Rows visits the runs that During gives and selects accepts, until visit returns false. It reads the run table, and the log
// where that does not hold. If the table is of no use, it visits none and returns false.
func (x *Index) Rows(ctx context.Context, period metric.Period, columns Columns, selects func(*metric.Job) bool, visit func(*Row) bool) bool {
	c := x.runCatalog()
	if c == nil || len(columns.Figures) > 0 && c.Figures != columns.Version || x.log.end()-c.Through > mostTailBytes {
		return false
	}
	// A record may change a run that began long before it.
	near := widened(period, furthestEffect)
	days := slices.DeleteFunc(c.Days, func(day runtable.Day) bool { return !touch(day.Period(), near) })
	for i := range days {
		near = near.Widen(widened(days[i].Period(), furthestEffect))
	}
	changes := newTail()
	x.readTail(changes, c.Through, near)
	for i := range days {
		for _, id := range days[i].Unsettled {
			changes.addJob(id)
		}
	}
	if changes.tooMany {
		return false
	}
	l := &listing{Index: x, period: period, delta: x.deltaOf(changes.jobs), selects: selects, needsWhole: columns.NeedsWhole, visit: visit}
	if len(x.Damaged) > 0 {
		return false // nothing says which rows are void
	}
	imported := metric.Union(changes.ofAnyRun)
	days = slices.DeleteFunc(days, func(day runtable.Day) bool { return !touch(day.Period(), period) })
	for day, table := range runtable.ReadDays(x.log.dir, days, columns.Fields, columns.Figures) {
		if table == nil || touchesAny(imported, day.Period()) {
			l.readLog(ctx, wholeDay(day.Day))
		} else {
			l.readTable(ctx, table, wholeDay(day.Day))
		}
		if l.stopped || ctx.Err() != nil {
			break
		}
	}
	if ctx.Err() == nil {
		l.visitChanged(metric.MaxTime+1, "")
	}
	return true
}

// OwnMany reports whether some users have so many records in a period that Rows is quicker than Owned.
func (x *Index) OwnMany(users []string, period metric.Period) bool {
	const many = 1000
	return len(x.entriesInRanges(ofUser, users, period.From, period.To, many)) >= many
}

// OfJobs returns runs sorted by start, for the caller to filter. They include all those of some IDs.
func (x *Index) OfJobs(ids []string) []Run {
	records := map[int64]*record{}
	x.gather(records, slices.Clone(ids), map[string]bool{})
	return x.merge(changesOf(records))
}

// listing is one call of Rows.
type listing struct {
	*Index
	period     metric.Period
	delta      *delta
	selects    func(*metric.Job) bool
	needsWhole func(*Row) bool
	visit      func(*Row) bool
	stopped    bool
}

// readTable visits the rows of the day that has been loaded.
func (l *listing) readTable(ctx context.Context, table *runtable.Reader, day metric.Period) {
	// Finding a run by its name costs a few times as much as reading it among those of its day.
	const freeLookups, rowsPerLookup = 8, 4
	job := &table.Job
	row := &Row{Job: job}
	mayBeReplaced := touchesAny(l.delta.touched, day)
	lookups, previous := 0, metric.Time(-1)
	for rows := 0; !l.stopped && table.Next(); rows++ {
		if lookups > freeLookups+rows/rowsPerLookup && job.Start > previous {
			l.readLog(ctx, metric.Period{From: job.Start, To: day.To})
			return
		}
		previous, row.Figures = job.Start, table.Figures
		if mayBeReplaced && l.delta.replaces(job.ID) || !l.selects(job) {
			continue
		}
		if len(l.delta.runs) > 0 {
			l.visitChanged(job.Start, job.ID)
		}
		if l.needsWhole != nil && l.needsWhole(row) {
			lookups++
			l.lookUp(job.ID, job.Start)
		} else if !l.stopped {
			l.stopped = !l.visit(row)
		}
	}
}

func (l *listing) lookUp(id string, start metric.Time) {
	runs := l.Named(id)
	for i := range runs {
		if runs[i].ID == id && runs[i].Start == start {
			l.visitWhole(&runs[i])
		}
	}
}

// readLog visits the runs that began in a part of a day.
func (l *listing) readLog(ctx context.Context, starts metric.Period) {
	// Those that began before the period are among the runs of its first moment.
	from := max(starts.From, l.period.From)
	for run := range l.During(ctx, from, max(from, min(starts.To, l.period.To)), nil) {
		if run.Start >= starts.From && run.Start <= starts.To && !l.delta.replaces(run.ID) {
			l.visitChanged(run.Start, run.ID)
			l.visitWhole(&run)
		}
		if l.stopped {
			return
		}
	}
}

// visitChanged visits the delta's runs that come before another.
func (l *listing) visitChanged(start metric.Time, id string) {
	for run := l.delta.takeBefore(start, id); run != nil; run = l.delta.takeBefore(start, id) {
		if run.End >= l.period.From || l.mayRunAt(run, l.period.From) {
			l.visitWhole(run)
		}
	}
}

func (l *listing) visitWhole(run *Run) {
	if !l.stopped && l.selects(&run.Job) {
		l.stopped = !l.visit(&Row{Job: &run.Job, Run: run})
	}
}
