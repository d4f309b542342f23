package jobindex

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/runtable"
)

// Figurer works out the numbers by which lists sort runs and add them up, so that the run table can hold them.
type Figurer struct {
	// Version must change whenever Of would give others.
	Version string
	// Of calls set once for each figure that a run has. It may go by nothing but the run.
	Of func(run *Run, set func(name string, value float64))
}

// TableUpdate says how to bring the run table up to date.
type TableUpdate struct {
	Figurer
	// LeastBytes is how much of the log must be new for that to be worth while.
	LeastBytes int64
	// Verify has all of the table read, and the days that are damaged made again.
	Verify bool
	// Expiry, if set, is the rewrite that the log has just had.
	Expiry *Expiry
}

// UpdateRunTable returns how many rows it wrote. It must be called by the store's one writer, on
// an index of the committed log with no live records and no Polled.
func (x *Index) UpdateRunTable(ctx context.Context, update TableUpdate) (rows int, _ error) {
	t := &tabulation{Index: x, Figurer: update.Figurer, kept: map[journal.Day]runtable.Day{}, stale: map[journal.Day]bool{}, delta: &delta{}}
	old, changes := x.runCatalog(), newTail()
	if old == nil && update.Expiry != nil {
		old = update.Expiry.carryOver(x, changes)
	}
	isUsable, through := old != nil && old.Figures == update.Version, x.basis().LogStart
	if isUsable {
		through = old.Through
		t.keepDays(old, update.Verify)
	} else if err := runtable.Remove(x.log.dir); err != nil {
		return 0, err
	}
	if x.log.end()-through < max(1, update.LeastBytes) && len(t.stale) == 0 && len(changes.ofAnyRun) == 0 {
		return 0, nil
	}
	if isUsable {
		x.readTail(changes, through, allTime)
		t.takeChanges(changes)
	} else {
		t.markStale(metric.Periods{allTime})
	}
	t.imports = x.Imports(0, metric.MaxTime)
	for _, day := range t.daysToWrite() {
		if err := cmp.Or(t.writeDay(ctx, day), t.check(ctx)); err != nil {
			return rows, err
		}
		rows += t.kept[day].Rows
	}
	return rows, t.commit(ctx)
}

func (t *tabulation) commit(ctx context.Context) error {
	lastBytes, err := t.log.checksumBefore(t.log.end())
	if err := cmp.Or(t.check(ctx), err); err != nil {
		return err
	}
	next := runtable.Catalog{Basis: t.basis(), Through: t.log.end(), LastBytes: lastBytes, Figures: t.Version}
	next.Days = slices.SortedFunc(maps.Values(t.kept), func(a, b runtable.Day) int { return cmp.Compare(a.Day, b.Day) })
	return next.Commit(t.log.dir)
}

// tabulation is one update.
type tabulation struct {
	*Index
	Figurer
	imports Imports
	// kept are the days that the new catalog will list.
	kept map[journal.Day]runtable.Day
	// stale are those to be made from the log. The others keep their rows, but for the delta.
	stale map[journal.Day]bool
	delta *delta
	// polled has the delta's jobs that the scheduler last told of as running.
	polled map[string]bool
}

// check fails after damage, since a table would hide what it has cost.
func (t *tabulation) check(ctx context.Context) error {
	if len(t.Damaged) > 0 {
		return t.Damaged[0]
	}
	return ctx.Err()
}

func (t *tabulation) keepDays(old *runtable.Catalog, verify bool) {
	for _, day := range old.Days {
		t.kept[day.Day] = day
		if verify && day.Verify(t.log.dir) != nil {
			t.stale[day.Day] = true
		}
	}
}

func (t *tabulation) takeChanges(changes *tail) {
	t.markStale(metric.Union(changes.ofAnyRun))
	if changes.tooMany {
		t.markStale(metric.Union(changes.ofJobs))
		return
	}
	t.delta = t.deltaOf(changes.jobs)
	t.polled = stillRunning(t.delta.records)
}

// markStale marks the days whose runs may touch some periods.
func (t *tabulation) markStale(periods metric.Periods) {
	for _, day := range t.kept {
		if touchesAny(periods, day.Period()) {
			t.stale[day.Day] = true
		}
	}
	for _, p := range periods {
		for day := range t.days(p.From, p.To) {
			t.stale[day] = true
		}
	}
}

