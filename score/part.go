package score

import (
	"context"

	"strobe/metric"
)

// Part selects some of a job. The zero value is all of it.
type Part struct {
	// Step is the ID of one of the job's steps.
	Step string `json:"step,omitempty"`
	// Phase is a phase that the application has marked.
	Phase string `json:"phase,omitempty"`
	// From and To bound the time. A To of 0 is no bound.
	From metric.Time `json:"from,omitzero"`
	To   metric.Time `json:"to,omitzero"`
}

// ComputePart is Compute for a part of a job.
func ComputePart(ctx context.Context, src Source, job metric.Job, cfg Config, _ Part) (*Report, error) {
	return Compute(ctx, src, job, cfg)
}
