package score

import (
	"context"
	"math"
	"slices"

	"strobe/metric"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func span(node string, from, to float64) metric.Span {
	return metric.Span{Job: "7", Node: node, From: at(from), To: at(to)}
}

func inferred(node string, from, to float64) metric.Span {
	s := span(node, from, to)
	s.Inferred = true
	return s
}

func jobOf(spans ...metric.Span) metric.Job {
	job := metric.Job{ID: "7", Start: metric.MaxTime, Spans: spans}
	for _, s := range spans {
		job.Start, job.End, job.Running = min(job.Start, s.From), max(job.End, s.To), job.Running || s.Open
	}
	return job
}

func jobOn(from, to float64, nodes ...string) metric.Job {
	var spans []metric.Span
	for _, node := range nodes {
		spans = append(spans, span(node, from, to))
	}
	return jobOf(spans...)
}

func repeat(value float64, n int) []float64 { return slices.Repeat([]float64{value}, n) }

// rising returns the readings of a counter that grows by each step in turn.
func rising(steps ...float64) []float64 {
	readings := []float64{1000}
	for i, step := range steps {
		readings = append(readings, readings[i]+step)
	}
	return readings
}

// cpuOn is a node of ten CPUs, so that 1000 ms a second is 10%.
func cpuOn(node string, userMS ...float64) series {
	return series{set: "cpu", node: node, instance: "all", columns: columns{"user_ms": userMS, "online_cpus": repeat(10, len(userMS))}}
}

// memoryOn is a node of 100 bytes, so that bytes are percent.
func memoryOn(node string, used ...float64) series {
	available := slices.Clone(used)
	for i := range available {
		if used[i] != skip {
			available[i] = 100 - used[i]
		}
	}
	return series{set: "meminfo", node: node, columns: columns{"mem_total_bytes": repeat(100, len(used)), "mem_available_bytes": available}}
}

func (s series) at(times ...float64) series {
	s.times = times
	return s
}

func (s series) late(offsets ...float64) series {
	s.offsets = offsets
	return s
}

func (s series) asImport() series {
	s.imported = true
	return s
}

// compute also checks what must hold for every report.
func compute(t tester, src Source, job metric.Job, cfg Config) *Report {
	t.Helper()
	report, err := Compute(context.Background(), src, job, cfg)
	if err != nil {
		t.Fatalf("Compute: %v", err)
	}
	checkFindings(t, report, &job)
	for _, r := range report.Resources {
		for _, f := range r.Figures() {
			if (f.Value == nil) != (r.Reasons[f.Name] != "") {
				t.Errorf("%s %s is %v, with the reason %q", r.Name, f.Name, orNull(f.Value), r.Reasons[f.Name])
			}
		}
		if orNull(r.CoveragePct) > 100 {
			t.Errorf("%s has a coverage of %v", r.Name, *r.CoveragePct)
		}
	}
	return report
}

func label(r *Resource) string {
	if r.Instance == "" {
		return r.Name
	}
	return r.Name + " " + r.Instance
}

func find(t tester, report *Report, name string) *Resource {
	t.Helper()
	for i := range report.Resources {
		if r := &report.Resources[i]; label(r) == name {
			return r
		}
	}
	t.Fatalf("the report has no resource %s", name)
	return nil
}

func orNull(value *float64) float64 {
	if value == nil {
		return null
	}
	return *value
}

func near(a, b float64) bool {
	return math.IsNaN(a) && math.IsNaN(b) || math.Abs(a-b) <= 1e-7*max(1, math.Abs(b))
}

// want holds figures by their names in JSON.
type want map[string]float64

func figuresOf(r *Resource) want {
	all := want{"energy_joules": orNull(r.EnergyJoules), "shared": 0, "reduced": 0}
	if r.Reduced {
		all["reduced"] = 1
	}
	if r.Shared {
		all["shared"] = 1
	}
	for _, f := range r.Figures() {
		all[f.Name] = orNull(f.Value)
	}
	return all
}

func expect(t tester, r *Resource, figures want) {
	t.Helper()
	all := figuresOf(r)
	for name, value := range figures {
		if got, exists := all[name]; !exists || !near(got, value) {
			t.Errorf("%s %s = %v, want %v", label(r), name, got, value)
		}
	}
}
