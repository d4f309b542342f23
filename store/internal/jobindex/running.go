package jobindex

import (
	"context"
	"slices"
	"sync"
	"time"

	"strobe/metric"
)

// Ended remembers records of the log that cannot make a run a running one, which no later record changes.
// The scheduler's word that a job is running reaches hours ahead, so a list of running jobs would otherwise
// read every job of those hours each time. The zero value is ready, and it is safe for concurrent use.
type Ended struct {
	mu sync.Mutex
	// lengths is by position. A restored store may have another record there.
	lengths map[int64]uint32
}

func (known *Ended) without(entries []entry) []entry {
	known.mu.Lock()
	defer known.mu.Unlock()
	return slices.DeleteFunc(entries, func(e entry) bool { return e.length > 0 && known.lengths[e.position] == e.length })
}

func (known *Ended) add(e entry) {
	const most = 400_000
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.lengths == nil || len(known.lengths) == most {
		known.lengths = map[int64]uint32{}
	}
	known.lengths[e.position] = e.length
}

// Running returns runs sorted by start, for the caller to filter. They include the running ones that During gives.
func (x *Index) Running(ctx context.Context, from, to metric.Time, ended *Ended) (runs []Run) {
	period := newFilter(from, to, nil)
	// Open spans are never in the log, and a running record's entry includes its reach.
	const shortest = uint32((runningSlack + 2*margin) / time.Minute)
	mayRun := func(e entry) bool {
		isLive := e.position >= x.log.end()
		return period.keeps(e) && (e.kind == kindSpans && isLive || e.kind == kindAccounting && (e.to-e.from >= shortest || e.from == 0))
	}
	entries := x.under(keyLong, mayRun)
	for day := range x.days(from, to) {
		entries = append(entries, x.under(dayKey(day), mayRun)...)
	}
	done := map[string]bool{}
	for batch := range slices.Chunk(ended.without(entries), windowRecords) {
		if ctx.Err() != nil {
			return nil
		}
		runs = append(runs, x.mergeRunning(batch, done, ended)...)
	}
	slices.SortFunc(runs, compareRuns)
	return runs
}

// mergeRunning returns the running runs of the jobs that some entries call running, but for those that are done.
func (x *Index) mergeRunning(entries []entry, done map[string]bool, ended *Ended) []Run {
	records := map[int64]*record{}
	var names []string
	for _, e := range entries {
		if records[e.position] != nil {
			continue
		}
		r := x.read(e)
		switch name := r.runningJob(); {
		case name == "" && r.Accounting != nil:
			ended.add(e)
		case name != "" && !done[name]:
			records[e.position], names = r, append(names, name)
		}
	}
	x.gather(records, names, done)
	type run struct {
		jobKey
		start   metric.Time
		attempt int
	}
	runOf := func(a *metric.Accounting) run { return run{jobKey{a.Cluster, a.Job}, a.Start, a.Attempt} }
	hasEnd := map[run]bool{}
	for _, r := range records {
		if a := r.Accounting; a != nil && !a.Running && a.State != metric.StateResizing {
			hasEnd[runOf(a)] = true
		}
	}
	for _, e := range entries {
		if r := records[e.position]; r != nil && r.Accounting != nil && hasEnd[runOf(r.Accounting)] {
			ended.add(e)
		}
	}
	return slices.DeleteFunc(x.merge(changesOf(records)), func(run Run) bool { return !run.Running })
}

// runningJob returns the job that a record calls running, or "".
func (r *record) runningJob() string {
	if a := r.Accounting; a != nil && a.Running && !a.OnlyAddsNames() {
		return a.Job
	}
	for i := range r.Spans {
		if r.Spans[i].Open {
			return r.Spans[i].Job
		}
	}
	return ""
}
