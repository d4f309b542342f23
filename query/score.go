package query

import (
	"context"

	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// Score implements Service. With the default Config, stored scores stand
// whatever configuration they were computed with.
func (l Local) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	if part != (score.Part{}) {
		return l.Rescore(ctx, reference, part)
	}
	return l.report(ctx, reference, func(run *store.Run) (*score.Report, error) {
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
	})
}

// Rescore is Score from the rows, whatever is stored.
func (l Local) Rescore(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	return l.report(ctx, reference, func(run *store.Run) (*score.Report, error) {
		return score.ComputePart(ctx, l.View, run.Job, l.Config, part)
	})
}

func (l Local) report(ctx context.Context, reference string, of func(*store.Run) (*score.Report, error)) (*score.Report, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	report, err := of(&run)
	if err == nil {
		report.Damaged = run.Damaged
	}
	return report, err
}
