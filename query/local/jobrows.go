package local

import (
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/eventset"
	"strobe/metric/jobset"
	"strobe/metric/selfset"
	"strobe/query"
)

const (
	// lustreJobs is sampled on file servers. Its instances are "TARGET/JOB".
	lustreJobs = "lustre_jobs"
	// allNodes is the node of a reduction by job, and of the events on it.
	allNodes = "all"
	// unknownInterval is what store.Query's margin takes an unknown interval for.
	unknownInterval = 5 * time.Minute
)

// jobRows picks one job's rows from those of a set.
type jobRows struct {
	job   *metric.Job
	q     query.RowQuery
	spans map[string][]metric.Span
	// source is the set, or the one that it reduces, and by is how.
	source, by string
	// from and to are the bounds that were asked for.
	from, to metric.Time
	margin   int
}

func newJobRows(job *metric.Job, schema *metric.Schema, q query.RowQuery) *jobRows {
	r := &jobRows{job: job, q: q, spans: map[string][]metric.Span{}, source: schema.Set, from: q.From, to: q.To, margin: q.Margin}
	if schema.Reduces.Set != "" {
		r.source, r.by = schema.Reduces.Set, schema.Reduces.By
	}
	if r.to == 0 {
		r.to = metric.MaxTime
	}
	for _, span := range job.Spans {
		r.spans[span.Node] = append(r.spans[span.Node], span)
	}
	return r
}

// elsewhere reports whether the job's rows lie under other names than its nodes'.
func (r *jobRows) elsewhere() bool { return r.source == lustreJobs || r.by == "job" }

// narrow fits the query to the job, and reports whether any row can match.
func (r *jobRows) narrow() bool {
	q := &r.q
	q.From, q.To = max(r.from, r.job.Start), min(r.to, r.job.End)
	// A reading may be taken after the job began though its tick was before, and a window may end after the job.
	q.Margin = max(q.Margin, 1)
	switch {
	case q.Confined && (r.source == selfset.Aggregator.Set || r.source == selfset.Outputs.Set):
		return false // they tell of the whole cluster, even if a job ran on that host
	case r.elsewhere():
	case r.by == "group" || r.by == "cluster":
		return false
	case len(q.Nodes) == 0:
		q.Nodes = r.job.Nodes()
		if r.source == eventset.Schema.Set {
			q.Nodes = append(q.Nodes, allNodes)
		}
	default:
		q.Nodes = slices.DeleteFunc(slices.Clone(q.Nodes), func(node string) bool { return r.spans[node] == nil })
	}
	// To a store, no nodes means all of them, and a To of 0 no bound.
	return q.To > 0 && (r.elsewhere() || len(q.Nodes) > 0)
}

// RowsOfJob returns the test of whether row i of s is one that Scan gives for a job, with no margin.
// It lets a reader that asked for a margin tell the job's own rows from those around them.
func RowsOfJob(job *metric.Job, schema *metric.Schema) func(s *metric.Series) func(i int) bool {
	return newJobRows(job, schema, query.RowQuery{}).test
}

// of returns the job's rows of s.
func (r *jobRows) of(s *metric.Series) *metric.Series {
	kept := s.Keep(r.test(s))
	if r.source == lustreJobs {
		// Their tag is of whatever ran on the file server.
		tagged := *kept
		tagged.Jobs = slices.Repeat([]string{r.job.ID}, kept.Len())
		return &tagged
	}
	return kept
}

func (r *jobRows) test(s *metric.Series) func(i int) bool {
	interval := s.Interval
	if interval == 0 {
		interval = unknownInterval
	}
	margin := time.Duration(r.margin) * interval
	// beyond is how far the margin reaches outside the job.
	beyond := margin
	if r.q.Confined {
		beyond = 0
	}
	_, lustreID, _ := strings.Cut(s.Instance, "/")
	elsewhere := r.elsewhere() || r.source == eventset.Schema.Set && s.Node == allNodes
	spans := r.spans[s.Node]
	return func(i int) bool {
		tick := s.Times[i]
		switch {
		case tick < r.from.Add(-margin) || tick > r.to.Add(margin):
			return false
		case !elsewhere:
			return slices.ContainsFunc(spans, func(span metric.Span) bool { return r.belongs(s, i, &span, beyond) })
		case r.source == lustreJobs && !r.job.HasName(lustreID), r.source != lustreJobs && !r.job.HasName(s.Jobs[i]):
			return false
		}
		return tick >= r.job.Start.Add(-beyond) && tick <= r.job.End.Add(max(beyond, r.window(s)))
	}
}

// window returns how long before its time a row of s begins.
func (r *jobRows) window(s *metric.Series) time.Duration {
	if r.by != "" || s.RolledUp {
		return s.Interval
	}
	return 0
}

// belongs reports whether row i is the job's, as far as one of its spans goes.
func (r *jobRows) belongs(s *metric.Series, i int, span *metric.Span, margin time.Duration) bool {
	at := s.At(i)
	if span.Inferred {
		at = s.Times[i]
	}
	within := span.From <= at && (at <= span.To || span.Open && s.Times[i] <= r.job.End)
	near := margin > 0 && span.From.Add(-margin) <= s.Times[i] && s.Times[i] <= span.To.Add(margin)
	switch tag := s.Jobs[i]; {
	case r.job.HasName(tag):
		return within || near || span.To < at && at < span.To.Add(r.window(s))
	case r.source == jobset.Jobs.Set:
		return tag == "" && r.job.HasName(s.Instance) && (within || near)
	case r.source == jobset.Steps.Set:
		return tag == "" && strings.HasPrefix(s.Instance, r.job.ID+".") && (within || near)
	case r.source == appset.Schema.Set:
		// With no tag, it may have been anyone on the node who published it.
		return tag == "" && within && !r.q.Confined
	case r.source == eventset.Schema.Set && r.q.Confined && strings.Contains(s.Instance, "/"):
		return false // the instance that it concerns may be another job, or its metric
	case within:
		return tag == "" && (!r.q.Confined || r.window(s) == 0 || span.From <= s.Times[i].Add(-r.window(s)))
	default:
		// A rate needs the node's readings that enclose the job, whoever held the node then.
		return near && (tag == "" || !span.Shared)
	}
}
