// Package query is the questions that users ask of stored data. Commands and
// pages are written against Service, and so work alike on a directory, on
// ClickHouse, through a server and within a role.
package query

import (
	"context"
	"iter"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// Service answers from data as it was at one moment. A job that does not exist
// gives an error that matches fs.ErrNotExist, and a request that the caller's
// role forbids one that matches fs.ErrPermission. One that makes no sense gives
// fs.ErrInvalid.
type Service interface {
	// Sets returns every column of every set that has rows, sorted by set.
	Sets(ctx context.Context) ([]*metric.Schema, error)
	// Scan is store.Reader's.
	Scan(ctx context.Context, q RowQuery) iter.Seq2[*metric.Series, error]
	// Job takes an ID, an alias or ID@START.
	Job(ctx context.Context, reference string) (metric.Job, error)
	Jobs(ctx context.Context, q JobQuery) (JobPage, error)
	// Score gives the stored scores where they are up to date, and otherwise computes them.
	Score(ctx context.Context, reference string, part score.Part) (*score.Report, error)
	Summary(ctx context.Context, q SummaryQuery) ([]SummaryRow, error)
}

// RowQuery selects rows.
type RowQuery struct {
	store.Query
	// Job, if set, narrows the query to that run's nodes and time, with the
	// margin, and leaves out the series of other jobs. Users must set it.
	Job string
	// Confined also leaves out what may be another job's doing: rows outside the
	// job's spans, and applications' series that name no job. It never crosses the network.
	Confined bool
}

// Local is the Service of a view, with no limit on what may be seen.
type Local struct {
	View   store.View
	Config score.Config
}

var _ Service = Local{}

// Running returns the runs that are running and were heard of in the last day,
// the latest first. It scores none, so it may be called often.
func Running(ctx context.Context, s Service) (running []score.JobSummary, _ error) {
	q := JobQuery{Running: new(true), NoScores: true, Descending: true}
	q.From = metric.TimeOf(time.Now()).Add(-24 * time.Hour)
	page, err := s.Jobs(ctx, q)
	for _, job := range page.Jobs {
		running = append(running, job.JobSummary)
	}
	return running, err
}
