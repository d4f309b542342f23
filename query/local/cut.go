package local

import (
	"cmp"
	"context"
	"runtime"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// scoreCut returns the digests of what lies in a period of some listed runs, which are sorted by start. A run that cannot be scored gets nil.
func (l Service) scoreCut(ctx context.Context, listed []*store.Run, period metric.Period, damage *query.Damage) []*score.Digest {
	// A task holds the stored reports of its runs. Scoring a wide run uses all CPUs by itself, and holds rows for each.
	const runsPerTask, mostTasksAtOnce = 64, 4
	if len(listed) == 0 {
		return nil
	}
	digests, errs := make([]*score.Digest, len(listed)), make([]error, len(listed))
	var tasks []parallel.Task
	for first := 0; first < len(listed); first += runsPerTask {
		tasks = append(tasks, func(ctx context.Context) error {
			var runs []*store.Run
			for _, run := range listed[first:min(first+runsPerTask, len(listed))] {
				runs = append(runs, new(*run))
			}
			for i, err := range store.CompleteRuns(ctx, l.View, runs) {
				if err == nil && ctx.Err() == nil {
					digests[first+i], err = l.digestWithin(ctx, runs[i], period)
				}
				errs[first+i] = err
			}
			return nil // rows that cannot be read must not hide the other runs
		})
	}
	damage.Add(parallel.Run(ctx, min(runtime.GOMAXPROCS(0), mostTasksAtOnce), tasks...))
	for _, err := range errs {
		damage.Add(err)
	}
	return digests
}

// digestWithin scores what lies of a run within a period. Where its rows are gone, it takes that share of the stored totals.
func (l Service) digestWithin(ctx context.Context, run *store.Run, period metric.Period) (*score.Digest, error) {
	from, to := max(period.From, run.Start), min(period.To, run.End)
	part, err := score.ComputeFigures(ctx, l.View, run.Job, l.Config, score.Part{From: from, To: to})
	if err != nil {
		return nil, err
	}
	if stored := storedscore.Report(run); stored != nil && orZero(part.CoveragePct) < orZero(stored.CoveragePct)/2 {
		if expired, _ := storedscore.RowsAreGone(ctx, l.View, run, stored, l.Config); expired {
			digest, share := stored.Digest(), run.RunningShareWithin(metric.Period{From: from, To: to})
			for _, total := range []*float64{digest.EnergyJoules, digest.WastedNodeHours} {
				if total != nil {
					*total *= share
				}
			}
			return &digest, nil
		}
	}
	return new(part.Digest()), nil
}

func orZero(x *float64) float64 { return *cmp.Or(x, new(0.0)) }
