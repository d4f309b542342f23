package score

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"strobe/metric"
)

// windowsOf is a reduction by node, whose first window begins at second 0.
func windowsOf(set, instance string, seconds int, c columns) series {
	s := rowsOf(fmt.Sprintf("%s_%ds", set, seconds), instance, c)
	s.interval, s.reduces = time.Duration(seconds)*time.Second, metric.Reduction{Set: set, By: "node"}
	for _, values := range c {
		s.times = make([]float64, len(values))
	}
	for i := range s.times {
		s.times[i] = float64((i + 1) * seconds)
	}
	if c["samples"] == nil {
		c["samples"] = repeat(float64(seconds), len(s.times))
	}
	return s
}

func (s series) with(column string, values ...float64) series {
	s.columns[column] = values
	return s
}

func (s series) by(grouping string) series {
	s.node, s.reduces.By = "all", grouping
	return s
}

// memoryWindows is a node of 100 bytes, so that bytes are percent.
func memoryWindows(seconds int, used ...float64) series {
	raw := memoryOn("a", used...).columns
	return windowsOf("meminfo", "", seconds, columns{
		"mem_total_bytes_mean": raw["mem_total_bytes"], "mem_available_bytes_mean": raw["mem_available_bytes"],
	})
}

func cpuWindows(instance string, seconds int, userMS ...float64) series {
	s := windowsOf("cpu", instance, seconds, columns{"user_ms_mean": userMS})
	for _, state := range []string{"nice", "system", "irq", "softirq"} {
		s.columns[state+"_ms_mean"] = repeat(0, len(userMS))
	}
	return s
}

func gpuWindows(instance string, mean, highest float64) series {
	return windowsOf("nvidia_gpu", instance, 10, columns{"utilization_pct_mean": {mean}, "utilization_pct_max": {highest}})
}

func TestFiguresFromReductions(t *testing.T) {
	port := func() series { return windowsOf("infiniband", "p", 10, columns{"rx_bytes_mean": {10, 0, 30}}) }
	runExamples(t, []example{{
		name: "windows are clipped to the span",
		rows: []series{memoryWindows(10, 99, 20, 40, 80, 99)}, job: jobOn(15, 32, "a"), resource: "memory",
		want: want{"mean_pct": (5*20 + 10*40 + 2*80) / 17.0, "peak_pct": 80, "coverage_pct": 100, "resolution_seconds": 10, "reduced": 1},
	}, {
		name: "a job within one window",
		rows: []series{memoryWindows(10, 99, 20, 99)}, job: jobOn(12, 14, "a"), resource: "memory",
		want: want{"mean_pct": 20, "coverage_pct": 100},
	}, {
		name: "a span of one tagged window",
		rows: []series{memoryWindows(10, 99, 20, 99)}, job: jobOf(inferred("a", 20, 20)), resource: "memory",
		want: want{"mean_pct": 20, "coverage_pct": 100, "resolution_seconds": 10},
	}, {
		name: "a counter's means are rates, and its maximum is the peak",
		rows: []series{port().with("rx_bytes_max", 70, 0, 35).with("link_rate_bytes_per_second_last", 100, 100, 100)},
		job:  jobOn(0, 30, "a"), resource: "network_rx p",
		want: want{"limit": 100, "usage_pct": 20, "mean_pct": 40.0 / 3, "peak_pct": 70, "activity_pct": 200.0 / 3},
	}, {
		name: "with no maximum, the peak is a mean",
		rows: []series{port()}, job: jobOn(0, 30, "a"), resource: "network_rx p", want: want{"limit": null, "peak_value": 30},
	}, {
		name: "the maxima of instances are not added",
		rows: []series{gpuWindows("0", 10, 90), gpuWindows("1", 30, 100)}, job: jobOn(0, 10, "a"), resource: "gpu",
		want: want{"usage_pct": 20, "peak_pct": 20},
	}, {
		name: "nor are those of metrics",
		rows: []series{cpuWindows("all", 10, 2000).with("system_ms_mean", 1000).with("user_ms_max", 9000).with("online_cpus_max", 10)},
		job:  jobOn(0, 10, "a"), resource: "cpu", want: want{"limit": 10, "usage_pct": 30, "peak_pct": 30},
	}, {
		name: "the job's own windows, the last of which ends after it, come before the node's raw rows",
		rows: []series{
			windowsOf("job", "7", 10, columns{"memory_bytes_mean": {10, 30}, "memory_bytes_max": {12, 50}, "samples": {4, 4}}),
			memoryOn("a", repeat(90, 20)...),
		},
		job: jobOn(6, 14, "a"), resource: "memory", want: want{"limit": 100, "usage_pct": 20, "peak_pct": 50, "coverage_pct": 100},
	}, {
		name: "a node's total memory needs no mean",
		rows: []series{windowsOf("meminfo", "", 10, columns{"mem_total_bytes_last": {100}, "mem_available_bytes_mean": {75}})},
		job:  jobOn(0, 10, "a"), resource: "memory", want: want{"limit": 100, "usage_pct": 25},
	}, {
		name: "the job's own windows are null",
		rows: []series{windowsOf("job", "7", 10, columns{"memory_bytes_mean": {null}}), memoryWindows(10, 90)},
		job:  jobOn(2, 8, "a"), resource: "memory", want: want{"usage_value": null, "reduced": 0},
	}})
}

