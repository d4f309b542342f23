package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"strobe/bench/internal/harness"
)

// goBenchmark runs benchmarks of a package, which must give the wanted figures. It returns the
// repeats of each figure, by the benchmark's last name and the unit, as in "scores ns/op".
func goBenchmark(pkg, pattern, times string, count int, wanted ...string) map[string][]float64 {
	text := harness.Output(exec.Command("go", "test", "-run", "^$", "-bench", pattern, "-benchtime", times, "-count", strconv.Itoa(count), pkg))
	figures := parseBenchmarks(text)
	for _, name := range wanted {
		if len(figures[name]) == 0 {
			harness.Failf("the Go benchmark gave no %q, only %v", name, figures)
		}
	}
	return figures
}

func parseBenchmarks(text string) map[string][]float64 {
	figures := map[string][]float64{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !strings.HasPrefix(fields[0], "Benchmark") {
			continue
		}
		name := fields[0][strings.LastIndex(fields[0], "/")+1:]
		if at := strings.LastIndex(name, "-"); at >= 0 && strings.Trim(name[at+1:], "0123456789") == "" {
			name = name[:at] // the number of CPUs
		}
		for i := 2; i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				figures[name+" "+fields[i+1]] = append(figures[name+" "+fields[i+1]], value)
			}
		}
	}
	return figures
}

func (b *bench) scoring() {
	const what, name = "Scoring a 512-node, 1-hour job at 1s", "BenchmarkAgainstDuckDB"
	if _, err := exec.LookPath("duckdb"); err != nil {
		b.add(row{what: what, goal: "≤ 1.5 × DuckDB", verdict: noPeer})
		return
	}
	figures := goBenchmark("./score", name, fmt.Sprint(b.repeats, "x"), 1, name+" strobe-s", name+" duckdb-s")
	b.add(ratio(what, "s", figures[name+" strobe-s"], "DuckDB", figures[name+" duckdb-s"], atMost(1.5)))
}

func (b *bench) storedScores() {
	for _, way := range []struct{ what, pattern, name string }{
		{"A finished job's stored scores, among a million jobs", "BenchmarkJobIndex/jobs=1000000/^scores$", "scores ns/op"},
		{"The same by `strobe score`, from its start to its exit", "BenchmarkScoreCommand/jobs=1000000/^stored$", "stored ns/op"},
	} {
		figures := goBenchmark("./store", way.pattern, "50x", b.repeats, way.name)
		var millis []float64
		for _, nanos := range figures[way.name] {
			millis = append(millis, nanos/1e6)
		}
		b.add(figure(way.what, "ms", millis, atMost(50)))
	}
}

func (b *bench) jobQuery() {
	const small, wide, long, day = "64nodes-1h cpu-ms/op", "640nodes-1h cpu-ms/op", "64nodes-10h cpu-ms/op", "64nodes-24h cpu-ms/op"
	figures := goBenchmark("./store", "BenchmarkJobQuery", "200x", b.repeats, small, wide, long, day)
	for _, store := range []struct{ what, name string }{{"ten times the nodes", wide}, {"ten times the hours", long}, {"24 times the hours", day}} {
		b.add(ratio("CPU for a job's query, with "+store.what, "ms", figures[store.name], "the small store", figures[small], goal{}))
	}
}
