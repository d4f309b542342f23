package score

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"testing"
	"time"

	"strobe/metric"
	"strobe/score/findings"
	"strobe/store"
)

type failingSource struct {
	*memorySource
	set string
	err error
}

func (f failingSource) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	if q.Set != f.set {
		return f.memorySource.Scan(ctx, q)
	}
	return func(yield func(*metric.Series, error) bool) { yield(nil, f.err) }
}

func TestAFailedScanIsNotTakenForMissingData(t *testing.T) {
	src, job, cfg := sampleJob()
	damaged := errors.New("damaged file")
	for _, s := range src.series {
		if _, err := Compute(t.Context(), failingSource{src, s.set, damaged}, job, cfg); !errors.Is(err, damaged) {
			t.Errorf("with set %s damaged, the error is %v", s.set, err)
		}
	}
}

func TestCancellation(t *testing.T) {
	src, job, cfg := sampleJob()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Compute(ctx, src, job, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestLiveCPUAndMemoryAreScannedOnce(t *testing.T) {
	src, job, cfg := sampleJob()
	// Looking for a hang reads short periods, or a few nodes, besides. TestJudgingAHangReadsLittle bounds that,
	// and TestJudgingAStragglerReadsLittle what looking for a straggler reads.
	cfg.Thresholds = map[string]float64{"hang_seconds": 1e9, "straggler_pct": 100}
	compute(t, src, job, cfg)
	if scans := src.scansOfTheSet; scans["cpu"] != 1 || scans["meminfo"] != 1 {
		t.Errorf("scans by set: %v", scans)
	}
}

func TestStallsAreReadInTheScanOfTheJobsOwnRows(t *testing.T) {
	rows := own("a", steady(1), steady(50)).
		with("cpu_stall_us", steady(0.2).counter(1e6)...).with("io_stall_us", steady(0.1).counter(1e6)...).with("memory_stall_us", steady(0).counter(1e6)...)
	src := sourceOf(rows)
	report := compute(t, src, holding(metric.Span{CPUs: 2}), Config{Config: findings.Config{Thresholds: map[string]float64{"hang_seconds": 1e9}}})
	if c, scans := report.Conditions, src.scansOfTheSet["job"]; c["cpu_wait_pct"] != 20 || c["io_wait_pct"] != 10 || scans != 1 {
		t.Errorf("%d scans give the conditions %v", scans, c)
	}
}

// steadySource makes up cpu rows as they are read: each node keeps 5 of its 10
// CPUs busy.
type steadySource struct{ interval time.Duration }

func (steadySource) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return sourceOf().Runs(ctx, q)
}

func (steadySource) Sets() []string { return []string{"cpu"} }

func (steadySource) Schema(set string) *metric.Schema {
	if set != "cpu" {
		return nil
	}
	return &metric.Schema{Set: set, Metrics: []metric.Metric{{Name: "user_ms"}}}
}

func (s steadySource) Scan(_ context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return func(yield func(*metric.Series, error) bool) {
		chunk := &metric.Series{Schema: &metric.Schema{}, Instance: "all", Interval: s.interval, Columns: make([]metric.Vector, len(q.Metrics))}
		for _, name := range q.Metrics {
			chunk.Schema.Metrics = append(chunk.Schema.Metrics, metric.Metric{Name: name})
		}
		for from := q.From; from <= q.To; from += day {
			s.fill(chunk, from, min(from+day-1, q.To))
			for _, chunk.Node = range q.Nodes {
				if !yield(chunk, nil) {
					return
				}
			}
		}
	}
}

func (s steadySource) fill(chunk *metric.Series, from, to metric.Time) {
	chunk.Times = chunk.Times[:0]
	for tick := from; tick <= to; tick = tick.Add(s.interval) {
		chunk.Times = append(chunk.Times, tick)
	}
	chunk.Offsets = slices.Grow(chunk.Offsets[:0], chunk.Len())[:chunk.Len()]
	for c, column := range chunk.Schema.Metrics {
		chunk.Columns[c].Reset(chunk.Len())
		for i, tick := range chunk.Times {
			if column.Name == "online_cpus" {
				chunk.Columns[c].SetUint(i, 10)
			} else {
				chunk.Columns[c].SetUint(i, uint64(tick/1000))
			}
		}
	}
}

func wideJob(nodes int, length time.Duration) metric.Job {
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprintf("n%04d", i)
	}
	return jobOn(0, length.Seconds(), names...)
}

func TestMemoryIsBoundedByOneNodeDay(t *testing.T) {
	allocated := func(job metric.Job) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		report := compute(t, steadySource{10 * time.Second}, job, Config{})
		runtime.ReadMemStats(&after)
		expect(t, find(t, report, "cpu"), want{"usage_pct": 50, "coverage_pct": 100})
		return after.TotalAlloc - before.TotalAlloc
	}
	small, large := allocated(wideJob(1, 24*time.Hour)), allocated(wideJob(8, 5*24*time.Hour))
	if large > small+small/4 {
		t.Errorf("40 node-days allocate %d bytes, and one %d", large, small)
	}
}

func TestTenThousandNodesTakeAFewKilobytesEach(t *testing.T) {
	const nodes = 10_000
	job := wideJob(nodes, 10*time.Minute)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	report := compute(t, steadySource{time.Minute}, job, Config{})
	runtime.ReadMemStats(&after)
	expect(t, find(t, report, "cpu"), want{"usage_pct": 50, "coverage_pct": 100})
	each := (after.TotalAlloc - before.TotalAlloc) / nodes
	if each > 16<<10 || len(report.Groups[0].Nodes) != nodes {
		t.Errorf("a node allocates %d bytes, garbage included, and the first group has %d nodes", each, len(report.Groups[0].Nodes))
	}
}

func BenchmarkCPUOf512NodesForAnHour(b *testing.B) {
	job := wideJob(512, time.Hour)
	b.ReportAllocs()
	for b.Loop() {
		compute(b, steadySource{time.Second}, job, Config{})
	}
}
