package score

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/score/findings"
	"strobe/store"
)

// HasRows reports whether any node has a row in or near a period. If not, no run within it was measured.
func HasRows(ctx context.Context, src Source, period metric.Period) (bool, error) {
	// No scan of a run's rows has a wider margin.
	const margin = 10
	for _, set := range src.Sets() {
		q := store.Query{Set: set, From: period.From, To: max(1, period.To), Margin: margin}
		if metrics := src.Schema(set).Metrics; len(metrics) > 0 {
			q.Metrics = []string{metrics[0].Name}
		}
		for _, err := range src.Scan(ctx, q) {
			return true, err
		}
	}
	return false, nil
}

// UnmeasuredTotals returns the figures and totals in the digest of any run that has no rows.
func UnmeasuredTotals() Digest { return (&Report{CoveragePct: new(0.0)}).Digest() }

// UnmeasuredDigest returns the digest of the report that Compute gives for a run that has no rows, at a
// small part of the cost. Such a run is judged by how it ended, what it asked for, and its earlier runs.
func UnmeasuredDigest(ctx context.Context, src Source, job *metric.Job, cfg Config) (_ Digest, err error) {
	s := newScorer(withoutRows{src}, job, cfg)
	s.NoRows, s.earlierRows = true, src
	s.report = &Report{CoveragePct: new(0.0)}
	if err := s.withholdUndated(ctx); err != nil {
		return Digest{}, err
	}
	in := s.findingsInput(Digest{})
	in.HeldNodeHours, err = s.heldNodeHours(ctx)
	if err != nil {
		return Digest{}, err
	}
	s.report.Findings, err = findings.FindUnmeasured(ctx, in)
	if err != nil {
		return Digest{}, fmt.Errorf("scoring job %s: %w", job.ID, err)
	}
	requests, err := s.measureRequests(ctx)
	if err != nil {
		return Digest{}, err
	}
	cacheOf(ctx).setUnmeasuredNeeds(job, slices.Clone(requests))
	if err := s.takeRequests(ctx, requests); err != nil {
		return Digest{}, fmt.Errorf("scoring job %s: %w", job.ID, err)
	}
	return s.report.Digest(), nil
}

// withoutRows has only the runs of a Source.
type withoutRows struct{ Source }

func (withoutRows) Sets() []string               { return nil }
func (withoutRows) Schema(string) *metric.Schema { return nil }

func (withoutRows) Scan(context.Context, store.Query) iter.Seq2[*metric.Series, error] {
	return func(func(*metric.Series, error) bool) {}
}
