package score

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"strobe/metric"
	"strobe/score/internal/calc"
)

const (
	drawnRows  = 12
	firstTick  = -5
	drawnLimit = 50
)

// drawn is a random job whose nodes have GPU memory, a gauge, and memory
// traffic, a counter, on several instances each. It runs past midnight.
type drawn struct {
	job  metric.Job
	rows []series
}

func drawJob(t *rapid.T) drawn {
	var d drawn
	var spans []metric.Span
	for n := range rapid.IntRange(1, 4).Draw(t, "nodes") {
		node := fmt.Sprint("n", n)
		// The spans keep every row within the scan's margin.
		from := firstTick + float64(rapid.IntRange(0, 11).Draw(t, "from"))/4
		to := firstTick + drawnRows - 1 - float64(rapid.IntRange(0, 11).Draw(t, "to"))/4
		spans = append(spans, span(node, from, to))
		times, offsets := make([]float64, drawnRows), make([]float64, drawnRows)
		for i := range times {
			times[i], offsets[i] = float64(firstTick+i), float64(rapid.IntRange(0, 3).Draw(t, "offset"))/8
		}
		for i := range rapid.IntRange(0, 3).Draw(t, "instances") {
			levels, totals := drawValues(t)
			instance := fmt.Sprint(i)
			d.rows = append(d.rows,
				rowsOf("nvidia_gpu", instance, columns{"memory_used_bytes": levels}).on(node).at(times...).late(offsets...),
				rowsOf("memory_bandwidth", instance, columns{"total_bytes": totals}).on(node).at(times...).late(offsets...))
		}
	}
	d.job = jobOf(spans...)
	return d
}

func drawValues(t *rapid.T) (levels, totals []float64) {
	total := 100.0
	for range drawnRows {
		level := float64(max(0, rapid.IntRange(-20, 30).Draw(t, "value")))
		total += level
		reading := total
		switch rapid.IntRange(0, 24).Draw(t, "fault") {
		case 10:
			level, reading = null, null
		case 11:
			level, reading = skip, skip
		case 12:
			total, reading = level, level
		}
		levels, totals = append(levels, level), append(totals, reading)
	}
	return levels, totals
}

type sample struct{ value, seconds float64 }

// naiveSamples follows the definitions with all of a node's rows at hand.
func naiveSamples(instances []series, column string, isCounter bool, s metric.Span) (samples []sample, received int) {
	instances = slices.DeleteFunc(instances, func(in series) bool { return !slices.ContainsFunc(in.columns[column], calc.IsFinite) })
	if len(instances) == 0 {
		return nil, 0
	}
	readAt := func(row int) float64 { return instances[0].times[row] + instances[0].offsets[row] }
	previous := -1
	for row := range drawnRows {
		if slices.ContainsFunc(instances, func(in series) bool { return !calc.IsFinite(in.columns[column][row]) }) {
			continue
		}
		if tick := instances[0].tick(row); tick > s.From && tick <= s.To {
			received++
		}
		begin, end, value, valid := readAt(row)-1, readAt(row), 0.0, !isCounter || previous >= 0
		if previous >= 0 && (isCounter || previous == row-1) {
			begin = readAt(previous)
		}
		for _, in := range instances {
			if values := in.columns[column]; !isCounter {
				value += values[row]
			} else if valid {
				value += (values[row] - values[previous]) / (end - begin)
				valid = slices.IsSorted(slices.DeleteFunc(slices.Clone(values[previous:row+1]), func(x float64) bool { return !calc.IsFinite(x) }))
			}
		}
		if overlap := min(at(end), s.To) - max(at(begin), s.From); valid && overlap > 0 {
			samples = append(samples, sample{value, overlap.Sub(0).Seconds()})
		}
		previous = row
	}
	return samples, received
}

func weightedMean(samples []sample) float64 {
	var total, seconds float64
	for _, s := range samples {
		total, seconds = total+s.value*s.seconds, seconds+s.seconds
	}
	if seconds == 0 {
		return 0
	}
	return total / seconds
}

func nonzero(samples []sample) []sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.value == 0 })
}

func naiveSigma(means []float64) float64 {
	var mean, variance float64
	for _, m := range means {
		mean += m / float64(len(means))
	}
	for _, m := range means {
		variance += (m - mean) * (m - mean) / float64(len(means)-1)
	}
	return 100 * math.Sqrt(variance) / mean
}

