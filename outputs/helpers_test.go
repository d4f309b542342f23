package outputs

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/metric"
	"strobe/store"
)

// midnight begins 2026-02-01.
const midnight metric.Time = 1769904000e6

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func wantLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: got %d lines, want %d; from line %d on\ngot  %q\nwant %q",
				what, len(got), len(want), i, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
		}
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// logBook is a log that a test may read while it is written.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), part)
}

func (l *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func at(second int) metric.Time { return midnight + metric.Time(second)*1e6 }

func closeWriter(w *store.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return w.Close(ctx)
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

// line is the form in which tests compare rows. It leaves out nulls.
func line(when metric.Time, node, instance, job, offset string, values map[string]string) string {
	fields := []string{when.String(), node, instance, job, offset}
	for name, value := range values {
		if value != "" {
			fields = append(fields, name+"="+value)
		}
	}
	slices.Sort(fields[5:])
	return strings.Join(fields, "|")
}

func offsetText(offset metric.Offset) string {
	if offset == metric.NoOffset {
		return ""
	}
	return strconv.FormatInt(int64(offset), 10)
}

func tableLines(node string, t *metric.Table) (lines []string) {
	for _, row := range t.Rows {
		values := map[string]string{}
		for i, m := range t.Schema.Metrics {
			values[m.Name] = row.Get(i, m.Type).String()
		}
		lines = append(lines, line(t.Time, node, row.Instance, row.Job, offsetText(t.Offset), values))
	}
	return lines
}

func seriesLine(s *metric.Series, i int) string {
	values := map[string]string{}
	for column, m := range s.Schema.Metrics {
		values[m.Name] = s.Value(i, column).String()
	}
	return line(s.Times[i], s.Node, s.Instance, s.Jobs[i], offsetText(s.Offsets[i]), values)
}
