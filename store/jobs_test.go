package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"strobe/internal/disk/disktest"
	"strobe/metric"
)

func jobLine(job metric.Job) string {
	period := func(from, to metric.Time, open bool) string {
		return fmt.Sprintf("%g..%g%s", from.Sub(midnight).Seconds(), to.Sub(midnight).Seconds(), map[bool]string{true: "+"}[open])
	}
	text := job.ID + " " + period(job.Start, job.End, job.Running)
	for _, span := range job.Spans {
		text += " " + span.Node + ":" + period(span.From, span.To, span.Open)
	}
	return text
}

// jobLines gives times in seconds from midnight, and marks with + what is running.
func jobLines(t tester, r *Reader) (lines []string) {
	t.Helper()
	for run, err := range r.Runs(context.Background(), JobQuery{}) {
		check(t, err)
		lines = append(lines, jobLine(run.Job))
	}
	return lines
}

// event is a batch with one tick, and perhaps news of job 7.
type event struct {
	node, epoch string
	second      int
	spans       []metric.Span
	final       bool
}

func start(node, epoch string, from int) event {
	return event{node: node, epoch: epoch, second: from, spans: []metric.Span{{Job: "7", Node: node, From: at(from), To: at(from), Open: true}}}
}

func end(node, epoch string, from, to int) event {
	return event{node: node, epoch: epoch, second: to, spans: []metric.Span{{Job: "7", Node: node, From: at(from), To: at(to)}}}
}

// play appends events, and returns a Reader. The root restarts before the one numbered restartAt.
func play(t *testing.T, events []event, restartAt int) *Reader {
	t.Helper()
	d, sent := disktest.New(), map[metric.Producer]uint64{}
	config := slowConfig()
	config.FlushInterval = 100e6
	w := mustOpen(t, d, config)
	for i, e := range events {
		if i == restartAt {
			check(t, closeWriter(w))
			w = mustOpen(t, d, config)
		}
		p := producer(e.node, e.epoch, 0)
		sent[p]++
		b := tick(sent[p], e.second)
		b.Spans, b.Final = e.spans, e.final
		put(t, w, p, b)
	}
	if restartAt < len(events) {
		return mustRead(t, abandon(w, d))
	}
	check(t, closeWriter(w))
	return mustRead(t, d)
}

func TestSpansJoinIntoRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		events []event
		want   []string
	}{
		"two nodes": {
			[]event{start("n1", "a", 10), start("n2", "a", 11), end("n1", "a", 10, 60), end("n2", "a", 11, 59)},
			[]string{"7 10..60 n1:10..60 n2:11..59"}},
		"a node starts after the other's latest report": {
			[]event{start("n1", "a", 10), start("n2", "a", 11)},
			[]string{"7 10..11+ n1:10..10+ n2:11..11+"}},
		"the ID is used again": {
			[]event{start("n1", "a", 0), end("n1", "a", 0, 300), start("n2", "a", 3600), end("n2", "a", 3600, 5400)},
			[]string{"7 0..300 n1:0..300", "7 3600..5400 n2:3600..5400"}},
		"requeued at once on the same node": {
			[]event{start("n1", "a", 0), end("n1", "a", 0, 300), start("n1", "a", 301), end("n1", "a", 301, 400)},
			[]string{"7 0..300 n1:0..300", "7 301..400 n1:301..400"}},
		"an end with no start": {
			[]event{end("n1", "a", 50, 50)},
			[]string{"7 50..50 n1:50..50"}},
		"a second node reports only the end": {
			[]event{start("n1", "a", 10), end("n1", "a", 10, 50), end("n2", "a", 52, 52)},
			[]string{"7 10..50 n1:10..50 n2:10..50"}},
		"a start with no end": {
			[]event{start("n1", "a", 10), {node: "n1", epoch: "a", second: 40}},
			[]string{"7 10..40+ n1:10..40+"}},
		"the daemon stops": {
			[]event{start("n1", "a", 10), {node: "n1", epoch: "a", second: 40, final: true}},
			[]string{"7 10..40 n1:10..40"}},
		"the node reboots": {
			[]event{start("n1", "a", 10), {node: "n1", epoch: "a", second: 40}, {node: "n1", epoch: "b", second: 900}},
			[]string{"7 10..40 n1:10..40"}},
		"the daemon restarts in mid-job": {
			[]event{start("n1", "a", 10), {node: "n1", epoch: "a", second: 40}, start("n1", "b", 10), end("n1", "b", 10, 900)},
			[]string{"7 10..900 n1:10..900"}},
		"a node falls silent": {
			[]event{start("n1", "a", 10), start("n2", "a", 10), end("n1", "a", 10, 900)},
			[]string{"7 10..900+ n1:10..900 n2:10..900+"}},
	} {
		for restartAt := range len(c.events) + 1 {
			wantLines(t, fmt.Sprintf("%s, with a restart at %d", name, restartAt), jobLines(t, play(t, c.events, restartAt)), c.want)
		}
	}
}

func TestJobReferences(t *testing.T) {
	first := end("n1", "a", 0, 300)
	first.spans[0].From += 250e3
	r := play(t, []event{first, end("n2", "a", 3600, 5400)}, 1)
	for reference, want := range map[string]string{
		"7":                           "n2",
		"7@2026-02-01T00:00:00.250Z":  "n1",
		"7@2026-02-01T00:00:00Z":      "n1",
		"7@2026-02-01T01:04:00+01:00": "n1",
		"7@2026-02-01T01:00:00Z":      "n2",
	} {
		job, err := r.Run(t.Context(), reference)
		check(t, err)
		wantLines(t, reference, job.Nodes(), []string{want})
	}
	for reference, want := range map[string]string{"77": "no job 77", "7@2026-02-01T00:30:00Z": "7@2026-02-01T01:00:00.000Z"} {
		_, err := r.Run(t.Context(), reference)
		wantError(t, err, want)
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v does not match ErrNotExist", reference, err)
		}
	}
	_, err := r.Run(t.Context(), "7@noon")
	wantError(t, err, "RFC 3339")
}

func TestClustersKeepTheirJobsApart(t *testing.T) {
	a, b := end("n1", "a", 0, 300), end("n2", "a", 100, 200)
	a.spans[0].Cluster, b.spans[0].Cluster = "alpha", "beta"
	wantLines(t, "jobs", jobLines(t, play(t, []event{a, b}, 1)), []string{"7 0..300 n1:0..300", "7 100..200 n2:100..200"})
}
