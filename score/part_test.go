package score

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"strobe/metric"
)

func computePart(t *testing.T, src Source, job metric.Job, part Part) *Report {
	t.Helper()
	report, err := ComputePart(t.Context(), src, job, Config{}, part)
	if err != nil {
		t.Fatal(err)
	}
	checkFindings(t, report, &job)
	return report
}

func stepped() (*memorySource, metric.Job) {
	job := changed(sceneOn("a", "b"), giveTen)
	job.Steps = []metric.Step{
		{ID: "0", Start: at(10), End: at(30), Nodes: []string{"b"}},
		{ID: "1", Start: at(30), End: at(40), Nodes: []string{"a", "b"}},
	}
	return sourceOf(
		own("a", checkpoints(8, 2), steady(10)), own("b", checkpoints(8, 4), checkpoints(10, 60)),
		rowsOf("job_step", "7.0", columns{"cpu_us": steady(1).counter(1e6), "memory_bytes": steady(5).gauge()}).on("b"),
		inApp("a", "phase{name=write,rank=0}", checkpoints(0, 1).during(29, 30, 0.4).during(39, 40, 0.6)),
		inApp("a", "phase{name=solve,rank=0}", checkpoints(1, 0)),
		inApp("a", "phase{name=tick,rank=0}", steady(0.01)),
	), job
}

func TestParts(t *testing.T) {
	src, job := stepped()
	for _, c := range []struct {
		name        string
		part        Part
		seconds     float64
		cpu, memory want
	}{
		{"a step with rows of its own", Part{Step: "0"}, 20, want{"mean_pct": 10, "sigma_pct": null}, want{"peak_pct": 5}},
		{"a step without", Part{Step: "1"}, 10, want{"mean_pct": 30, "peak_pct": 40}, want{"mean_pct": 35}},
		{"a period whose edges are between rows", Part{From: at(39.5), To: at(40.5)}, 1, want{"mean_pct": 55}, want{"peak_pct": 60}},
		{"to the end", Part{From: at(80)}, 20, want{"mean_pct": 80}, want{"peak_pct": 10}},
		{"beyond both ends", Part{From: at(-50), To: at(500)}, 100, want{"mean_pct": 70}, want{"peak_pct": 60}},
		{"a phase that one rank marks", Part{Phase: "write"}, 20, want{"mean_pct": 30, "peak_pct": 40}, want{"mean_pct": 35}},
		{"the other phase", Part{Phase: "solve"}, 80, want{"mean_pct": 80}, want{"peak_pct": 10}},
		{"a phase within a period", Part{Phase: "write", From: at(50)}, 10, want{"mean_pct": 30}, want{"peak_pct": 60}},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := computePart(t, src, job, c.part)
			c.cpu["coverage_pct"] = 100
			expect(t, find(t, report, "cpu"), c.cpu)
			expect(t, find(t, report, "memory"), c.memory)
			if !near(report.DurationSeconds, c.seconds) || report.Part != c.part || report.Job.Start != job.Start {
				t.Errorf("it scored %v s of %+v", report.DurationSeconds, report.Part)
			}
		})
	}
}

func TestAMissingPartListsThoseThatExist(t *testing.T) {
	src, job := stepped()
	for part, want := range map[Part]string{
		{Step: "2"}:                `no step "2"; it has "0" and "1"`,
		{Phase: "Solve"}:           `no phase "Solve"; it has "solve", "tick" and "write"`,
		{Phase: "tick"}:            "too short to score",
		{From: at(100)}:            "it ran from 2024-10-04T00:00:00.000Z to 2024-10-04T00:01:40.000Z",
		{From: at(9), To: at(5)}:   "not after its start",
		{Step: "0", From: at(500)}: "step 0 of job 7 was not running",
	} {
		if _, err := ComputePart(t.Context(), src, job, Config{}, part); !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", part, err)
		}
	}
	for part, want := range map[Part]string{{Step: "0"}: "no steps were recorded", {Phase: "solve"}: "marked no phases"} {
		if _, err := ComputePart(t.Context(), sourceOf(), sceneOn("a"), Config{}, part); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", part, err)
		}
	}
}

func TestAKillIsFoundOnlyInItsPart(t *testing.T) {
	src := sourceOf(own("a", steady(9), steady(9)).with("oom_kills", steady(0).during(20, 21, 1).counter(1)...))
	for part, want := range map[Part]int{{To: at(50)}: 1, {From: at(50)}: 0} {
		if found := findingsOf(computePart(t, src, sceneOn("a"), part), "out_of_memory"); len(found) != want {
			t.Errorf("%+v has %+v", part, found)
		}
	}
}
