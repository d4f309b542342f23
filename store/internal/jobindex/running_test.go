package jobindex

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"strobe/metric"
)

func TestRunningRunsAreThoseOfAListing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]float64{5, 50, 3000}).Draw(t, "unit")
		s, ended := appendAll(t), &Ended{}
		var live Changes
		for range 3 {
			logged := arbitrary(t, unit)
			// What the journal has had, the log gets: Ended relies on that.
			logged.Accounting = append(logged.Accounting, live.Accounting...)
			logged.Spans = slices.DeleteFunc(logged.Spans, func(span metric.Span) bool { return span.Open })
			must(t, Append(s.dir, s.sizes, logged))
			live = arbitrary(t, unit)
			x := Open(s.dir, s.sizes, live, new(Memo), "")
			all := slices.Collect(x.During(context.Background(), 0, metric.MaxTime, nil))
			want := slices.DeleteFunc(all, func(run Run) bool { return !run.Running })
			if diff := cmp.Diff(lines(want), lines(x.Running(context.Background(), 0, metric.MaxTime, ended))); diff != "" {
				t.Fatal(diff)
			}
			x.Close()
		}
	})
}

func TestJobsThatHaveEndedAreReadOnceForListsOfRunningOnes(t *testing.T) {
	c := numbered(0, 3)
	c.Accounting = records{told("RUNNING", "n1", 0, 1, 4), told("COMPLETED", "n1", 0, 9, 4)}
	s, ended := appendAll(t, c), &Ended{}
	for _, wantsLog := range []bool{true, false} {
		x := openIndex(t, s)
		if runs := x.Running(t.Context(), 0, metric.MaxTime, ended); len(runs) > 0 || len(x.log.open) > 0 != wantsLog {
			t.Errorf("it gives %v, and has opened %d files of the log", lines(runs), len(x.log.open))
		}
	}
}
