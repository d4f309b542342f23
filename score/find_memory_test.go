package score

import (
	"testing"

	"strobe/metric"
)

func TestOutOfMemory(t *testing.T) {
	one := changed(sceneOn("a"), giveTen)
	killed := func(readings []float64) series {
		return own("a", steady(9), ramp(0, 99)).with("oom_kills", readings...)
	}
	last := steady(0).during(99, 100, 1)
	onNode := counting("vmstat", "a", "", map[string]load{"oom_kill_events": last})
	said := one
	said.State = "OUT_OF_MEMORY"
	runScenes(t, "out_of_memory", []scene{
		{name: "in the last row", rows: rows(killed(last.counter(1))), job: changed(one, share), nodes: "a", says: "1 process on a", when: [2]float64{99, 100}},
		{name: "before the first row", rows: rows(killed(steady(2).gauge())), job: one, nodes: "a", evidence: want{"killed_processes": 2, "memory_peak_bytes": 99}},
		{name: "in a job of one interval", rows: rows(killed(steady(1).counter(1))), job: jobOn(0, 1, "a"), nodes: "a"},
		{name: "nearly full", rows: rows(killed(steady(0).gauge())), job: one},
		{name: "another's process", rows: rows(killed(steady(0).gauge()), onNode), job: one},
		{name: "a whole node's count", rows: rows(onNode), job: one, nodes: "a"},
		{name: "a shared node's count", rows: rows(onNode), job: changed(one, share), unchecked: true},
		{name: "perhaps the next job's", rows: rows(onNode), job: jobOn(0, 99.5, "a")},
		{name: "the scheduler's word", job: said, nodes: "a", says: "The scheduler says"},
	})
}

func TestMemoryPressure(t *testing.T) {
	one := changed(sceneOn("a"), giveTen)
	stalled := func(share load) series {
		return own("a", steady(9), steady(95)).with("memory_stall_us", share.counter(1e6)...)
	}
	onNode := counting("pressure", "a", "memory", map[string]load{"some_us": steady(0.5e6)})
	swap := func(pages float64) series {
		return counting("vmstat", "a", "", map[string]load{"pswpin_pages": steady(pages)})
	}
	runScenes(t, "memory_pressure", []scene{
		{name: "reclaim", rows: rows(stalled(steady(0).during(50, 100, 0.3))), job: changed(one, share), nodes: "a", evidence: want{"stalled_pct": 15}, when: [2]float64{50, 100}},
		{name: "a little, on a node with much", rows: rows(stalled(steady(0.08)), onNode), job: one},
		{name: "a whole node", rows: rows(onNode), job: one, nodes: "a"},
		{name: "a shared node", rows: rows(onNode, swap(5000)), job: changed(one, share), unchecked: true},
		{name: "thin coverage", rows: rows(onNode.thinned()), job: one, unchecked: true},
		{name: "swap", rows: rows(swap(5000)), job: one, nodes: "a", says: "5000 pages a second"},
		{name: "a little swap", rows: rows(swap(100)), job: one},
	})
}

func TestMemoryGrowth(t *testing.T) {
	one := sceneOn("a")
	running := func(limitSeconds int) metric.Job {
		job := changed(one, func(s *metric.Span) { s.Open = true })
		job.Running, job.TimeLimitSeconds = true, limitSeconds
		return job
	}
	runScenes(t, "memory_growth", []scene{
		{name: "a leak", rows: rows(filled("a", ramp(10, 90)), filled("b", steady(10))), job: sceneOn("a", "b"), nodes: "a", evidence: want{"growth_bytes_per_second": 0.8}},
		{name: "one that ended far from the limit", rows: rows(filled("a", ramp(10, 70))), job: one},
		{name: "full from the start", rows: rows(filled("a", steady(90).during(0, 10, 20))), job: one},
		{name: "one that will not last", rows: rows(filled("a", ramp(10, 50))), job: running(300), nodes: "a", says: "runs out in about 2 min 5 s", evidence: want{"left_seconds": 125}},
		{name: "one that will last to the time limit", rows: rows(filled("a", ramp(10, 50))), job: running(200)},
		{name: "a single step", rows: rows(filled("a", steady(10).during(80, 100, 60))), job: running(300)},
		{name: "a stage", rows: rows(filled("a", steady(30).during(40, 55, 95))), job: one, nodes: "a", evidence: want{"memory_peak_pct": 95}, when: [2]float64{40, 55}},
		{name: "a stage with room to spare", rows: rows(filled("a", steady(30).during(40, 55, 75))), job: one},
		{name: "a shared node", rows: rows(filled("a", ramp(10, 90))), job: changed(one, share), unchecked: true},
		{name: "thin coverage", rows: rows(filled("a", ramp(10, 90)).thinned()), job: one, unchecked: true},
	})
}

func TestMemoryBandwidthBound(t *testing.T) {
	traffic := func(rate load) []series {
		return rows(counting("memory_bandwidth", "a", "socket0", map[string]load{"total_bytes": rate}))
	}
	one, cfg := sceneOn("a"), Config{MemoryBandwidth: 100e9}
	runScenes(t, "memory_bandwidth_bound", []scene{
		{name: "near the peak", rows: traffic(steady(85e9)), job: one, cfg: cfg, nodes: "a", evidence: want{"mean_pct": 85}},
		{name: "at the peak for a while", rows: traffic(steady(40e9).during(0, 60, 100e9)), job: one, cfg: cfg},
		{name: "an unknown peak", rows: traffic(steady(85e9)), job: one, unchecked: true},
		{name: "a shared node", rows: traffic(steady(85e9)), job: changed(one, share), cfg: cfg, unchecked: true},
	})
}
