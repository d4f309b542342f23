package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"strobe/bench/internal/harness"
	"strobe/client"
	"strobe/metric"
)

// cost times each operation while a daemon reads the same memory every 100 ms.
func (b *bench) cost(c *harness.Cluster) {
	startNode(c, "node", "sampling = { interval = '100ms', only = ['cpu'] }")
	inGo, procStat := costInGo(c.Path("node"))
	program := c.Path("cost")
	harness.Output(exec.Command("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-Iclient/c", "-o", program,
		"bench/apps/programs/cost.c", "-L"+b.dir, "-Wl,-rpath,"+b.dir, "-lstrobe"))
	inC := costIn(c, len(inGo), program)
	inPython := costIn(c, len(inGo)-1, "python3", "-B", "bench/apps/programs/cost.py")

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "One thread, ns\tC\tGo\tPython\tgoal in C and Go\t")
	goals := []float64{20, 20, 20, 0, 100}
	for i, what := range []string{"Counter add", "Gauge set", "Timer record", "Timer start and stop, with two clock reads", "Blackboard read of two metrics"} {
		fmt.Fprintf(out, "%s\t%.1f\t%.1f\t%.0f\t", what, inC[i], inGo[i], inPython[i])
		if goals[i] > 0 {
			fmt.Fprintf(out, "< %g %s", goals[i], harness.Verdict(max(inC[i], inGo[i]) < goals[i]))
		}
		fmt.Fprintln(out, "\t")
	}
	fmt.Fprintf(out, "For scale: a bare atomic add\t%.1f\t%.1f\t\t\t\n", inC[len(goals)], inGo[len(goals)])
	fmt.Fprintf(out, "For scale: reading /proc/stat, unparsed\t\t%.0f\t\t\t\n", procStat)
	harness.Check(out.Flush())
}

// costIn runs a program that prints a figure for each operation.
func costIn(c *harness.Cluster, operations int, program string, args ...string) (costs []float64) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "STROBE_SOCKET="+c.Path("node"), "STROBE_BLACKBOARD=", "PYTHONPATH=client/python")
	text := harness.Output(cmd)
	for field := range strings.FieldsSeq(text) {
		if cost, err := strconv.ParseFloat(field, 64); err == nil {
			costs = append(costs, cost)
		}
	}
	if len(costs) != operations {
		harness.Failf("%q printed %q", cmd.Args, text)
	}
	return costs
}

func costInGo(socket string) (costs []float64, procStat float64) {
	var reader *client.Reader
	harness.Check(harness.Await(func() (err error) {
		reader, err = client.OpenReader(socket+".blackboard", "cpu", "all", "user_ms", "idle_ms")
		return err
	}))
	defer reader.Close()
	stat := harness.Must(os.Open("/proc/stat"))
	defer stat.Close()
	app := client.New(client.Options{Socket: socket})
	defer app.Close()
	counter, gauge, timer := app.Counter("counter", nil), app.Gauge("gauge", nil), app.Timer("timer", nil)
	var readings [2]client.Reading
	var word atomic.Uint64
	const many = 2_000_000
	costs = []float64{
		nanosEach(many, func() { counter.Add(1) }),
		nanosEach(many, func() { gauge.Set(1) }),
		nanosEach(many, func() { timer.Record(1) }),
		nanosEach(many, func() { timer.Start(); timer.Stop() }),
		nanosEach(many, func() { reader.Read(readings[:]) }),
		nanosEach(many, func() { word.Add(1) }),
	}
	buffer := make([]byte, 1<<16)
	return costs, nanosEach(2000, func() { _, _ = stat.ReadAt(buffer, 0) })
}

// nanosEach returns the median of seven rounds.
func nanosEach(calls int, operation func()) float64 {
	var rounds [7]float64
	for i := range rounds {
		began := time.Now()
		for range calls {
			operation()
		}
		rounds[i] = float64(time.Since(began))
	}
	return harness.Median(rounds[:]) / float64(calls)
}

// tickCounts is what the store has of one node, for the ticks from one time up to another.
type tickCounts struct {
	from, to metric.Time
	// values counts those of each tick.
	values map[metric.Time]int
	// The daemon's own count of the ticks that it has missed, before and after that time.
	missedBefore, missedAfter float64
	heardAfter                bool
}

// addMissed takes the daemon's rows about the sampler app, in time order.
func (t *tickCounts) addMissed(s *metric.Series) {
	for i, at := range s.Times {
		missed, known := s.Value(i, s.Schema.Index("missed_ticks")).Float()
		switch {
		case !known || t.heardAfter:
		case at < t.from:
			t.missedBefore, t.missedAfter = missed, missed
		default:
			t.missedAfter, t.heardAfter = missed, at > t.to
		}
	}
}

// classify divides the values that were due. Those of a whole tick are missed if the
// daemon says that it took no reading. Any others that the store lacks are lost.
func (t *tickCounts) classify() (stored, missed, lost int) {
	excuses := int(t.missedAfter - t.missedBefore)
	for tick := t.from; tick < t.to; tick = tick.Add(interval) {
		stored += t.values[tick]
		if t.values[tick] == 0 && excuses > 0 {
			missed, excuses = missed+seriesPerNode, excuses-1
		} else {
			lost += max(0, seriesPerNode-t.values[tick])
		}
	}
	return stored, missed, lost
}
