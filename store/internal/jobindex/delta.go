package jobindex

// The run table has the runs as they were at one position of the log. This file finds what of it no longer holds.

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

const (
	// mostTailBytes is how far behind the log a table may be for a listing to use it.
	mostTailBytes = 32 << 20
	// furthestEffect is how far from its own times a record may change a run: by a correction of the scheduler's, say.
	furthestEffect = 24 * time.Hour
)

// mostChangedJobs bounds the changes that are followed job by job, and so the memory for that. Tests lower it.
var mostChangedJobs = 50_000

var allTime = metric.Period{To: metric.MaxTime}

// period returns the time in which the runs that a record is about may have others.
func (s *subject) period() metric.Period {
	return widened(metric.Period{From: s.from, To: s.to}, margin)
}

func widened(p metric.Period, by time.Duration) metric.Period {
	return metric.Period{From: max(0, p.From.Add(-by)), To: min(metric.MaxTime, p.To.Add(by))}
}

func touch(a, b metric.Period) bool { return a.From <= b.To && b.From <= a.To }

// tail is what the records that the table lacks are about.
type tail struct {
	// jobs has their names, unless those are too many.
	jobs    map[string]bool
	tooMany bool
	// ofJobs has their periods, and ofAnyRun those in which runs that no record names may have changed, as by an import.
	ofJobs, ofAnyRun []metric.Period
}

func newTail() *tail { return &tail{jobs: map[string]bool{}} }

func (t *tail) add(about subject) {
	switch about.kind {
	case kindImported:
		t.ofAnyRun = append(t.ofAnyRun, about.period())
	case kindSpans, kindAccounting, kindScored:
		t.addJob(about.names[0])
		t.ofJobs = append(t.ofJobs, widened(about.period(), furthestEffect))
		if len(t.ofJobs)%mostChangedJobs == 0 {
			t.ofJobs = metric.Union(t.ofJobs)
		}
	}
}

func (t *tail) addJob(name string) {
	t.tooMany = t.tooMany || len(t.jobs) == mostChangedJobs && !t.jobs[name]
	if !t.tooMany {
		t.jobs[name] = true
	}
}

// readTail adds to t the records from a position on that touch a period, the live ones included.
func (x *Index) readTail(t *tail, position int64, within metric.Period) {
	take := func(r *record) {
		if about := r.subject(); touch(about.period(), within) {
			t.add(about)
		}
	}
	for line, damaged := range x.log.scan(position, x.log.end()) {
		x.noteDamage(damaged)
		if damaged == nil {
			take(line.record)
		}
	}
	for _, r := range x.live {
		take(r)
	}
	for _, job := range x.liveSpans.jobs {
		for _, r := range job().records {
			take(r)
		}
	}
}

// delta is the runs that take the place of some jobs' rows.
type delta struct {
	// names are those of the jobs, with all their aliases.
	names map[string]bool
	// touched encloses every run that they have or had.
	touched metric.Periods
	records Changes
	// runs are sorted, and are those that have yet to be taken.
	runs []Run
}

func (x *Index) deltaOf(jobs map[string]bool) *delta {
	records := map[int64]*record{}
	x.gather(records, slices.Collect(maps.Keys(jobs)), map[string]bool{})
	d := &delta{names: map[string]bool{}, records: changesOf(records)}
	var periods []metric.Period
	for _, r := range records {
		about := r.subject()
		periods = append(periods, about.period())
		for _, name := range about.names {
			d.names[name] = true
		}
	}
	d.touched, d.runs = metric.Union(periods), x.merge(d.records)
	return d
}

func wholeDay(day journal.Day) metric.Period {
	return metric.Period{From: day.Start(), To: (day + 1).Start() - 1}
}

func touchesAny(periods metric.Periods, p metric.Period) bool {
	return periods.Overlap(p.From-1, p.To+1) > 0
}

// replaces reports whether a job's rows are void.
func (d *delta) replaces(id string) bool { return d.names[id] }

// takeBefore returns the next run, if it comes before that of a job which the delta does not have.
func (d *delta) takeBefore(start metric.Time, id string) *Run {
	if len(d.runs) == 0 || d.runs[0].Start > start || cmp.Or(cmp.Compare(d.runs[0].Start, start), cmp.Compare(d.runs[0].ID, id)) >= 0 {
		return nil
	}
	run := &d.runs[0]
	d.runs = d.runs[1:]
	return run
}
