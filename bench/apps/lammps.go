package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gonum.org/v1/gonum/stat"

	"strobe/bench/internal/harness"
	"strobe/metric"
)

// lammps times pairs of runs, in alternating order. One has the preload library
// and a daemon with its default samplers; in the other the daemon is stopped.
func (b *bench) lammps(c *harness.Cluster) {
	daemon := startNode(c, "node")
	var logRatios, plainTimes []float64
	for pair := -1; pair < b.pairs; pair++ {
		seconds := map[bool]float64{}
		for _, monitored := range []bool{pair%2 == 0, pair%2 != 0} {
			preload := ""
			if monitored {
				preload = filepath.Join(b.dir, "libstrobe-mpi.so")
			}
			daemon.SetRunning(monitored)
			seconds[monitored] = loopTime(c, preload)
		}
		if pair >= 0 { // the first warms the caches
			logRatios, plainTimes = append(logRatios, math.Log(seconds[true]/seconds[false])), append(plainTimes, seconds[false])
		}
	}

	calls := map[string]float64{}
	scan(c, "app", func(s *metric.Series) {
		calls[s.Instance], _ = s.Value(s.Len()-1, s.Schema.Index("calls")).Float()
	})
	if calls["mpi{op=send,rank=1}"] == 0 {
		harness.Failf("the preload library measured nothing")
	}
	var total float64
	for _, n := range calls {
		total += n
	}

	mean, margin := harness.MeanWithMargin(logRatios)
	low, high := 100*math.Expm1(mean-margin), 100*math.Expm1(mean+margin)
	outcome := harness.Verdict(high < 1)
	if low < 1 && high >= 1 {
		outcome = "NOT SHOWN, as the interval includes it; give more -pairs"
	}
	fmt.Printf("LAMMPS, 4000 atoms on 2 ranks: a loop of %.2f s, and about %.0f MPI calls for each rank\n",
		stat.Mean(plainTimes, nil), total/2/float64(b.pairs+1))
	fmt.Printf("Slowdown over %d pairs: %+.2f%%, 95%% interval %+.2f%% to %+.2f%%; under 1%% %s\n", b.pairs, 100*math.Expm1(mean), low, high, outcome)
}

// loopTime returns the seconds that LAMMPS says its time steps took.
func loopTime(c *harness.Cluster, preload string) (seconds float64) {
	cmd := exec.Command("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
		"--mca", "oob_tcp_if_include", "lo", "-n", "2", "--bind-to", "hwthread", "-x", "LD_PRELOAD="+preload,
		"lmp", "-log", "none", "-var", "size", "10", "-var", "steps", "800", "-in", "test/e2e/testdata/apps/in.lj")
	cmd.Env = append(os.Environ(), "STROBE_SOCKET="+c.Path("node"), "TMPDIR="+c.Dir, "OMP_NUM_THREADS=1")
	text := harness.Output(cmd)
	_, rest, _ := strings.Cut(text, "Loop time of ")
	if _, err := fmt.Sscan(rest, &seconds); err != nil {
		harness.Failf("no loop time in %q", text)
	}
	return seconds
}
