package store

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"strobe/metric"
)

// LatestFirst returns what a View's Runs does, in the opposite order. It reads
// back a period at a time, so a caller that stops early has paid for little more than it took.
func LatestFirst(ctx context.Context, runs func(context.Context, JobQuery) iter.Seq2[Run, error], q JobQuery) iter.Seq2[Run, error] {
	// A period with few runs is followed by a longer one. One with too many is read again in a shorter one.
	const shortest, few, tooMany, growth = metric.Time(600e6), 500, 5000, 4
	return func(yield func(Run, error) bool) {
		now := metric.TimeOf(time.Now())
		for last, length := cmp.Or(q.To, metric.MaxTime), shortest; last >= q.From; {
			stretch := q
			stretch.To = last
			if q.Job == "" && min(last, now)-length > q.From+1 {
				stretch.From = min(last, now) - length
			}
			var found []Run
			crowded := false
			for run, err := range runs(ctx, stretch) {
				if err != nil {
					yield(Run{}, err)
					return
				}
				if run.Start <= last && (run.Start >= stretch.From || stretch.From == q.From) {
					found = append(found, run)
				}
				crowded = len(found) > tooMany && length > shortest
				if crowded {
					break
				}
			}
			if crowded {
				length /= growth
				continue
			}
			for _, run := range slices.Backward(found) {
				if !yield(run, nil) {
					return
				}
			}
			last = stretch.From - 1
			if len(found) < few {
				length *= growth
			}
		}
	}
}