func (d drawn) naive(set, column string, isCounter bool) (figures want, all []sample) {
	var means []float64
	var received, due int
	for _, s := range d.job.Spans {
		instances := slices.DeleteFunc(slices.Clone(d.rows), func(in series) bool { return in.set != set || in.node != s.Node })
		samples, n := naiveSamples(instances, column, isCounter, s)
		received, due = received+n, due+int(s.To/second-s.From/second)
		if len(samples) > 0 {
			all, means = append(all, samples...), append(means, weightedMean(nonzero(samples)))
		}
	}
	var peak float64
	for _, s := range all {
		peak = max(peak, s.value)
	}
	return want{
		"usage_value": weightedMean(nonzero(all)), "peak_value": peak, "sigma_pct": naiveSigma(means),
		"activity_pct": 100 * float64(len(nonzero(all))) / float64(len(all)),
		"coverage_pct": 100 * float64(received) / float64(due),
	}, all
}

func TestAgainstNaiveReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawJob(t)
		report := compute(t, sourceOf(d.rows...), d.job, Config{MemoryBandwidth: drawnLimit})
		if figures, samples := d.naive("nvidia_gpu", "memory_used_bytes", false); len(samples) > 0 {
			expect(t, find(t, report, "gpu_memory"), figures)
		}
		if figures, samples := d.naive("memory_bandwidth", "total_bytes", true); len(samples) > 0 {
			figures["usage_pct"] = 100 * figures["usage_value"] / drawnLimit
			figures["peak_pct"] = 100 * figures["peak_value"] / drawnLimit
			figures["mean_pct"] = 100 * weightedMean(samples) / drawnLimit
			expect(t, find(t, report, "memory_bandwidth"), figures)
		}
	})
}

func TestChunksOrderNamesAndTypesDoNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, cfg := drawJob(t), Config{MemoryBandwidth: drawnLimit}
		imported := rapid.Bool().Draw(t, "imported")
		for i := range d.rows {
			d.rows[i].imported = imported
		}
		plain := compute(t, sourceOf(d.rows...), d.job, cfg)

		nodes := d.job.Nodes()
		shuffled, renamed := rapid.Permutation(nodes).Draw(t, "names"), map[string]string{}
		for i, node := range nodes {
			renamed[node], d.job.Spans[i].Node = shuffled[i], shuffled[i]
		}
		slices.SortFunc(d.job.Spans, func(a, b metric.Span) int { return slices.Index(nodes, a.Node) - slices.Index(nodes, b.Node) })
		for i := range d.rows {
			d.rows[i].node = renamed[d.rows[i].node]
		}
		other := compute(t, &memorySource{
			series: d.rows, chunkRows: rapid.IntRange(1, drawnRows).Draw(t, "chunk"), reverseOrder: rapid.Bool().Draw(t, "reverse"),
			typ: rapid.SampledFrom([]metric.Type{metric.Uint, metric.Int, metric.Float}).Draw(t, "type"),
		}, d.job, cfg)

		if !slices.EqualFunc(plain.Resources, other.Resources, func(a, b Resource) bool {
			return maps.EqualFunc(figuresOf(&a), figuresOf(&b), near)
		}) {
			t.Fatalf("the reports differ:\n%s\n%s", jsonOf(t, plain), jsonOf(t, other))
		}
	})
}

func TestLosingSamplesOfASteadyCounterChangesOnlyCoverage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const seconds = 20
		busyMS := float64(rapid.IntRange(1, 10000).Draw(t, "busy"))
		readings := rising(repeat(busyMS, seconds)...)
		lost := rapid.SliceOfDistinct(rapid.IntRange(1, seconds-1), rapid.ID).Draw(t, "lost")
		for _, row := range lost {
			readings[row] = rapid.SampledFrom([]float64{null, skip}).Draw(t, "how")
		}
		cpu := find(t, compute(t, sourceOf(cpuOn("a", readings...)), jobOn(0, seconds, "a"), Config{}), "cpu")
		expect(t, cpu, want{
			"usage_pct": busyMS / 100, "peak_pct": busyMS / 100, "mean_pct": busyMS / 100, "activity_pct": 100,
			"coverage_pct": 100 * float64(seconds-len(lost)) / seconds,
		})
	})
}

func TestAHealthyJobIsFullyCovered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const rows = 10
		offsets := rapid.SliceOfN(rapid.Float64Range(0, 0.9), rows, rows).Draw(t, "offsets")
		s := span("a", rapid.Float64Range(1, 4).Draw(t, "from"), 0)
		s.To, s.Open = s.From+metric.Time(rapid.Int64Range(1, 4e6).Draw(t, "length")), rapid.Bool().Draw(t, "open")
		src := sourceOf(cpuOn("a", repeat(5, rows)...).late(offsets...), memoryOn("a", repeat(5, rows)...).late(offsets...))
		for _, r := range compute(t, src, jobOf(s), Config{}).Resources {
			expect(t, &r, want{"coverage_pct": 100})
		}
	})
}