func TestChoiceOfReduction(t *testing.T) {
	raw := memoryOn("a", repeat(10, 21)...)
	runExamples(t, []example{{
		name: "raw rows come first",
		rows: []series{raw, memoryWindows(10, 50, 50)}, job: jobOn(0, 20, "a"), resource: "memory",
		want: want{"usage_pct": 10, "resolution_seconds": 1, "reduced": 0},
	}, {
		name: "unless they end before the job",
		rows: []series{raw, memoryWindows(10, 50, 50, 50)}, job: jobOn(21, 30, "a"), resource: "memory",
		want: want{"usage_pct": 50, "reduced": 1},
	}, {
		name: "a raw node and a reduced one weigh the same",
		rows: []series{raw, memoryWindows(10, 0, skip).on("b")}, job: jobOn(0, 20, "a", "b", "silent"), resource: "memory",
		want: want{"mean_pct": 200.0 / 30, "activity_pct": 200.0 / 3, "coverage_pct": 50, "resolution_seconds": 10, "reduced": 1},
	}, {
		name: "each node takes its finest that has means",
		rows: []series{
			memoryWindows(20, 90), memoryWindows(5, 10, 10, 10, 10), memoryWindows(10, 90, 90), memoryWindows(20, 30).on("b"),
			windowsOf("meminfo", "", 2, columns{"mem_total_bytes_max": repeat(100, 10), "mem_available_bytes_max": repeat(1, 10)}),
		},
		job: jobOn(0, 20, "a", "b"), resource: "memory", want: want{"usage_pct": 20, "sigma_pct": 70.71067812, "resolution_seconds": 20},
	}, {
		name: "a whole sum comes before a fine one",
		rows: []series{cpuWindows("cpu0", 5, 1000, 1000), cpuWindows("cpu0", 10, 1000), cpuWindows("cpu1", 10, 500)},
		job:  jobOn(0, 10, "a"), resource: "cpu", want: want{"usage_value": 1.5, "limit": 2, "resolution_seconds": 10},
	}})
}

func TestCoverageOfReductions(t *testing.T) {
	running := span("a", 0, 37)
	running.Open = true
	for name, c := range map[string]struct {
		rows series
		span metric.Span
		want float64
	}{
		"a missing window":             {memoryWindows(10, 1, skip, 1, 1), span("a", 0, 40), 75},
		"missing at the edges":         {memoryWindows(10, skip, 1, skip), span("a", 4, 24), 50},
		"a window with few samples":    {memoryWindows(10, 1, 1).with("samples", 10, 4), span("a", 0, 20), 70},
		"sampled every 3 s":            {memoryWindows(10, 1, 1, 1).with("samples", 3, 3, 4), span("a", 0, 30), 100},
		"windows still on their way":   {memoryWindows(10, 1, 1), running, 100},
		"a running job's lost windows": {memoryWindows(10, 1), running, 50},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, find(t, compute(t, sourceOf(c.rows), jobOf(c.span), Config{}), "memory"), want{"coverage_pct": c.want})
		})
	}
}

func TestUnusableReductionsNameTheRuleToAdd(t *testing.T) {
	lustre := windowsOf("lustre_client", "scratch", 10, columns{"read_bytes_mean": {5}}).by("group")
	for name, c := range map[string]struct {
		rows          series
		resource, set string
	}{
		"by cluster":               {memoryWindows(10, 50).by("cluster"), "memory", "meminfo"},
		"by job":                   {cpuWindows("all", 10, 50).by("job"), "cpu", "cpu"},
		"a resource seldom listed": {lustre, "lustre_read", "lustre_client"},
		"a group named as a node":  {lustre.on("a"), "lustre_read", "lustre_client"},
		"some busy states only":    {windowsOf("cpu", "all", 10, columns{"user_ms_mean": {50}}), "cpu", "cpu"},
	} {
		reason := find(t, compute(t, sourceOf(c.rows), jobOn(2, 8, "a"), Config{}), c.resource).Reasons["usage_value"]
		if !strings.HasPrefix(reason, "set "+c.set+" ") || !strings.Contains(reason, `by = "node" and op "mean"`) {
			t.Errorf("%s: the reason is %q", name, reason)
		}
	}

	forwarded := rowsOf("lustre_client", "scratch", columns{"read_bytes": rising(1, 1, 1)}).on("other")
	for name, report := range map[string]*Report{
		"raw rows are forwarded too":      compute(t, sourceOf(lustre, forwarded), jobOn(2, 8, "a"), Config{}),
		"the rule was gone before it ran": compute(t, sourceOf(lustre), jobOn(12, 18, "a"), Config{}),
	} {
		if text := jsonOf(t, report.Resources); strings.Contains(text, "lustre") {
			t.Errorf("%s, yet:\n%s", name, text)
		}
	}
}

