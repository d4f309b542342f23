package query

import (
	"context"
	"time"

	"strobe/metric"
	"strobe/score"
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
	// Visible, if set, hides the runs that it rejects.
	Visible func(*metric.Job) bool `kong:"-"`
}

// JobList is a page of the runs that a query selects.
type JobList struct {
	Jobs []ListedJob `json:"jobs"`
	// Total counts all of them, unless More is set. A list by start stops counting a little beyond its page.
	Total  int    `json:"total"`
	More   bool   `json:"more,omitempty"`
	Damage Damage `json:"damage,omitempty"`
}

// ListedJob is a line in a list of jobs.
type ListedJob struct {
	score.JobSummary
	// Scores is nil for a run that cannot be scored, and for one that is running
	// unless the query asks for running ones only.
	Scores *score.Digest `json:"scores"`
}

// Running returns the runs that are running and were heard of in the last day,
// the latest first. It scores none, so it may be called often.
func Running(ctx context.Context, s Service) (running []score.JobSummary, _ Damage, _ error) {
	q := JobQuery{NoScores: true, Descending: true}
	q.Running, q.From = new(true), metric.TimeOf(time.Now()).Add(-24*time.Hour)
	page, err := s.Jobs(ctx, q)
	for _, job := range page.Jobs {
		running = append(running, job.JobSummary)
	}
	return running, page.Damage, err
}
