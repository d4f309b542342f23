package findings

import (
	"context"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/measure"
)

// These kinds repeat a suggested request, so package score adds them once it has made its suggestions.
const (
	MemoryOverrequest = "memory_overrequest"
	TimeOverrequest   = "time_overrequest"
)

// DependsOnEarlierRuns reports whether a kind of finding may come or go with the earlier runs that a reader sees.
func DependsOnEarlierRuns(kind string) bool {
	return kind == RunVariation || kind == MemoryOverrequest || kind == TimeOverrequest
}

// Savings are the least that are worth a suggestion. Shares are fractions of the request.
type Savings struct {
	MemoryShare, MemoryBytes float64
	TimeShare, TimeSeconds   float64
	CPUShare                 float64
}

// LeastSavings returns those in force.
func (c *Config) LeastSavings() Savings {
	at := c.thresholds()
	return Savings{
		MemoryShare: at.of(spareMemory), MemoryBytes: at.of(spareBytes),
		TimeShare: at.of(spareTime), TimeSeconds: at.of(spareSeconds), CPUShare: at.of(spareCPUs),
	}
}

// Amounts are those of a suggestion to ask for less.
type Amounts struct {
	Requested, Used, Suggested float64
	Directive                  string
	EarlierRuns                int
	SavedNodeHours             *float64
}

// Overrequest returns the finding of kind MemoryOverrequest or TimeOverrequest.
func Overrequest(kind string, job *metric.Job, a Amounts) Finding {
	f := newFinding("", job.Nodes(), metric.Period{From: job.Start, To: job.End}, evidence{"earlier_runs": float64(a.EarlierRuns)})
	var earlier string
	if a.EarlierRuns > 0 {
		earlier = ", which also covers its " + words.Count(a.EarlierRuns, "earlier run")
	}
	unit := "seconds"
	if kind == MemoryOverrequest {
		size := func(bytes float64) string { return units.FormatAmount(bytes, units.Bytes) }
		unit, f.Resource = "bytes", "memory"
		f = f.saying("The job asked for %s of memory a node, and its peak was %s.", size(a.Requested), size(a.Used)).
			advising("It can start sooner, and leave room for others, with %s%s: %s", size(a.Suggested), earlier, a.Directive)
	} else {
		f = f.saying("The job had a time limit of %s, and took %s.", units.FormatSeconds(a.Requested), units.FormatSeconds(a.Used)).
			advising("It can start sooner, in a gap between other jobs, with %s%s: %s", units.FormatSeconds(a.Suggested), earlier, a.Directive)
	}
	// These are not rounded, so that they are the request's own.
	f.Evidence["requested_"+unit], f.Evidence["used_"+unit], f.Evidence["suggested_"+unit] = a.Requested, a.Used, a.Suggested
	f.Kind, f.CostNodeHours = kind, a.SavedNodeHours
	return f
}

// ThreadsQueued reports whether the job's threads waited for a CPU on any node. Its use then understates what it needs.
func ThreadsQueued(ctx context.Context, in Input) (bool, error) {
	s := newExaminer(in)
	// A node's run queue would not say whose threads they were.
	stalls, err := s.readUses(ctx, s.Nodes, quantity.CPUStall())
	return slices.ContainsFunc(stalls, func(u *measure.Use) bool { return u.Mean() >= s.at.of(queueing) }), err
}

// MetTimeLimit reports whether a run was stopped at its time limit, by the rule of the finding timeout. More time does not move a deadline.
func MetTimeLimit(job *metric.Job) bool {
	s := &examiner{Input: Input{Results: &measure.Results{Job: &measure.Job{Run: job, Part: job}}}}
	return !job.Running && s.timedOut() && !hasState(job, "DEADLINE")
}
