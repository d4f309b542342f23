package score

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/testenv"
	"strobe/metric"
)

// example is a case whose figures were worked out from the definitions.
type example struct {
	name     string
	rows     []series
	job      metric.Job
	cfg      Config
	resource string
	want     want
}

func runExamples(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			expect(t, find(t, compute(t, sourceOf(e.rows...), e.job, e.cfg), e.resource), e.want)
		})
	}
}

func TestFormulas(t *testing.T) {
	small := memoryOn("b", 50, 50)
	small.columns["mem_total_bytes"] = repeat(80, 2)
	unknownSize := cpuOn("b", rising(4000)...)
	delete(unknownSize.columns, "online_cpus")

	runExamples(t, []example{{
		name: "zeros count toward the mean and activity, not usage",
		rows: []series{cpuOn("a", rising(2000, 0, 6000, 0)...)}, job: jobOn(0, 4, "a"), resource: "cpu",
		want: want{
			"limit": 10, "usage_pct": 40, "usage_score": 5, "peak_pct": 60, "peak_score": 7, "mean_pct": 20,
			"activity_pct": 50, "coverage_pct": 100, "usage_value": 4, "peak_value": 6, "sigma_pct": null, "balance_score": null,
		},
	}, {
		name: "usage weighs by time, activity by samples",
		rows: []series{cpuOn("a", 0, 8000, skip, skip, 14000, 14000)}, job: jobOn(0, 5, "a"), resource: "cpu",
		want: want{"usage_pct": 35, "mean_pct": 28, "activity_pct": 200.0 / 3},
	}, {
		name: "sigma is of the nodes' nonzero means, with n - 1",
		rows: []series{cpuOn("a", rising(2000, 0)...), cpuOn("b", rising(4000, 4000)...), cpuOn("c", rising(0, 6000)...)},
		job:  jobOn(0, 2, "a", "b", "c"), resource: "cpu",
		want: want{"sigma_pct": 50, "balance_score": 1, "usage_pct": 40},
	}, {
		name: "equal nodes",
		rows: []series{memoryOn("a", 30, 30, 30, 30), memoryOn("b", 30, 30, 30, 30)}, job: jobOn(0.1, 2.9, "a", "b"), resource: "memory",
		want: want{"sigma_pct": 0, "balance_score": 10, "usage_score": 4, "peak_score": 4},
	}, {
		name: "no activity",
		rows: []series{cpuOn("a", 5, 5), cpuOn("b", 5, 5)}, job: jobOn(0, 1, "a", "b"), resource: "cpu",
		want: want{"usage_pct": 0, "usage_score": 1, "peak_pct": 0, "activity_pct": 0, "mean_pct": 0, "sigma_pct": null},
	}, {
		name: "unlike nodes are each held against their own limit",
		rows: []series{memoryOn("a", 12.5, 12.5), small}, job: jobOn(0, 1, "a", "b"), resource: "memory",
		want: want{"limit": null, "usage_pct": 25, "peak_pct": 37.5, "sigma_pct": 50 * math.Sqrt2},
	}, {
		name: "a limit that one node lacks is unknown",
		rows: []series{cpuOn("a", rising(4000)...), unknownSize}, job: jobOn(0, 1, "a", "b"), resource: "cpu",
		want: want{"limit": null, "usage_pct": null, "peak_score": null, "mean_pct": null, "usage_value": 4, "sigma_pct": 0, "activity_pct": 100},
	}, {
		name: "an empty store",
		job:  jobOn(0, 10, "a"), resource: "cpu",
		want: want{"usage_pct": null, "activity_pct": null, "limit": null, "coverage_pct": 0},
	}, {
		name: "readings that overflow",
		rows: []series{cpuOn("a", 0, 1e308)}, job: jobOn(0, 1, "a"), resource: "cpu",
		want: want{"usage_pct": null, "usage_score": null, "coverage_pct": 100},
	}})
}

