package store

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"testing"
	"time"

	"strobe/metric"
)

func TestLatestFirst(t *testing.T) {
	// The runs are long past, and so many that some stretches are given up.
	all, read := make([]Run, 40000), 0
	for i := range all {
		start := midnight.Add(time.Duration(i/2) * time.Minute)
		all[i].Job = metric.Job{ID: strconv.Itoa(i), Start: start, End: start.Add(time.Duration(i%7) * time.Hour)}
	}
	runs := func(_ context.Context, q JobQuery) iter.Seq2[Run, error] {
		return func(yield func(Run, error) bool) {
			for i := range all {
				if q.selector()(&all[i].Job) {
					read++
					if !yield(all[i], nil) {
						return
					}
				}
			}
		}
	}
	ids := func(runs iter.Seq2[Run, error]) (ids []string) {
		for run, err := range runs {
			check(t, err)
			ids = append(ids, run.ID)
		}
		return ids
	}
	for _, q := range []JobQuery{{}, {From: all[30000].Start}, {From: all[100].Start, To: all[9000].Start}, {To: midnight - 1}} {
		want, got := ids(runs(t.Context(), q)), ids(LatestFirst(t.Context(), runs, q))
		slices.Reverse(want)
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %d runs, want %d, or their order differs", q, len(got), len(want))
		}
	}
	read = 0
	for _, err := range LatestFirst(t.Context(), runs, JobQuery{To: all[39000].Start}) {
		check(t, err)
		break
	}
	if read > 500 {
		t.Errorf("read %d runs to find the latest", read)
	}
}
