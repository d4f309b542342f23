package service

import (
	"context"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// JobQuery selects, sorts and pages runs.
type JobQuery struct {
	store.JobQuery
	// Search matches part of the ID, an alias, the user, name or application.
	Search    string
	Partition string
	// Finding selects runs that have a finding of this kind.
	Finding string
	// Running, if set, selects runs that are or are not.
	Running *bool
	// Sort is "start", the default, "end", "duration", "nodes", "wasted_node_hours",
	// "energy_joules" or RESOURCE.FIGURE, such as "cpu.usage_pct". Unknown comes last.
	Sort       string
	Descending bool
	// Limit is the most runs wanted, or 0 for all, after skipping Offset.
	Offset, Limit int
	// Visible, if set, hides the runs that it rejects. It never crosses the network.
	Visible func(*metric.Job) bool `json:"-"`
}

// JobPage is some of the runs that a query selects.
type JobPage struct {
	Jobs []ListedJob `json:"jobs"`
	// Total counts all of them.
	Total int `json:"total"`
}

// ListedJob is a line in a list of jobs.
type ListedJob struct {
	score.JobSummary
	// Scores is nil for a run that has not been scored.
	Scores *score.Digest `json:"scores"`
}

// Job implements Service.
func (l Local) Job(ctx context.Context, reference string) (metric.Job, error) {
	run, err := l.View.Run(ctx, reference)
	return run.Job, err
}

// Jobs implements Service.
func (l Local) Jobs(ctx context.Context, q JobQuery) (JobPage, error) {
	var page JobPage
	for run, err := range l.View.Runs(ctx, q.JobQuery) {
		if err != nil {
			return page, err
		}
		if q.Visible == nil || q.Visible(&run.Job) {
			page.Jobs, page.Total = append(page.Jobs, ListedJob{JobSummary: score.Summarize(run.Job)}), page.Total+1
		}
	}
	return page, nil
}

// Score implements Service.
func (l Local) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	job, err := l.Job(ctx, reference)
	if err != nil {
		return nil, err
	}
	return score.ComputePart(ctx, l.View, job, l.Config, part)
}
