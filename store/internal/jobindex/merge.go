package jobindex

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"strobe/metric"
)

const (
	// A job's rows may be imported a file at a time, so inferred spans on one
	// node that lie this close are one.
	inferredSlack = 10 * time.Minute
	// A node that ran nothing of a job reports only its end, a little after the
	// rest. A node may start a job after another's latest report of it. And clocks differ.
	reportSlack = time.Minute
	// runningSlack is how long the scheduler's report that a job is running holds.
	runningSlack = 2 * time.Hour
	// A daemon that has lost its state knows no more of a job than its end.
	// resumeSlack is how long before that it may have been cut off.
	resumeSlack = 7 * 24 * time.Hour
	// Edges that lie this close are the same edge, and a node's is the more exact.
	edgeSlack = 10 * time.Second

	batchStep = "batch"
)

// Run is a run of a job, and its latest scores.
type Run struct {
	metric.Job
	Scored *metric.Scored
	// Outdated means that rows of the run were imported after it was scored. Merge leaves
	// it to the caller to set from Imports, and Damaged from Lost.
	Outdated bool
	// sharedWith has, by the index of a span, what its node gave as SharedWith.
	sharedWith map[int]string
}

type jobKey struct{ cluster, id string }

// spareSpans is for a large root, which merges all its running jobs every few seconds.
var spareSpans = sync.Pool{New: func() any { return new([]metric.Span) }}

// Merge makes runs of records, sorted by start. The result depends neither on
// their order nor on repeats, and they are not changed. Those that name no
// cluster belong to the given one.
func (c Changes) Merge(cluster string) []Run {
	jobs := map[jobKey]*Changes{}
	of := func(key jobKey) *Changes {
		if jobs[key] == nil {
			jobs[key] = &Changes{}
		}
		return jobs[key]
	}
	// Where nodes name no cluster, their jobs belong to the one that the scheduler names.
	named := map[string]string{}
	for _, a := range c.Accounting {
		if own := cmp.Or(a.Cluster, a.SchedulerCluster); cluster == "" && own != "" {
			for _, name := range append([]string{a.Job}, a.Aliases...) {
				named[name] = min(cmp.Or(named[name], own), own)
			}
		}
	}
	aliased := aliases{}
	for _, a := range c.Accounting {
		a.Cluster = cmp.Or(a.Cluster, cluster, a.SchedulerCluster, named[a.Job])
		job := of(jobKey{a.Cluster, a.Job})
		job.Accounting = append(job.Accounting, a)
		for _, alias := range a.Aliases {
			key := jobKey{a.Cluster, alias}
			aliased[key] = append(aliased[key], aliasUse{a.Job, metric.Period{From: a.Start, To: reach(&a)}})
		}
	}
	spansOf := map[*Changes][]*metric.Span{}
	for i := range c.Spans {
		span := &c.Spans[i]
		own := cmp.Or(span.Cluster, cluster, named[span.Job])
		job := of(jobKey{own, aliased.resolve(jobKey{own, span.Job}, span.From, span.To)})
		spansOf[job] = append(spansOf[job], span)
	}
	for _, s := range c.Scored {
		s.Cluster = cmp.Or(s.Cluster, cluster, named[s.Job])
		job := of(jobKey{s.Cluster, aliased.resolve(jobKey{s.Cluster, s.Job}, s.Start, s.End)})
		job.Scored = append(job.Scored, s)
	}
	runs := make([]Run, 0, len(jobs))
	// Spans are large, so each job's are copied to the same memory in turn.
	spare := spareSpans.Get().(*[]metric.Span)
	defer spareSpans.Put(spare)
	for key, job := range jobs {
		*spare = slices.Grow((*spare)[:0], len(spansOf[job]))
		spans := *spare
		for i, span := range spansOf[job] {
			spans = append(spans, *span)
			spans[i].Cluster, spans[i].Job = key.cluster, key.id
		}
		job.Spans = spans
		runs = append(runs, mergeJob(key, job)...)
	}
	slices.SortFunc(runs, compareRuns)
	return runs
}

func compareRuns(a, b Run) int {
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.End, b.End),
		cmp.Compare(a.UID, b.UID), cmp.Compare(a.User, b.User))
}

// aliases says which job went by a name, and when: names are reused as IDs are.
type aliases map[jobKey][]aliasUse

type aliasUse struct {
	Job string
	metric.Period
}

func (known aliases) resolve(name jobKey, from, to metric.Time) string {
	id, best := name.id, -reportSlack-1
	for _, a := range known[name] {
		if common := overlap(from, to, a.From, a.To); common > best || common == best && common >= -reportSlack && a.Job < id {
			id, best = a.Job, common
		}
	}
	return id
}

// reach returns until when a record may speak for its job.
func reach(a *metric.Accounting) metric.Time {
	if a.Running {
		return a.End.Add(runningSlack)
	}
	return a.End
}

// overlap returns the time that two periods have in common, or less than zero by their distance.
func overlap(from, to, otherFrom, otherTo metric.Time) time.Duration {
	return min(to, otherTo).Sub(max(from, otherFrom))
}

// mergeJob changes the records, and keeps none of their spans' memory.
func mergeJob(key jobKey, records *Changes) []Run {
	var annotations []metric.Accounting
	allocations := records.Accounting[:0]
	for _, a := range records.Accounting {
		if a.OnlyAddsNames() {
			annotations = append(annotations, a)
		} else {
			allocations = append(allocations, a)
		}
	}
	builders := buildersOf(withoutReplaced(allocations))
	var suspensions []metric.Span
	spans := records.Spans[:0]
	for _, span := range redate(records.Spans) {
		if span.Suspended {
			suspensions = append(suspensions, span)
		} else {
			spans = append(spans, span)
		}
	}
	spans = joinOnNodes(spans)
	// A step that no span of its job encloses stands for the job, so those come last.
	sortSpans(spans, func(a, b *metric.Span) int {
		return cmp.Or(compareBool(a.Step != "", b.Step != ""), cmp.Compare(a.From, b.From))
	})
	for i, span := range spans {
		builders = place(builders, span)
		// Most jobs have one run, which gets all the spans. It can keep them in the memory of those that have been placed.
		if i == 0 && len(builders) == 1 {
			builders[0].spans = append(spans[:0], builders[0].spans...)
		}
	}
	builders = joinSkewed(builders)
	runs := make([]Run, len(builders))
	for i, d := range builders {
		runs[i] = d.finish(key, suspensions)
	}
	slices.SortFunc(annotations, compareAccounting)
	for _, annotation := range annotations {
		if run := nearest(runs, annotation.Start, annotation.End, annotation.UID); run != nil {
			describe(&run.Job, &annotation)
		}
	}
	for i := range records.Scored {
		s := &records.Scored[i]
		if run := nearest(runs, s.Start, s.End, ""); run != nil && (run.Scored == nil || compareScored(s, run.Scored) > 0) {
			run.Scored = s
		}
	}
	return runs
}

// nearest returns the run that has most of a period, if any is near it and may be the user's.
// Of runs that have as much, it takes the shortest.
func nearest(runs []Run, from, to metric.Time, uid string) (found *Run) {
	best := -edgeSlack
	for i := range runs {
		run := &runs[i]
		common := overlap(from, to, run.Start, run.End)
		better := common > best || common == best && found != nil && run.End-run.Start < found.End-found.Start
		if better && !otherUID(uid, run.UID) {
			found, best = run, common
		}
	}
	return found
}

func compareScored(a, b *metric.Scored) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Basis, b.Basis), cmp.Compare(len(a.Report), len(b.Report)))
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
