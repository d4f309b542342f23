package outputs

import (
	"context"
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

var (
	check      = testenv.Check
	wantError  = testenv.WantError
	wantLines  = testenv.WantLines
	eventually = testenv.Eventually
	tableLines = rowtext.OfTable
	seriesLine = rowtext.OfSeries
)

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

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
