package access

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// shortRun is the length below which a job is cheap to score again.
const shortRun = 10 * time.Minute

// power is the name of that resource.
const power = "power"

// coarseView keeps energy and power below one second out of a view. It lies
// beneath the service, so that scores of parts of a job see no more than rows do.
type coarseView struct{ store.View }

// Job spares Run's parsing of the scores. Each scan of a job's rows calls it.
func (v coarseView) Job(ctx context.Context, reference string) (metric.Job, error) {
	run, err := v.View.Run(ctx, reference)
	return run.Job, err
}

func (v coarseView) Run(ctx context.Context, reference string) (store.Run, error) {
	run, err := v.View.Run(ctx, reference)
	hideFinePower(&run)
	return run, err
}

func (v coarseView) CompleteRuns(ctx context.Context, listed []*store.Run) []error {
	errs := store.CompleteRuns(ctx, v.View, listed)
	for _, run := range listed {
		hideFinePower(run)
	}
	return errs
}

// hideFinePower hides a stored peak that may be of less than a second. A short job is then scored again from
// what the view shows, if its rows are still there. For a long one that would be too costly.
func hideFinePower(run *store.Run) {
	report := storedscore.Report(run)
	if report == nil || !slices.ContainsFunc(report.Resources, isFinePower) {
		return
	}
	length := run.End.Sub(run.Start)
	if length < metric.EnergyInterval {
		run.Scored = nil // even the total is a fine-grained reading
		return
	}
	for i := range report.Resources {
		if r := &report.Resources[i]; isFinePower(*r) {
			hidePeak(r)
			coarsen(r, report.DurationSeconds)
		}
	}
	scored := *run.Scored
	scored.Report, _ = json.Marshal(report) // it came from JSON
	scored.Digest, _ = json.Marshal(report.Digest())
	run.Scored = &scored
	run.Outdated = run.Outdated || length < shortRun
}

// isFinePower also holds for older scores, which do not say whether a part of the job was sampled finely.
func isFinePower(r score.Resource) bool {
	return r.Name == power && r.PeakValue != nil && (r.Subsecond == nil || *r.Subsecond)
}

// coarsen drops a timeline whose slices are too short, and gives the resolution that thinned rows
// have, so that those do not pass for what is left after finer ones have expired.
func coarsen(r *score.Resource, seconds float64) {
	if seconds < float64(len(r.TimelinePct))*metric.EnergyInterval.Seconds() {
		clear(r.TimelinePct)
	}
	if r.ResolutionSeconds != nil {
		interval := time.Duration(math.Round(*r.ResolutionSeconds*1e6)) * time.Microsecond
		r.ResolutionSeconds = new(metric.EnergyStep(interval).Seconds())
	}
}

func hidePeak(r *score.Resource) {
	r.PeakValue, r.PeakPct, r.PeakScore = nil, nil, nil
	if r.Limit == nil {
		// The timeline is then relative to the peak, which could be worked out from it.
		var highest float64
		known := slices.DeleteFunc(slices.Clone(r.TimelinePct), func(pct *float64) bool { return pct == nil || *pct == 0 })
		for _, pct := range known {
			highest = max(highest, *pct)
		}
		for _, pct := range known {
			*pct *= 100 / highest
		}
	}
	if r.Reasons == nil {
		r.Reasons = map[string]string{}
	}
	for _, figure := range []string{"peak_value", "peak_pct", "peak_score"} {
		r.Reasons[figure] = "it may have been measured below 1 s, which only administrators may see"
	}
}

// Runs leaves peak power out of lists, whose scores do not say how finely it was measured.
func (v coarseView) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		for run, err := range v.View.Runs(ctx, q) {
			if run.Scored != nil {
				run.Scored = listable(*run.Scored, run.End.Sub(run.Start))
			}
			if !yield(run, err) {
				return
			}
		}
	}
}

// RunRows gives whole runs wherever Runs might hide something.
func (v coarseView) RunRows(ctx context.Context, q store.JobQuery, columns store.RunColumns) iter.Seq2[*store.RunRow, error] {
	needsWhole := columns.NeedsWhole
	columns.NeedsWhole = func(row *store.RunRow) bool {
		return row.Job.End.Sub(row.Job.Start) < metric.EnergyInterval || needsWhole != nil && needsWhole(row)
	}
	if slices.ContainsFunc(peakFigures, func(peak string) bool { return slices.Contains(columns.Figures, power+"."+peak) }) {
		return store.WholeRows(v.Runs(ctx, q))
	}
	return func(yield func(*store.RunRow, error) bool) {
		for row, err := range store.RunRows(ctx, v.View, q, columns) {
			if err == nil && row.Run != nil && row.Run.Scored != nil {
				row.Run.Scored = listable(*row.Run.Scored, row.Run.End.Sub(row.Run.Start))
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// peakFigures are those of power that a list leaves out.
var peakFigures = []string{"peak_pct", "peak_score"}

func listable(scored metric.Scored, length time.Duration) *metric.Scored {
	if length >= metric.EnergyInterval && !bytes.Contains(scored.Digest, []byte(`"`+power+`"`)) {
		return &scored
	}
	var digest score.Digest
	// Of a job this short, even the total is a fine-grained reading.
	if json.Unmarshal(scored.Digest, &digest) != nil || length < metric.EnergyInterval && (digest.EnergyJoules != nil || digest.Figures[power] != nil) {
		return nil
	}
	for _, peak := range peakFigures {
		delete(digest.Figures[power], peak)
	}
	scored.Digest, _ = json.Marshal(digest) // it came from JSON
	return &scored
}
