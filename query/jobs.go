package query

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// JobQuery selects, sorts and pages runs. Filters on a run's own attributes belong in store.JobQuery.
type JobQuery struct {
	store.JobQuery
	Finding    string   `param:"finding" placeholder:"KIND" help:"Only jobs with this kind of finding, such as idle."`
	Sort       string   `param:"sort" kong:"-" help:"start (the default), end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct or a score such as cpu.usage_pct. Unknown comes last."`
	Descending bool     `param:"descending" kong:"-" help:"The greatest first."`
	AtLeast    *float64 `param:"at_least" placeholder:"X" help:"Only jobs for which the score that is sorted by is at least this."`
	AtMost     *float64 `param:"at_most" placeholder:"X" help:"Only jobs for which it is at most this."`
	NoScores   bool     `param:"no_scores" kong:"-" help:"Give no scores, unless jobs are selected or sorted by them. That is quicker."`
	Offset     int      `param:"offset" min:"0" kong:"-" help:"How many jobs to skip."`
	// Limit is 0 for all.
	Limit int `param:"limit" paramdefault:"100" min:"1" max:"10000" placeholder:"N" help:"Only the first N."`
	// NoTotal lets a list by start stop counting at the first run beyond its page.
	NoTotal bool `kong:"-"`
	// Visible, if set, hides the runs that it rejects.
	Visible func(*metric.Job) bool `kong:"-"`
}

// JobList is a page of the runs that a query selects.
type JobList struct {
	// Jobs is the page of runs that was asked for.
	Jobs []ListedJob `json:"jobs"`
	// Total counts all the runs that were selected, unless `more` is set.
	Total int `json:"total"`
	// More means that there are others. A list by start stops counting 1,000 runs beyond its page.
	More bool `json:"more,omitempty"`
	// Damage has a message for each damaged file that the answer needed. The answer has all that could be read.
	Damage Damage `json:"damage,omitempty"`
}

// ListedJob is a line in a list of jobs.
type ListedJob struct {
	score.JobSummary
	// Provisional means that the run's report can still change.
	Provisional bool `json:"provisional"`
	// HungSince is when a running job stopped, if the root has found that it hangs.
	HungSince *metric.Time `json:"hung_since,omitempty"`
	// Scores are the run's chief scores. They are nil for a run that cannot be scored, and for one that is running unless only
	// running ones were asked for.
	Scores *score.Digest `json:"scores"`
}

// Running returns the runs that are running and were heard of in the last day,
// the latest first. It scores none, so it may be called often.
func Running(ctx context.Context, s Service) ([]ListedJob, Damage, error) {
	q := JobQuery{NoScores: true, Descending: true}
	q.Running, q.From = new(true), metric.TimeOf(time.Now()).Add(-24*time.Hour)
	page, err := s.Jobs(ctx, q)
	return page.Jobs, page.Damage, err
}

// Check reports a sort key, finding or page that there cannot be.
func (q *JobQuery) Check() error {
	const mostPaged = 1 << 30
	switch {
	case min(q.Offset, q.Limit) < 0 || max(q.Offset, q.Limit) > mostPaged:
		return Refuse(fs.ErrInvalid, "the offset and limit must be from 0 to %d", mostPaged)
	case (q.AtLeast != nil || q.AtMost != nil) && !IsFigure(q.Sort):
		return Refuse(fs.ErrInvalid, "a bound applies to the score that jobs are sorted by, so sort by one, such as wasted_node_hours")
	case q.Finding != "" && !slices.Contains(findings.Kinds(), q.Finding):
		return Refuse(fs.ErrInvalid, "%.80q is no kind of finding; there are %s", q.Finding, strings.Join(findings.Kinds(), ", "))
	case !IsFigure(q.Sort) && q.SortKey(&metric.Job{}, nil) == nil:
		return Refuse(fs.ErrInvalid, "jobs cannot be sorted by %.80q; use start, end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct "+
			"or RESOURCE.FIGURE. The resources are %s. The figures are %s",
			q.Sort, strings.Join(score.ResourceNames(), ", "), strings.Join(score.FigureNames(), ", "))
	}
	return nil
}

