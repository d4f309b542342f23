package jobindex

import (
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"strobe/metric"
)

func TestANodesRunsAreListedWithoutTheRecordsOfOthers(t *testing.T) {
	const hour, hours, nodes = 3600, 100, 20
	var c Changes
	for i := range hours * nodes {
		start := float64(i / nodes * hour)
		c.Spans = append(c.Spans, span("n"+strconv.Itoa(i%nodes), start, start+600, named(strconv.Itoa(i))))
	}
	// These hold n3 only outside the period.
	shrunk := Changes{Spans: []metric.Span{span("n3", 0, hour, named("shrunk")), span("n3", 95*hour, 96*hour, named("grown"))}}
	rest := Changes{Spans: []metric.Span{span("n4", 0, 20*hour, named("shrunk")), span("n4", 80*hour, 96*hour, named("grown"))}}
	x, from, to := openIndex(t, appendAll(t, c, shrunk, rest)), at(10*hour), at(90*hour)

	want := slices.DeleteFunc(slices.Collect(x.During(t.Context(), from, to, nil)), func(r Run) bool { return !r.holdsAny([]string{"n3"}) })
	got := slices.Collect(x.During(t.Context(), from, to, []string{"n3"}))
	if diff := cmp.Diff(lines(want), lines(got)); diff != "" || len(got) != 81+2 {
		t.Errorf("%d runs: %s", len(got), diff)
	}
	f := newFilter(from, to, []string{"n3"})
	w, isFew := x.windowOfNodes(t.Context(), from, to, f)
	if read := len(x.readJobsOn(w.entries, f)); !isFew || read != len(got)+2 {
		t.Errorf("%d records are read for %d runs, and isFew is %t", read, len(got), isFew)
	}
}

func TestAListOfANodesRunsDoesNotReviveOneThatWasNeverEnded(t *testing.T) {
	const day = 86400
	s := appendAll(t, Changes{Spans: []metric.Span{span("n1", 0, 600, open)}}, Changes{Spans: []metric.Span{span("n1", 20*day, 20*day+600, attempt(1))}})
	runs := slices.Collect(openIndex(t, s).During(t.Context(), at(15*day), at(25*day), []string{"n1"}))
	if len(runs) != 1 || runs[0].Start != at(20*day) {
		t.Errorf("got %q", lines(runs))
	}
}

func TestMergingInPartsGivesWhatMergingAllDoes(t *testing.T) {
	var c Changes
	for i := range 300 {
		for node := range 10 {
			c.Spans = append(c.Spans, span("n"+strconv.Itoa(node), float64(i*100), float64(i*100+90), named(strconv.Itoa(i))))
		}
		if i%3 == 0 {
			c.Accounting = append(c.Accounting, metric.Accounting{
				Job: "9_" + strconv.Itoa(i), Aliases: []string{strconv.Itoa(i)}, State: "COMPLETED", Start: at(float64(i * 100)), End: at(float64(i*100 + 90)),
			})
		}
	}
	got := slices.Collect(openIndex(t, appendAll(t, c)).During(t.Context(), 0, metric.MaxTime, nil))
	if diff := cmp.Diff(lines(c.Merge("")), lines(got)); diff != "" || len(got) != 300 {
		t.Errorf("%d runs: %s", len(got), diff)
	}
}
