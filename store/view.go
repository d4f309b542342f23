package store

import (
	"context"
	"iter"

	"strobe/metric"
)

// View is stored data as it was at one moment, wherever it lies. It is safe for
// concurrent use. Reader's methods say what each of these promises.
type View interface {
	Sets() []string
	Schema(set string) *metric.Schema
	Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error]
	Run(ctx context.Context, reference string) (Run, error)
	Runs(ctx context.Context, q JobQuery) iter.Seq2[Run, error]
}

// Run is a run of a job, with its stored scores if it has any.
type Run struct {
	metric.Job
	Scored *metric.Scored
	// Outdated means that rows of the run were imported after it was scored.
	Outdated bool
}
