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
	entries = ended.without(entries)
	unread := make(map[int64]entry, len(entries))
	for _, e := range entries {
		unread[e.position] = e
	}
	done := map[string]bool{}
	// Jobs are merged one by one, so that the spans of a whole cluster are never unpacked at once.
	var changes Changes
	for _, e := range entries {
		if ctx.Err() != nil {
			return nil
		}
		if _, isUnread := unread[e.position]; !isUnread {
			continue
		}
		records := map[int64]*record{e.position: x.read(e)}
		if name := records[e.position].runningJob(); name != "" && !done[name] {
			x.gather(records, []string{name}, done)
			changes = changesIn(changes.Spans, records)
			runs = append(runs, slices.DeleteFunc(x.merge(changes), func(run Run) bool { return !run.Running })...)
		}
		ended.learn(records, unread)
		for position := range records {
			delete(unread, position)
		}
	}
	slices.SortFunc(runs, compareRuns)
	return runs
}

// learn adds those of the scheduler's records that do not call a run running, or that another says has ended, if they have entries.
func (known *Ended) learn(records map[int64]*record, entries map[int64]entry) {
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
	for position, r := range records {
		if e, listed := entries[position]; listed && r.Accounting != nil && (r.runningJob() == "" || hasEnd[runOf(r.Accounting)]) {
			known.add(e)
		}
	}
}

// runningJob returns the job that a record calls running, or "".
func (r *record) runningJob() string {
	if a := r.Accounting; a != nil && a.Running && !a.OnlyAddsNames() {
		return a.Job
	}
	for span := range r.spans {
		if span.Open {
			return span.Job
		}
	}
	return ""
}
