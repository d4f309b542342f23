package jobindex

import (
	"cmp"
	"slices"
	"time"

	"strobe/metric"
)

const (
	// A job's rows may be imported a file at a time, so inferred spans on one
	// node that lie this close are one.
	inferredSlack = 10 * time.Minute
	// A node that ran nothing of a job reports only its end, a little after the
	// rest. And a node may start a job after another's latest report of it.
	reportSlack = time.Minute
	// An open span that trails its job by more than this is on a node that went silent.
	silentAfter = 10 * time.Second
)

// Join groups spans into runs, sorted by start. Spans that name no cluster
// belong to the given one. It reorders spans.
func Join(spans []metric.Span, cluster string) []metric.Job {
	for i := range spans {
		spans[i].Cluster = cmp.Or(spans[i].Cluster, cluster)
	}
	slices.SortFunc(spans, func(a, b metric.Span) int {
		return cmp.Or(compareJob(a, b), cmp.Compare(a.Node, b.Node), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	spans = joinOnNodes(spans)
	slices.SortStableFunc(spans, func(a, b metric.Span) int { return cmp.Or(compareJob(a, b), cmp.Compare(a.From, b.From)) })

	var jobs []metric.Job
	for _, span := range spans {
		if len(jobs) == 0 || !continues(&jobs[len(jobs)-1], span) {
			jobs = append(jobs, metric.Job{ID: span.Job, Cluster: span.Cluster, Start: span.From})
		}
		job := &jobs[len(jobs)-1]
		job.User, job.Name = cmp.Or(job.User, span.User), cmp.Or(job.Name, span.Name)
		job.End, job.Running = max(job.End, span.To), job.Running || span.Open
		job.Spans = append(job.Spans, span)
	}
	for i := range jobs {
		finish(&jobs[i])
	}
	slices.SortStableFunc(jobs, func(a, b metric.Job) int { return cmp.Compare(a.Start, b.Start) })
	return jobs
}

func compareJob(a, b metric.Span) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Job, b.Job))
}

// joinOnNodes makes one span of those that say the same of one node, as when
// its daemon restarted in mid-job and reported the span again.
func joinOnNodes(spans []metric.Span) []metric.Span {
	joined := spans[:0]
	for _, span := range spans {
		if len(joined) == 0 {
			joined = append(joined, span)
			continue
		}
		last := &joined[len(joined)-1]
		reach := last.To
		if last.Inferred && span.Inferred {
			reach = reach.Add(inferredSlack)
		}
		if compareJob(*last, span) != 0 || last.Node != span.Node || span.From > reach {
			joined = append(joined, span)
			continue
		}
		last.To, last.Open = max(last.To, span.To), last.Open || span.Open
		last.Inferred, last.Shared = last.Inferred && span.Inferred, last.Shared || span.Shared
		last.User, last.Name = cmp.Or(span.User, last.User), cmp.Or(span.Name, last.Name)
		last.CPUs, last.GPUs = cmp.Or(span.CPUs, last.CPUs), cmp.Or(span.GPUs, last.GPUs)
		last.MemoryBytes = cmp.Or(span.MemoryBytes, last.MemoryBytes)
	}
	return joined
}

func continues(job *metric.Job, span metric.Span) bool {
	reach := job.End
	if job.Running || span.From == span.To && !span.Open {
		reach = reach.Add(reportSlack)
	}
	return job.ID == span.Job && job.Cluster == span.Cluster && span.From <= reach
}

// finish sorts a job's spans, and lets a silent node's run to the job's end, so
// that its silence counts against coverage.
func finish(job *metric.Job) {
	slices.SortStableFunc(job.Spans, func(a, b metric.Span) int { return cmp.Compare(a.Node, b.Node) })
	for i := range job.Spans {
		span := &job.Spans[i]
		lastOnNode := i+1 == len(job.Spans) || job.Spans[i+1].Node != span.Node
		if span.Open && lastOnNode && job.End.Sub(span.To) > silentAfter {
			span.To = job.End
		}
	}
}