// SortKey returns the number by which q sorts a run, or nil if that is unknown. scores may be nil.
func (q *JobQuery) SortKey(job *metric.Job, scores *score.Digest) *float64 {
	switch q.Sort {
	case "", "start":
		return new(float64(job.Start))
	case "end":
		return new(float64(job.End))
	case "duration":
		return new(job.RunningSeconds())
	case "nodes":
		return new(float64(job.CountNodes()))
	}
	return Figure(scores, q.Sort)
}

// IsFigure reports whether a sort key is one of a run's scores.
func IsFigure(name string) bool {
	resource, figure, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"wasted_node_hours", "energy_joules", "coverage_pct"}, name) ||
		slices.Contains(score.ResourceNames(), resource) && slices.Contains(score.FigureNames(), figure)
}

// Figure returns the score that a sort key names, or nil if it is unknown. d may be nil.
func Figure(d *score.Digest, name string) *float64 {
	switch {
	case d == nil:
		return nil
	case name == "wasted_node_hours":
		return d.WastedNodeHours
	case name == "energy_joules":
		return d.EnergyJoules
	case name == "coverage_pct":
		return d.CoveragePct
	}
	resource, figure, _ := strings.Cut(name, ".")
	if value, known := d.Figures[resource][figure]; known {
		return &value
	}
	return nil
}

// SummaryQuery asks for totals over the period from From to To, to which runs are clipped.
type SummaryQuery struct {
	store.JobQuery
	By         string `param:"by" enum:"user,account,partition,application" default:"user" placeholder:"KEY" help:"Total by user (the default), account, partition or application."`
	Sort       string `param:"sort" kong:"-" help:"A field of the rows, or what they are totalled by. By default the most node-hours come first. Unknown comes last."`
	Descending bool   `param:"descending" kong:"-" help:"The greatest first."`
	// Limit is 0 for all.
	Limit int `param:"limit" min:"1" placeholder:"N" help:"Only the first N."`
	// Visible, if set, hides the runs that it rejects.
	Visible func(*metric.Job) bool `kong:"-"`
}

// SummaryRow is the totals of one user, account, partition or application. What is unknown is nil.
type SummaryRow struct {
	// Key is the user, account, partition or application. `strobe summary` names this field after `--by`.
	Key *string `json:"key"`
	// Jobs is the number of runs.
	Jobs int `json:"jobs"`
	// NodeHours, CoreHours and GPUHours are what the runs held.
	NodeHours *float64 `json:"node_hours"`
	CoreHours *float64 `json:"core_hours"`
	GPUHours  *float64 `json:"gpu_hours"`
	// EnergyJoules and WastedNodeHours are the totals of their reports.
	EnergyJoules    *float64 `json:"energy_joules"`
	WastedNodeHours *float64 `json:"wasted_node_hours"`
	// CoveragePct says how much of what they held was measured.
	CoveragePct *float64 `json:"coverage_pct"`
	// JobsLackingEnergy counts the runs whose energy is unknown, or lacks a part that had no meter.
	JobsLackingEnergy int `json:"jobs_lacking_energy"`
	// CPUEfficiencyPct, MemoryEfficiencyPct and GPUEfficiencyPct are the runs' mean use of their CPUs, peak use of their memory
	// and mean use of their GPUs, weighted by how much each held.
	CPUEfficiencyPct    *float64 `json:"cpu_efficiency_pct"`
	MemoryEfficiencyPct *float64 `json:"memory_efficiency_pct"`
	GPUEfficiencyPct    *float64 `json:"gpu_efficiency_pct"`
}

// Summary is the answer to a SummaryQuery.
type Summary struct {
	// Rows has the totals of each user, account, partition or application.
	Rows []SummaryRow `json:"rows"`
	// Total counts the rows, with those beyond the limit.
	Total int `json:"total"`
	// Damage has a message for each damaged file that the answer needed.
	Damage Damage `json:"damage,omitempty"`
}
