// Command apps measures what applications pay for publishing and reading, and
// how much one aggregator takes in. Run it from the repository's root, after
// `make build`; docs/applications.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"strobe/bench/internal/harness"
)

// bench is where things are, and how long to measure.
type bench struct {
	bin, dir string
	length   time.Duration
	pairs    int
}

func main() {
	var b bench
	flag.StringVar(&b.bin, "bin", "bin", "the directory with strobed and strobe")
	flag.DurationVar(&b.length, "length", 10*time.Second, "how long to load the aggregator")
	flag.IntVar(&b.pairs, "pairs", 30, "how many pairs of LAMMPS runs to time")
	only := flag.String("only", "", "measure only the `part` cost, throughput or lammps")
	flag.Parse()
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only string) (err error) {
	names := []string{"cost", "throughput", "lammps"}
	if only != "" && !slices.Contains(names, only) || b.pairs < 2 || b.length < time.Second {
		return errors.New("-only takes cost, throughput or lammps, -pairs at least 2, and -length at least 1s")
	}
	if b.dir, err = os.MkdirTemp("", "strobe-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if _, err := harness.Output(exec.Command("make", "-C", "client/c", "BUILD="+b.dir)); err != nil {
		return err
	}
	for i, measure := range []func(*harness.Cluster) error{b.cost, b.throughput, b.lammps} {
		if only != "" && only != names[i] {
			continue
		}
		c, err := harness.StartCluster(b.bin, b.dir)
		if err != nil {
			return err
		}
		if err := errors.Join(measure(c), c.Stop()); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}
