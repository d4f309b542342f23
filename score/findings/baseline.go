package findings

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// RunVariation is the one kind of finding that describes other runs than its own.
const RunVariation = "run_variation"

// Variation is the outcome of comparing a run with earlier ones.
type Variation struct {
	Findings []Finding
	Checked  bool
}

// VariationAmong compares a run with only the earlier ones that visible accepts.
// It returns nil if those are all that Find compares it with, so that what Find gave stands.
// With the run's own profile it explains a finding, and with nil it needs no rows.
func VariationAmong(ctx context.Context, in Input, visible func(*metric.Job) bool, own *Profile) (*Variation, error) {
	s := newExaminer(in)
	if !s.isComparable() || slices.Contains(in.Config.SkipFindings, RunVariation) {
		return nil, nil
	}
	earlier, err := s.earlierRuns(ctx, nil)
	if err != nil || !slices.ContainsFunc(earlier, func(run *store.Run) bool { return !visible(&run.Job) }) {
		return nil, err
	}
	earlier, err = s.earlierRuns(ctx, visible)
	if err != nil {
		return nil, err
	}
	// Figures are nil unless enough of the run was measured.
	v := s.compareRuns(ctx, earlier, func(string) bool { return true })
	for i := range v.findings {
		v.findings[i].Kind = RunVariation
	}
	if own != nil && len(v.findings) > 0 {
		err = s.explainVariation(ctx, &v.findings[0], *own, earlier)
	}
	return &Variation{Findings: v.findings, Checked: v.checked}, err
}
