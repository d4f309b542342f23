package local

import (
	"context"

	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// Score implements query.Service. With the default Config, stored scores stand
// whatever configuration they were computed with.
func (l Service) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	report, err := l.report(ctx, &run, part)
	if err == nil {
		report.Damaged = run.Damaged
	}
	return report, err
}

func (l Service) report(ctx context.Context, run *store.Run, part score.Part) (*score.Report, error) {
	if l.Rescore || part != (score.Part{}) {
		return score.ComputePart(ctx, l.View, run.Job, l.Config, part)
	}
	config := &l.Config
	if storedscore.ConfigDigest(l.Config) == storedscore.ConfigDigest(score.Config{}) {
		config = nil
	}
	if storedscore.Stands(run, config) {
		if report := storedscore.Report(run); report != nil {
			return report, nil
		}
	}
	report, _, err := storedscore.Refresh(ctx, l.View, run, l.Config)
	return report, err
}