func TestAFailedScanOfAReductionIsAnError(t *testing.T) {
	damaged := errors.New("damaged file")
	for _, s := range []series{
		memoryWindows(10, 1), memoryWindows(10, 1).by("cluster"), windowsOf("job", "7", 10, columns{"threads_mean": {1}}),
	} {
		if _, err := Compute(t.Context(), failingSource{sourceOf(s), s.set, damaged}, jobOn(0, 10, "a"), Config{}); !errors.Is(err, damaged) {
			t.Errorf("with set %s by %s damaged, the error is %v", s.set, s.reduces.By, err)
		}
	}
}

func TestReportSaysWhatIsReduced(t *testing.T) {
	report := compute(t, sourceOf(cpuOn("a", rising(repeat(500, 10)...)...), memoryWindows(10, 50), gpuWindows("0", 1, 2)), jobOn(0, 10, "a"), Config{})
	for name, reduced := range map[string]bool{"cpu": false, "memory": true, "gpu": true} {
		if r := find(t, report, name); r.Reduced != reduced || reduced && orNull(r.ResolutionSeconds) != 10 {
			t.Errorf("%s is %s", name, jsonOf(t, r))
		}
	}
}

// steadyRows returns a minute of a constant load, raw and reduced. The rates are
// those of counters.
func steadyRows(set, node, instance string, window int, rates, levels map[string]float64) (raw, reduced series) {
	const seconds = 60
	raw, means := rowsOf(set, instance, columns{}), columns{}
	for name, rate := range rates {
		raw.columns[name], means[name+"_mean"] = rising(repeat(rate, seconds)...), repeat(rate, seconds/window)
	}
	for name, level := range levels {
		raw.columns[name], means[name+"_mean"] = repeat(level, seconds+1), repeat(level, seconds/window)
	}
	return raw.on(node), windowsOf(set, instance, window, means).on(node)
}

func TestSteadyLoadsScoreTheSameFromReductions(t *testing.T) {
	type amounts = map[string]float64
	cfg := Config{LustreBandwidth: map[string]bandwidth{"scratch": 500}, MemoryBandwidth: 300}
	rapid.Check(t, func(t *rapid.T) {
		load := func() float64 { return float64(rapid.IntRange(0, 100).Draw(t, "load")) }
		var raw, mixed []series
		var spans []metric.Span
		var withinOneWindow bool
		for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			node, window := fmt.Sprint("n", i), rapid.SampledFrom([]int{2, 5, 10, 30}).Draw(t, "window")
			from := rapid.IntRange(0, 599).Draw(t, "from")
			to := rapid.IntRange(from+1, 600).Draw(t, "to")
			spans = append(spans, span(node, float64(from)/10, float64(to)/10))
			withinOneWindow = withinOneWindow || from/(10*window) == to/(10*window)
			staysRaw := i > 0 && rapid.Bool().Draw(t, "raw")
			add := func(set, instance string, rates, levels amounts) {
				rows, reduced := steadyRows(set, node, instance, window, rates, levels)
				if staysRaw {
					reduced = rows
				}
				raw, mixed = append(raw, rows), append(mixed, reduced)
			}
			add("cpu", "all", amounts{"user_ms": load(), "nice_ms": 0, "system_ms": load(), "irq_ms": 1, "softirq_ms": 2}, amounts{"online_cpus": 2})
			add("meminfo", "", nil, amounts{"mem_total_bytes": 200, "mem_available_bytes": load()})
			add("infiniband", "p", amounts{"rx_bytes": load(), "tx_bytes": load()}, amounts{"link_rate_bytes_per_second": 200, "state": 4})
			add("lustre_client", "scratch", amounts{"read_bytes": load(), "write_bytes": load()}, nil)
			for _, n := range []string{"0", "1"} {
				add("rapl", "package-"+n, amounts{"energy_uj": load() * 1e6}, amounts{"power_limit_uw": 150e6})
				add("memory_bandwidth", n, amounts{"total_bytes": load()}, nil)
				add("nvidia_gpu", n, nil, amounts{"utilization_pct": load(), "memory_used_bytes": load(), "memory_total_bytes": 128})
			}
		}
		fromRaw, fromMixed := compute(t, sourceOf(raw...), jobOf(spans...), cfg), compute(t, sourceOf(mixed...), jobOf(spans...), cfg)
		for i := range fromRaw.Resources {
			figures := figuresOf(&fromRaw.Resources[i])
			figures["reduced"] = 1
			if withinOneWindow {
				// Where a window's samples fall is unknown, so their count may be off by one.
				delete(figures, "activity_pct")
			}
			delete(figures, "resolution_seconds")
			expect(t, find(t, fromMixed, label(&fromRaw.Resources[i])), figures)
		}
	})
}
