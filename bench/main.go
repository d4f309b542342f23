// Command bench measures the built programs beside their peers, and prints one
// table in Markdown. Run it through `make bench`; docs/performance.md has the method.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
)

// bench is the settings of a run, and what its parts share.
type bench struct {
	bin, ldmsd, nodeExporter, collectd, victoriaMetrics string

	repeats, rounds, nodes             int
	length, record, soak, hold, outage time.Duration
	question                           string
	yearJobs                           int

	tasks, imported int

	// dir is removed at the end.
	dir       string
	recording *load.Recording
	// ldmsBytes is what a value took in ldmsd's CSV files, once that is measured.
	ldmsBytes []float64
	rows      []row
}

var benchmarks = []struct {
	name    string
	measure func(*bench)
}{
	{"node100ms", (*bench).nodeAt100ms}, {"node1s", (*bench).nodeAt1s}, {"node10ms", (*bench).nodeAt10ms},
	{"reading", (*bench).nodeBesideReading}, {"memory", (*bench).nodeMemory}, {"slowdown", (*bench).slowdown},
	{"shipped", (*bench).shipped}, {"shipped256", (*bench).shippedWide},
	{"producers", (*bench).producers}, {"root", (*bench).largeRoot}, {"relay", (*bench).largeRelay},
	{"wide", (*bench).wideNodes}, {"outage", (*bench).afterOutage}, {"size", (*bench).parquetSize},
	{"reduction", (*bench).reduction}, {"scoring", (*bench).scoring}, {"jobs", (*bench).storedScores},
	{"backlog", (*bench).backlog}, {"writer", (*bench).parquetWriter},
	{"query", (*bench).jobQuery}, {"redfish", (*bench).redfish}, {"recorder", (*bench).recorder},
	{"victoria", (*bench).besideVictoria},
	{"growth", (*bench).growth},
	{"beside", (*bench).besideRoot}, {"year", (*bench).jobLists},
	{"array", (*bench).shortJobs}, {"imported", (*bench).importedJobs},
}

// The programs are killed when the thread that started them ends, which the main thread never does.
func init() { runtime.LockOSThread() }

func main() {
	var b bench
	var names []string
	for _, p := range benchmarks {
		names = append(names, p.name)
	}
	flag.StringVar(&b.bin, "bin", "bin", "the `directory` with strobed and strobe")
	flag.StringVar(&b.ldmsd, "ldmsd", "", "the `path` of an installed ldmsd, as PREFIX/sbin/ldmsd")
	flag.StringVar(&b.nodeExporter, "node-exporter", "", "the `path` of Prometheus's node exporter")
	flag.StringVar(&b.collectd, "collectd", "", "the `path` of collectd")
	flag.StringVar(&b.victoriaMetrics, "victoria-metrics", "", "the `path` of VictoriaMetrics, as one node")
	flag.IntVar(&b.repeats, "repeats", 3, "how often to repeat a measurement")
	flag.DurationVar(&b.length, "length", 10*time.Second, "how long a repeat is on the node; with 100 producers it is twice that")
	flag.IntVar(&b.rounds, "rounds", 15, "how many rounds measure the slowdown, at about 6s each")
	flag.DurationVar(&b.record, "record", 20*time.Second, "how long to record this machine for the load generator")
	flag.DurationVar(&b.soak, "soak", 40*time.Second, "how long to watch the node's memory; the goal needs 1h")
	flag.IntVar(&b.nodes, "nodes", 10_000, "how many nodes connect to the root or the relay; 30% as many are wide, and 0.5%, or at least 50, make the usual site of growth")
	flag.DurationVar(&b.hold, "hold", time.Minute, "how long they load the root; the relay and the wide nodes get half")
	flag.DurationVar(&b.outage, "outage", time.Minute, "how long the root is down")
	flag.StringVar(&b.question, "question", "", "growth asks only the questions that have this `text`")
	flag.IntVar(&b.yearJobs, "year-jobs", 1_000_000, "how many jobs the year has; it is measured with a tenth of them too")
	flag.IntVar(&b.tasks, "tasks", 100_000, "how many short tasks the larger array has; the smaller has a tenth")
	flag.IntVar(&b.imported, "imported", 4046, "how many jobs the smaller import has; the larger has ten times that")
	only := flag.String("only", strings.Join(names, ","), "the `parts` to measure")
	flag.Parse()

	chosen := strings.Split(*only, ",")
	if flag.NArg() > 0 || slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
		fmt.Fprintln(os.Stderr, "bench: it takes no arguments, and -only takes some of", strings.Join(names, ","))
		os.Exit(2)
	}
	if b.repeats < 1 || b.rounds < 2 || b.nodes < 10 || min(b.length, b.record, b.soak, b.hold/2/time.Duration(max(1, b.repeats))) < 2*time.Second {
		fmt.Fprintln(os.Stderr, "bench: it needs 1 repeat, 2 rounds and 10 nodes, and 2s for each repeat of each duration")
		os.Exit(2)
	}
	if err := b.run(chosen); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a part has failed, since the others' figures still hold.
func (b *bench) run(chosen []string) (err error) {
	b.dir, err = os.MkdirTemp("", "strobe-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		os.RemoveAll(b.dir)
		os.Exit(1) // which kills the programs too
	}()
	for _, p := range benchmarks {
		if !slices.Contains(chosen, p.name) {
			continue
		}
		began := time.Now()
		if partErr := harness.Try(func() { p.measure(b) }); partErr != nil {
			b.add(row{what: p.name, verdict: "FAILED"})
			fmt.Fprintln(os.Stderr, partErr)
			err = errors.Join(err, fmt.Errorf("%s: %w", p.name, partErr))
		}
		fmt.Fprintf(os.Stderr, "%s took %s\n", p.name, time.Since(began).Round(time.Second))
	}
	printTable(os.Stdout, b.rows)
	return err
}

// add shows a row at once too, so that a run that is cut short is not wasted.
func (b *bench) add(r row) {
	b.rows = append(b.rows, r)
	fmt.Fprintln(os.Stderr, strings.Join(r.fields(), " | "))
}

// compile builds the C program in bench/NAME, and returns its path.
func (b *bench) compile(name string) string {
	program := filepath.Join(b.dir, name)
	harness.Output(exec.Command(cmp.Or(os.Getenv("CC"), "cc"),
		"-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program, filepath.Join("bench", name, name+".c")))
	return program
}

// recorded returns the recording, which is made when it is first needed.
func (b *bench) recorded() *load.Recording {
	if b.recording == nil {
		b.recording = harness.Must(load.Record(b.dir, b.record))
	}
	return b.recording
}
