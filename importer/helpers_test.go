package importer

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/store"
)

// midnight begins 2026-02-01.
const midnight metric.Time = 1769904000e6

var quiet = slog.New(slog.DiscardHandler)

var (
	check      = testenv.Check
	wantError  = testenv.WantError
	wantLines  = testenv.WantLines
	line       = rowtext.Line
	seriesLine = rowtext.OfSeries
)

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func at(second int) metric.Time { return midnight + metric.Time(second)*1e6 }

// slowConfig ends a segment only on Close.
func slowConfig(formats ...store.Format) store.Config {
	return store.Config{Formats: formats, FlushInterval: time.Hour, CSVRoll: time.Hour}
}

func mustOpen(t *testing.T, dir string, config store.Config) *store.Writer {
	t.Helper()
	config.Dir = dir
	w, err := store.Open(config, quiet)
	check(t, err)
	return w
}

func mustRead(t *testing.T, dir string) *store.Reader {
	t.Helper()
	r, err := store.OpenReader(dir)
	check(t, err)
	return r
}

func closeWriter(w *store.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return w.Close(ctx)
}

func producer(node, epoch string, startSecond int) metric.Producer {
	return metric.Producer{Node: node, Epoch: epoch, Started: at(startSecond)}
}

// put appends batches, and waits until they are durable.
func put(t *testing.T, w *store.Writer, p metric.Producer, batches ...*metric.Batch) {
	t.Helper()
	acknowledged := make(chan uint64, len(batches))
	for _, b := range batches {
		check(t, w.Append(context.Background(), p, b, func(seq uint64) { acknowledged <- seq }))
	}
	for _, b := range batches {
		select {
		case seq := <-acknowledged:
			if seq != b.Last {
				t.Fatalf("batch %d was acknowledged as %d", b.Last, seq)
			}
		case <-time.After(time.Minute):
			t.Fatalf("batch %d was not acknowledged", b.Last)
		}
	}
}

func gauges(set string, names ...string) *metric.Schema {
	schema := &metric.Schema{Set: set}
	for _, name := range names {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: name, Kind: metric.Gauge})
	}
	return schema
}

var load = gauges("load", "value")

// tick returns a batch of one row of set load, whose value is the batch's number.
func tick(seq uint64, second int) *metric.Batch {
	t := metric.Table{Schema: load, Time: at(second), Offset: metric.NoOffset, Interval: time.Second}
	t.Add("").SetUint(0, seq)
	return &metric.Batch{First: seq, Last: seq, Tables: []metric.Table{t}}
}

func scanLines(t *testing.T, r *store.Reader, q store.Query) (lines []string) {
	t.Helper()
	for s, err := range r.Scan(context.Background(), q) {
		check(t, err)
		for i := range s.Len() {
			lines = append(lines, seriesLine(s, i))
		}
	}
	return lines
}

// snapshot describes everything under dir, so that any change shows.
func snapshot(t *testing.T, dir string) (lines []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(path) // none for a directory
		lines = append(lines, fmt.Sprintf("%s %s %s %q", path, info.Mode(), info.ModTime(), content))
		return nil
	}))
	return lines
}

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
func jobLines(t *testing.T, r *store.Reader) (lines []string) {
	t.Helper()
	for run, err := range r.Runs(context.Background(), store.JobQuery{}) {
		check(t, err)
		lines = append(lines, jobLine(run.Job))
	}
	return lines
}