func TestIntervals(t *testing.T) {
	open := span("a", 0, 4)
	open.Open = true
	slower := cpuOn("a", 3000, 13000, 23000).at(10, 20, 30)
	slower.interval = 10 * time.Second

	runExamples(t, []example{{
		name: "a counter bridges a missing row and a null",
		rows: []series{cpuOn("a", 0, skip, 18000, null, 36000)}, job: jobOn(0, 4, "a"), resource: "cpu",
		want: want{"usage_pct": 90, "peak_pct": 90, "coverage_pct": 50},
	}, {
		name: "a rate is over the true time between reads",
		rows: []series{cpuOn("a", 0, 7500, 10000).late(0, 0.5, 0)}, job: jobOn(0, 2, "a"), resource: "cpu",
		want: want{"usage_pct": 50, "peak_pct": 50},
	}, {
		name: "an interval with a reset is left out",
		rows: []series{cpuOn("a", 5000, 7000, 900, 4900)}, job: jobOn(0, 3, "a"), resource: "cpu",
		want: want{"mean_pct": 30, "peak_pct": 40, "activity_pct": 100, "coverage_pct": 100},
	}, {
		name: "a gauge stands for the time since the previous read",
		rows: []series{memoryOn("a", 99, 10, 50).late(0, 0.5, 0)}, job: jobOn(0, 2, "a"), resource: "memory",
		want: want{"usage_pct": 20, "peak_pct": 50},
	}, {
		name: "after a gap a gauge stands for one interval",
		rows: []series{memoryOn("a", 10, 10, skip, null, 50)}, job: jobOn(0, 4, "a"), resource: "memory",
		want: want{"usage_pct": 30, "coverage_pct": 50},
	}, {
		name: "a counter is clipped to the span",
		rows: []series{cpuOn("a", rising(9000, 2000, 4000, 8000, 9000)...)}, job: jobOn(1.5, 3.25, "a"), resource: "cpu",
		want: want{"usage_pct": 40, "peak_pct": 80, "coverage_pct": 100},
	}, {
		name: "a gauge is clipped to the span",
		rows: []series{memoryOn("a", 90, 90, 20, 40, 80, 90)}, job: jobOn(1.5, 3.25, "a"), resource: "memory",
		want: want{"usage_pct": 40, "peak_pct": 80, "coverage_pct": 100},
	}, {
		name: "each node has its own spans",
		rows: []series{memoryOn("a", 0, 10, 90, 90, 30), memoryOn("b", 0, 90, 20, 90, 90)},
		job:  jobOf(span("a", 0, 1), span("a", 3, 4), span("b", 1, 2)), resource: "memory",
		want: want{"usage_pct": 20, "peak_pct": 30, "sigma_pct": 0, "coverage_pct": 100},
	}, {
		name: "a job between two ticks",
		rows: []series{cpuOn("a", rising(3000)...)}, job: jobOn(0.2, 0.4, "a"), resource: "cpu",
		want: want{"usage_pct": 30, "coverage_pct": 100},
	}, {
		name: "a node with no data lowers coverage and is not idle",
		rows: []series{cpuOn("a", rising(5000, 5000)...), cpuOn("b", rising(5000, 5000)...), cpuOn("c", null, null, null)},
		job:  jobOn(0, 2, "a", "b", "c", "d"), resource: "cpu",
		want: want{"mean_pct": 50, "sigma_pct": 0, "activity_pct": 100, "coverage_pct": 50},
	}, {
		name: "a node that starts late and stops early",
		rows: []series{memoryOn("a", 40, 40, 40).at(4, 5, 6)}, job: jobOn(0, 10, "a"), resource: "memory",
		want: want{"mean_pct": 40, "coverage_pct": 30},
	}, {
		name: "a running job's latest row may be on its way",
		rows: []series{memoryOn("a", 40, 40, 40, 40)}, job: jobOf(open), resource: "memory",
		want: want{"coverage_pct": 100},
	}, {
		name: "the interval changes",
		rows: []series{cpuOn("a", -7000, -6000, -5000), slower}, job: jobOn(0, 30, "a"), resource: "cpu",
		want: want{"usage_pct": 10, "peak_pct": 10, "coverage_pct": 100},
	}})
}