func stillRunning(records Changes) map[string]bool {
	ids := map[string]bool{}
	for _, a := range latestOfEach(records.Accounting) {
		ids[a.Job] = ids[a.Job] || a.Running
	}
	return ids
}

func (t *tabulation) daysToWrite() []journal.Day {
	days := maps.Clone(t.stale)
	for i := range t.delta.runs {
		days[journal.DayOf(t.delta.runs[i].Start)] = true
	}
	for day := range t.kept {
		if touchesAny(t.delta.touched, wholeDay(day)) && t.hasReplacedRow(day) {
			days[day] = true
		}
	}
	return slices.Sorted(maps.Keys(days))
}

func (t *tabulation) hasReplacedRow(day journal.Day) bool {
	ids := runtable.NewReader(0, nil)
	if ids.Load(t.log.dir, new(t.kept[day])) != nil {
		return true
	}
	for ids.Next() {
		if t.delta.replaces(ids.Job.ID) {
			return true
		}
	}
	return false
}

func (t *tabulation) writeDay(ctx context.Context, day journal.Day) error {
	out := &dayWriter{tabulation: t, unsettled: map[string]bool{}}
	if t.stale[day] || out.addEdited(day) != nil {
		out.addFromLog(ctx, day)
	}
	// What was read from the log includes the delta's runs.
	for len(t.delta.runs) > 0 && journal.DayOf(t.delta.runs[0].Start) <= day {
		t.delta.runs = t.delta.runs[1:]
	}
	delete(t.kept, day)
	if out.Len() == 0 {
		return nil
	}
	written := runtable.Day{Day: day, Unsettled: slices.Sorted(maps.Keys(out.unsettled))}
	err := out.Save(t.log.dir, &written)
	t.kept[day] = written
	return err
}

// dayWriter takes the runs of a day, in order.
type dayWriter struct {
	*tabulation
	runtable.Writer
	unsettled map[string]bool
	lastID    string
	lastStart metric.Time
}

func (w *dayWriter) addFromLog(ctx context.Context, day journal.Day) {
	whole := wholeDay(day)
	for window := range w.windows(whole.From, whole.To) {
		if ctx.Err() != nil {
			return
		}
		records := w.recordsIn(window)
		runs, polled := w.merge(records), stillRunning(records)
		for i := range runs {
			if runs[i].Start >= window.from && runs[i].Start <= window.to {
				w.addRun(&runs[i], polled)
			}
		}
	}
}

// addEdited adds the day's rows with the delta applied. If it fails, it has added none.
func (w *dayWriter) addEdited(day journal.Day) error {
	addChanged := func(start metric.Time, id string) {
		for run := w.delta.takeBefore(start, id); run != nil; run = w.delta.takeBefore(start, id) {
			w.addRun(run, w.polled)
		}
	}
	if old, exists := w.kept[day]; exists {
		figures, err := old.FigureNames(w.log.dir)
		if err != nil {
			return err
		}
		rows := runtable.NewReader(runtable.AllFields, figures)
		if err := rows.Load(w.log.dir, &old); err != nil {
			return err
		}
		for rows.Next() {
			if w.delta.replaces(rows.Job.ID) {
				continue
			}
			addChanged(rows.Job.Start, rows.Job.ID)
			w.Add(&rows.Job)
			for i, name := range figures {
				w.SetFigure(name, rows.Figures[i])
			}
		}
		for _, id := range slices.DeleteFunc(slices.Clone(old.Unsettled), w.delta.replaces) {
			w.unsettled[id] = true
		}
	}
	addChanged((day + 1).Start(), "")
	return nil
}

// addRun leaves a job to the log if a poll may change it, if it is damaged, or if its ID and start do not tell its runs apart.
func (w *dayWriter) addRun(run *Run, polled map[string]bool) {
	if run.Running || polled[run.ID] || w.WasLost(run) || run.ID == w.lastID && run.Start == w.lastStart {
		w.unsettled[run.ID] = true
	}
	w.lastID, w.lastStart = run.ID, run.Start
	run.Outdated = w.imports.Outdate(run)
	w.Add(&run.Job)
	w.Of(run, w.SetFigure)
}
