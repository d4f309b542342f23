package service

import (
	"context"

	"strobe/internal/storedscore"
	"strobe/score"
)

// Score implements Service. With the default Config, stored scores stand
// whatever configuration they were computed with.
func (l Local) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	if part != (score.Part{}) {
		return score.ComputePart(ctx, l.View, run.Job, l.Config, part)
	}
	config := &l.Config
	if storedscore.ConfigDigest(l.Config) == storedscore.ConfigDigest(score.Config{}) {
		config = nil
	}
	if storedscore.Stands(&run, config) {
		if report := storedscore.Report(&run); report != nil {
			return report, nil
		}
	}
	report, _, err := storedscore.Refresh(ctx, l.View, &run, l.Config)
	return report, err
}

// Rescore is Score from the rows, whatever is stored.
func (l Local) Rescore(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	return score.ComputePart(ctx, l.View, run.Job, l.Config, part)
}