func TestImportedRows(t *testing.T) {
	runExamples(t, []example{{
		name: "the interval is the median spacing",
		rows: []series{memoryOn("a", 0, 10, 10, 70, 10).at(0, 60, 120, 480, 540).asImport()},
		job:  jobOf(inferred("a", 0, 540)), resource: "memory",
		want: want{"usage_pct": 25, "coverage_pct": 50},
	}, {
		name: "jitter and drift lose nothing",
		rows: []series{memoryOn("a", repeat(10, 8)...).at(0.3, 10.1, 20.4, 30.2, 42.9, 55.6, 68.3, 78.5).asImport()},
		job:  jobOf(inferred("a", 0.3, 78.5)), resource: "memory",
		want: want{"usage_pct": 10, "coverage_pct": 100},
	}, {
		name: "a node with few rows takes the others' interval",
		rows: []series{memoryOn("a", repeat(10, 5)...).asImport(), memoryOn("b", 60, 60).at(0, 4).asImport()},
		job:  jobOf(inferred("a", 0, 4), inferred("b", 0, 4), inferred("c", 0, 3)), resource: "memory",
		want: want{"usage_pct": 20, "coverage_pct": 50},
	}, {
		name: "the first tagged level has no weight, but may be the peak",
		rows: []series{memoryOn("a", 99, 80, 10, 30, 99).asImport()}, job: jobOf(inferred("a", 1, 3)), resource: "memory",
		want: want{"usage_pct": 20, "peak_pct": 80, "coverage_pct": 100},
	}, {
		name: "offsets bring in nothing from beyond the tagged rows",
		rows: []series{cpuOn("a", rising(9000, 2000, 4000, 9000)...).late(repeat(0.25, 5)...).asImport()},
		job:  jobOf(inferred("a", 1, 3)), resource: "cpu",
		want: want{"usage_pct": 30, "peak_pct": 40, "coverage_pct": 100},
	}, {
		name: "one row of a gauge",
		rows: []series{memoryOn("a", 30).asImport(), memoryOn("b", 50).asImport()},
		job:  jobOf(inferred("a", 0, 0), inferred("b", 0, 0)), resource: "memory",
		want: want{"usage_pct": 40, "peak_pct": 50, "coverage_pct": 100},
	}, {
		name: "one row of a counter",
		rows: []series{cpuOn("a", 30).asImport()}, job: jobOf(inferred("a", 0, 0)), resource: "cpu",
		want: want{"usage_pct": null, "coverage_pct": 100},
	}, {
		name: "one row in a long job",
		rows: []series{memoryOn("a", 30).at(50).asImport()}, job: jobOn(0, 100, "a"), resource: "memory",
		want: want{"usage_pct": 30, "coverage_pct": null},
	}})
}

func TestOneBusyNodeAmongMany(t *testing.T) {
	for _, n := range []int{2, 4, 512} {
		rows, nodes := []series{cpuOn("busy", rising(7000)...)}, []string{"busy"}
		for i := 1; i < n; i++ {
			nodes = append(nodes, fmt.Sprintf("n%03d", i))
			rows = append(rows, cpuOn(nodes[i], rising(0)...))
		}
		cpu := find(t, compute(t, sourceOf(rows...), jobOn(0, 1, nodes...), Config{}), "cpu")
		expect(t, cpu, want{"sigma_pct": 100 * math.Sqrt(float64(n)), "balance_score": 1, "usage_pct": 70})
	}
}

func TestLegendEdges(t *testing.T) {
	for score := 1; score < 10; score++ {
		edge := float64(10 * score)
		if below, on := levelScore(edge-0.001), levelScore(edge); below != score || on != score+1 {
			t.Errorf("usage just below and at %v%% scores %d and %d", edge, below, on)
		}
	}
	for edge, score := range map[float64]int{1: 10, 4: 9, 7: 8, 10: 7, 15: 6, 20: 5, 25: 4, 30: 3, 35: 2} {
		if below, on := balanceScore(edge-0.001), balanceScore(edge); below != score || on != score-1 {
			t.Errorf("sigma just below and at %v%% scores %d and %d", edge, below, on)
		}
	}
}

func TestPublishedScores(t *testing.T) {
	file, err := os.Open(testenv.Capture(t, "..", "published-scores.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	table, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	legends := map[int]func(float64) int{2: levelScore, 4: levelScore, 6: balanceScore}
	agreeing, contradicting := 0, map[string]string{}
	for _, row := range table[1:] {
		for column, legend := range legends {
			pct, err := strconv.ParseFloat(row[column], 64)
			if err != nil {
				t.Fatal(err)
			}
			if ours, published := strconv.Itoa(legend(pct)), row[column+1]; ours == published {
				agreeing++
			} else {
				contradicting[row[1]+" "+row[0]+" "+table[0][column+1]] = published + ", by the legend " + ours
			}
		}
	}
	known := map[string]string{
		"Lammps256 memory balance_score":  "8, by the legend 10",
		"Gaussian lustre_read peak_score": "3, by the legend 4",
	}
	if diff := cmp.Diff(known, contradicting); diff != "" || agreeing != 43 {
		t.Errorf("%d scores agree, want 43; the others (-want +got):\n%s", agreeing, diff)
	}
}
