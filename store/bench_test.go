package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
)

const (
	benchNodes, benchTicks, benchInstances, benchMetrics = 32, 300, 16, 20

	benchValues = benchNodes * benchTicks * benchInstances * benchMetrics
)

// benchBatches has counters fast and slow, noisy gauges, constants, floats and nulls.
func benchBatches() (batches []*metric.Batch) {
	schema, random := gauges("bench"), seeded(1)
	for i := range benchMetrics {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
	}
	schema.Metrics[0].Type = metric.Float
	var totals [benchInstances][benchMetrics]uint64
	for i := range benchTicks {
		t := metric.Table{Schema: schema, Time: at(i), Offset: metric.Offset(random.IntN(200)), Interval: time.Second}
		for instance := range totals {
			row := t.Add(fmt.Sprint("cpu", instance))
			row.Job = "4211"
			row.Set(0, metric.FloatValue(float64(random.IntN(10000))/100))
			for column := 1; column < benchMetrics; column++ {
				total := &totals[instance][column]
				*total += random.Uint64N(1 << column)
				switch column % 5 {
				case 0:
					row.SetUint(column, 1<<34+1024*random.Uint64N(1e5))
				case 1:
					row.SetUint(column, 64)
				default:
					row.SetUint(column, *total)
				}
				row.Known[column] = random.IntN(100) > 0
			}
		}
		batches = append(batches, &metric.Batch{First: uint64(i + 1), Last: uint64(i + 1), Tables: []metric.Table{t}})
	}
	return batches
}

func fill(b *testing.B, batches []*metric.Batch, formats ...Format) disk.Dir {
	dir := disk.OS(b.TempDir())
	w := mustOpen(b, dir, slowConfig(formats...))
	for _, batch := range batches {
		for node := range benchNodes {
			check(b, w.Append(context.Background(), producer(fmt.Sprint("n", node), "a", 0), batch, func(uint64) {}))
		}
	}
	check(b, closeWriter(w))
	return dir
}

func reportValues(b *testing.B, each int) {
	b.ReportMetric(float64(b.N*each)/b.Elapsed().Seconds(), "values/s")
}

// BenchmarkAppend runs from Append until the files are complete and synced.
func BenchmarkAppend(b *testing.B) {
	batches := benchBatches()
	for _, format := range []Format{Parquet, CSV} {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				fill(b, batches, format)
			}
			reportValues(b, benchValues)
		})
	}
}

func BenchmarkScan(b *testing.B) {
	for name, format := range map[string]Format{"parquet": Parquet, "journal": CSV} {
		b.Run(name, func(b *testing.B) {
			r := mustRead(b, fill(b, benchBatches(), format))
			for b.Loop() {
				values := 0
				for s, err := range r.Scan(context.Background(), Query{Set: "bench"}) {
					check(b, err)
					values += s.Len() * len(s.Columns)
				}
				if values != benchValues {
					b.Fatalf("got %d values, want %d", values, benchValues)
				}
			}
			reportValues(b, benchValues)
		})
	}
}
