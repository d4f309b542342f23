package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const mebibyte = 1 << 20

// checkCPUSeconds compares the scores of a run with the sum of what its workloads printed.
func checkCPUSeconds(t *testing.T, p *process) {
	t.Helper()
	var want float64
	for microseconds := range strings.FieldsSeq(p.stdout.String()) {
		want += number(t, microseconds) / 1e6
	}
	scores := parseReport(t, p.stderr.String())
	got := scores.figure(t, "cpu", "mean_pct") / 100 * scores.figure(t, "cpu", "limit") * scores.Seconds
	// Shells and exits add a little, and the kernel rounds the time of unwaited children.
	if got < want*0.97-0.005 || got > want*1.05+0.06 {
		t.Errorf("scored %.3f CPU seconds, and the command reports %.3f", got, want)
	}
}

func TestRunCountsCPUSeconds(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"one process":          `exec strobe run --format json workload burn 300`,
		"shorter than a tick":  `exec strobe run --format json --interval 1h workload burn 200`,
		"children that exited": `exec strobe run --format json --interval 10ms sh -c 'for i in 1 2 3 4; do workload burn 40 & workload burn 40; wait; done'`,
		"an orphan":            `exec strobe run --format json sh -c '(workload burn 300 &) | cat'`,
		// The shell's other child becomes strobe's.
		"a busy neighbour": `workload burn 300 >/dev/null & exec strobe run --format json workload burn 300`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkCPUSeconds(t, start(t, shell(script)).expect(0))
		})
	}
}

// runUntilSampled lets a workload end only when some ticks have seen it after
// its first line of output, and returns those rows.
func runUntilSampled(t *testing.T, workload ...string) (*process, []row) {
	t.Helper()
	store := filepath.Join(tempDir(t), "store")
	p, input := startWithInput(t, command("strobe", append([]string{"run", "--data", store, "--format", "json", program("workload")}, workload...)...))
	p.stdout.Await(t, "\n")
	ready := time.Now().UTC().Format(time.RFC3339Nano)
	var rows []row
	eventually(t, "rows of the job", func() bool {
		// On a busy machine a read may pass its deadline, and its row is then null.
		rows = slices.DeleteFunc(query(t, store, "job", "--from", ready), func(r row) bool { return r["offset_us"] == "" })
		return len(rows) >= 3
	})
	check(t, input.Close())
	return p.expect(0), rows
}

func TestRunCountsChildrenThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	p, _ := runUntilSampled(t, "unwaited", "800")
	checkCPUSeconds(t, p)
}

func TestRunCountsEachPageOnce(t *testing.T) {
	t.Parallel()
	for workload, processes := range map[string]string{"hold": "1", "fork": "4"} {
		t.Run(workload, func(t *testing.T) {
			t.Parallel()
			p, rows := runUntilSampled(t, workload, "128")
			equal(t, "live_processes", slices.Compact(columns(rows, "live_processes")), []string{processes})
			for _, r := range rows {
				near(t, "MiB in use", number(t, r["memory_bytes"])/mebibyte, 136, 8)
			}
			near(t, "MiB at the peak", parseReport(t, p.stderr.String()).figure(t, "memory", "peak_value")/mebibyte, 136, 8)
		})
	}
}

func TestRunReadsMemoryBeforeTheFirstTick(t *testing.T) {
	t.Parallel()
	began := time.Now()
	p, input := startWithInput(t, command("strobe", "run", "--interval", "1h", "--format", "json", program("workload"), "hold", "64"))
	p.stdout.Await(t, "holding")
	time.Sleep(time.Since(began) + time.Second) // readings get rarer as the command ages
	check(t, input.Close())
	near(t, "MiB at the peak", parseReport(t, p.expect(0).stderr.String()).figure(t, "memory", "peak_value")/mebibyte, 72, 8)
}

func TestRunNeverScoresTheNodesMemoryAsTheCommands(t *testing.T) {
	t.Parallel()
	// Only some runs are over before the first reading and yet meet a tick.
	for range 30 {
		scores := parseReport(t, start(t, command("strobe", "run", "--interval", "10ms", "--format", "json", "true")).expect(0).stderr.String())
		for _, figures := range scores.Resources {
			if figures["resource"] != "memory" {
				continue
			}
			if peak, known := figures["peak_value"].(float64); known {
				near(t, "MiB at the peak", peak/mebibyte, 0, 16)
			} else {
				contains(t, fmt.Sprint(figures["reasons"]), "ended before its memory could be read")
			}
		}
	}
}
