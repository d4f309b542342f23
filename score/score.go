// Package score rates how much of each resource a job used, and how evenly its
// nodes shared the load, and says what its owner could change. docs/scores.md
// defines every figure, and docs/findings.md every finding.
package score

import (
	"context"
	"fmt"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/measure"
)

// Source is where rows and other jobs come from. A store.View is one.
type Source = measure.Source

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
	s.report = &Report{Job: Summarize(job), Part: part, DurationSeconds: s.secondsScored(), Lustre: []LustreTotals{}, AppMetrics: []AppMetric{}}
	for _, stage := range []func(context.Context) error{s.readAhead, s.rateAll, s.findFileSystems, s.totalEnergy, s.totalWaste, s.find} {
		if err := stage(ctx); err != nil {
			return nil, fmt.Errorf("scoring job %s: %w", job.ID, err)
		}
	}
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
	score      func(context.Context) ([]Resource, error)
	quantities []quantity.Quantity
}

func (s *scorer) families() []family {
	of := func(score func(context.Context) ([]Resource, error), quantities ...quantity.Quantity) family {
		return family{score, quantities}
	}
	return []family{
		of(s.cpu, quantity.CPU()),
		of(s.memory, quantity.Memory()),
		of(s.network, quantity.NetworkReceived(), quantity.NetworkSent()),
		// Lustre follows the network, whose link rates bound its limit.
		of(s.lustre, quantity.Lustre().BytesOf(quantity.Read), quantity.Lustre().BytesOf(quantity.Write)),
		of(s.memoryBandwidth, quantity.MemoryBandwidth()),
		of(s.power, quantity.Power()),
		of(s.gpu, quantity.GPU()),
		of(s.gpuMemory, quantity.GPUMemory()),
		of(s.mpi, timeInMPI()),
	}
}
