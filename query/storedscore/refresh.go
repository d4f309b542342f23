package storedscore

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// Refresh scores a run again. If rows have gone since it was last scored, it
// returns the stored report instead, and says so.
func Refresh(ctx context.Context, view store.View, run *store.Run, config score.Config) (report *score.Report, kept bool, err error) {
	report, err = score.Compute(ctx, view, run.Job, config)
	if err != nil {
		return nil, false, err
	}
	return orStored(ctx, view, run, report)
}

// RowsAreGone reports whether Refresh would keep a run's stored report, which the caller has read.
func RowsAreGone(ctx context.Context, view store.View, run *store.Run, stored *score.Report, config score.Config) (bool, error) {
	if run.Running {
		return false, nil
	}
	figures, err := score.ComputeFigures(ctx, view, run.Job, config, score.Part{})
	if err != nil {
		return false, err
	}
	return lostRows(ctx, view, run, stored, figures)
}

// Renew is Refresh, and then Encode.
func Renew(ctx context.Context, view store.View, run *store.Run, config score.Config, at metric.Time) (*score.Report, metric.Scored, error) {
	report, err := score.Compute(ctx, view, run.Job, config)
	if err != nil {
		return nil, metric.Scored{}, err
	}
	scored, err := Encode(run, report, config, at)
	// With the stored scores, a report has lost no rows. Reading the stored one back would cost a fifth of scoring.
	if err != nil || run.Scored == nil || bytes.Equal(scoresIn(scored.Report), scoresIn(run.Scored.Report)) {
		return report, scored, err
	}
	report, kept, err := orStored(ctx, view, run, report)
	if kept && err == nil {
		scored, err = Encode(run, report, config, at)
	}
	return report, scored, err
}

// scoresIn returns the text of a report from its duration to the end of its resources, or all of it if that is not found.
func scoresIn(report []byte) []byte {
	_, rest, _ := bytes.Cut(report, []byte(`,"duration_seconds":`))
	scores, _, found := bytes.Cut(rest, []byte(`],"findings":`))
	if !found {
		return report
	}
	return scores
}

// orStored returns a new report, or else the stored one if that was made from rows that have gone.
func orStored(ctx context.Context, view store.View, run *store.Run, report *score.Report) (_ *score.Report, kept bool, err error) {
	stored := Report(run)
	if stored == nil || run.Running {
		return report, false, nil
	}
	kept, err = lostRows(ctx, view, run, stored, report)
	if err != nil {
		return nil, false, err
	}
	if kept {
		stored.Job = report.Job
		return stored, true, nil
	}
	return report, false, nil
}

// lostRows reports whether the later of two reports has less to go by, because rows have gone.
func lostRows(ctx context.Context, view store.View, run *store.Run, earlier, later *score.Report) (bool, error) {
	// The scheduler's word may move the edges, or part two runs that seemed one.
	const edgeSeconds = 20
	if later.DurationSeconds+later.Job.SuspendedSeconds < earlier.DurationSeconds-edgeSeconds {
		return false, nil
	}
	if !strings.HasPrefix(run.Scored.Basis, rules) && corrects(earlier, later) {
		return false, nil
	}
	for i := range earlier.Resources {
		was := &earlier.Resources[i]
		is := sameResource(later, was)
		before, now := secondsMeasured(earlier, was), secondsMeasured(later, is)
		const tolerance = 0.9
		fewer := now < tolerance*before*min(1, later.DurationSeconds/earlier.DurationSeconds)
		// Late rows from a node that samples less often are coarser too, but they add to the time.
		coarser := isCoarser(is, was) && now*tolerance <= before
		switch {
		case before == 0 || !fewer && !coarser:
			continue
		case strings.HasPrefix(run.Scored.Basis, runBasis(run.Job)) || coarser && is.Reduced:
			return true, nil
		}
		// With other rules, or more known of the run, the same rows may rightly say less.
		if remain, err := score.RowsRemain(ctx, view, &run.Job, was); !remain {
			return true, err
		}
	}
	return false, nil
}

// isCoarser counts roll-ups as coarser than raw rows, even of the same interval.
func isCoarser(is, was *score.Resource) bool {
	return is.Reduced && !was.Reduced || is.ResolutionSeconds != nil && was.ResolutionSeconds != nil && *is.ResolutionSeconds > *was.ResolutionSeconds
}

// sameResource returns an empty one if the report lacks it.
func sameResource(r *score.Report, like *score.Resource) *score.Resource {
	i := slices.IndexFunc(r.Resources, func(res score.Resource) bool { return res.Name == like.Name && res.Instance == like.Instance })
	if i < 0 {
		return &score.Resource{}
	}
	return &r.Resources[i]
}

// secondsMeasured is what is compared, as coverage also falls when a node is added.
func secondsMeasured(r *score.Report, resource *score.Resource) float64 {
	if resource.CoveragePct == nil {
		return 0
	}
	return *resource.CoveragePct / 100 * r.DurationSeconds * float64(len(r.Job.Nodes))
}

// corrects reports whether a later report shows the length, CPU use or waste of an earlier one to be wrong,
// by more than the windows of roll-ups could blur them. It is then the better one, even if it is coarser.
func corrects(earlier, later *score.Report) bool {
	const fewestWindows, leastCoveragePct, points = 20, 95, 10
	cpu := &score.Resource{Name: "cpu"}
	was, is := sameResource(earlier, cpu), sameResource(later, cpu)
	if is.CoveragePct == nil || *is.CoveragePct < leastCoveragePct {
		return false
	}
	if later.Job.SuspendedSeconds > earlier.DurationSeconds*points/100 {
		return true
	}
	if is.MeanPct == nil || is.ResolutionSeconds == nil || later.DurationSeconds < *is.ResolutionSeconds*fewestWindows {
		return false
	}
	if was.MeanPct != nil && !is.Shared && math.Abs(*is.MeanPct-*was.MeanPct) > points {
		return true
	}
	nodeHours := later.DurationSeconds * float64(len(later.Job.Nodes)) / time.Hour.Seconds()
	return earlier.WastedNodeHours != nil && later.WastedNodeHours != nil && *earlier.WastedNodeHours-*later.WastedNodeHours > nodeHours*points/100
}
