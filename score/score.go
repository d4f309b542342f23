// Package score rates how much of each resource a job used, and how evenly its
// nodes shared the load, and says what its owner could change. docs/scores.md
// defines every figure, and docs/findings.md every finding.
package score

import (
	"context"
	"fmt"
	"iter"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/store"
)

// Source is where rows and other jobs come from. It must be safe for concurrent
// use, as a store.View is.
type Source interface {
	// Sets returns the names of all sets, reduced ones included.
	Sets() []string
	// Schema returns the union of a set's columns, or nil if there is no such set.
	Schema(set string) *metric.Schema
	// Scan returns rows ordered by UTC day, node, instance and time, in chunks
	// that stay within a day and are good until the next. Their columns follow
	// Query.Metrics, and one that is absent is all null.
	Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error]
	// Runs returns at least the selected runs, sorted by start.
	Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error]
}

// Compute scores a job, which may still be running. It holds the rows of one
// node and day for each CPU that it uses. Missing data is no error: the report
// says what is unknown, and why.
func Compute(ctx context.Context, src Source, job metric.Job, cfg Config) (*Report, error) {
	return ComputePart(ctx, src, job, cfg, Part{})
}

// ComputePart is Compute for a part of a job. If the job has no such part, the
// error says which it has, and matches fs.ErrInvalid.
func ComputePart(ctx context.Context, src Source, job metric.Job, cfg Config, part Part) (*Report, error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("score configuration: %w", err)
	}
	s := newScorer(src, &job, cfg)
	if err := s.narrow(ctx, part); err != nil {
		return nil, err
	}
	s.report = &Report{
		Job: Summarize(job), Part: part, DurationSeconds: s.secondsScored(),
		Findings: []Finding{}, Checked: []string{}, Groups: []Group{}, Lustre: []LustreTotals{}, AppMetrics: []AppMetric{},
	}
	for _, stage := range []func(context.Context) error{s.readOwnAhead, s.rateAll, s.findFileSystems, s.totalEnergy, s.totalWaste, s.runChecks} {
		if err := stage(ctx); err != nil {
			return nil, fmt.Errorf("scoring job %s: %w", job.ID, err)
		}
	}
	s.groupNodes()
	return s.report, nil
}

func (s *scorer) rateAll(ctx context.Context) error {
	for _, f := range s.families() {
		scored, err := f.score(ctx)
		if err == nil {
			scored, err = s.explainReductions(ctx, scored, f)
		}
		if err != nil {
			return err
		}
		s.report.Resources = append(s.report.Resources, scored...)
	}
	s.totalCoverage()
	return nil
}

// family is the resources that are scored together.
type family struct {
	score func(context.Context) ([]Resource, error)
	unit  string
	names []string
}

func (s *scorer) families() []family {
	return []family{
		{s.cpu, units.CPUs, []string{"cpu"}},
		{s.memory, units.Bytes, []string{"memory"}},
		{s.network, units.BytesPerSecond, []string{"network_rx", "network_tx"}},
		// Lustre follows the network, whose link rates bound its limit.
		{s.lustre, units.BytesPerSecond, []string{"lustre_read", "lustre_write"}},
		{s.memoryBandwidth, units.BytesPerSecond, []string{"memory_bandwidth"}},
		{s.power, units.Watts, []string{"power"}},
		{s.gpu, units.Percent, []string{"gpu"}},
		{s.gpuMemory, units.Bytes, []string{"gpu_memory"}},
		{s.mpi, units.Percent, []string{"mpi"}},
	}
}
