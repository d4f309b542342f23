// Package score rates how much of each resource a job used, and how evenly its
// nodes shared the load. docs/scores.md defines every figure.
package score

import (
	"context"
	"fmt"
	"iter"

	"strobe/metric"
	"strobe/store"
)

// Source is where rows come from.
type Source interface {
	// Sets returns the names of all sets, reduced ones included.
	Sets() []string
	// Schema returns the union of a set's columns, or nil if there is no such set.
	Schema(set string) *metric.Schema
	// Scan returns rows ordered by UTC day, node, instance and time, in chunks
	// that stay within a day and are good until the next. Their columns follow
	// Query.Metrics, and one that is absent is all null.
	Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error]
}

// Compute scores a job, which may still be running. It holds the rows of one
// node and day at most. Missing data is no error: the report says what is
// unknown, and why.
func Compute(ctx context.Context, src Source, job metric.Job, cfg Config) (*Report, error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("score configuration: %w", err)
	}
	s := newScorer(src, &job, cfg)
	report := &Report{Job: Summarize(job), DurationSeconds: job.End.Sub(job.Start).Seconds(), Findings: []Finding{}}
	for _, f := range s.families() {
		scored, err := f.score(ctx)
		if err == nil {
			scored, err = s.explainReductions(ctx, scored, f)
		}
		if err != nil {
			return nil, fmt.Errorf("scoring job %s: %w", job.ID, err)
		}
		report.Resources = append(report.Resources, scored...)
	}
	return report, nil
}

// family is the resources that are scored together.
type family struct {
	score func(context.Context) ([]Resource, error)
	unit  string
	names []string
}

func (s *scorer) families() []family {
	return []family{
		{s.cpu, unitCPUs, []string{"cpu"}},
		{s.memory, unitBytes, []string{"memory"}},
		{s.network, unitBytesPerSecond, []string{"network_rx", "network_tx"}},
		// Lustre follows the network, whose link rates bound its limit.
		{s.lustre, unitBytesPerSecond, []string{"lustre_read", "lustre_write"}},
		{s.memoryBandwidth, unitBytesPerSecond, []string{"memory_bandwidth"}},
		{s.power, unitWatts, []string{"power"}},
		{s.gpu, unitPercent, []string{"gpu"}},
		{s.gpuMemory, unitBytes, []string{"gpu_memory"}},
	}
}
