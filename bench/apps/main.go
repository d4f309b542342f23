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
	"path/filepath"
	"slices"
	"time"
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
	if _, err := output(exec.Command("make", "-C", "client/c", "BUILD="+b.dir)); err != nil {
		return err
	}
	for i, measure := range []func(*cluster) error{b.cost, b.throughput, b.lammps} {
		if only != "" && only != names[i] {
			continue
		}
		c, err := startCluster(b.bin, filepath.Join(b.dir, names[i]))
		if err == nil {
			err = measure(c)
		}
		if err = errors.Join(err, c.stop()); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w\n%s%s", cmd.Args, err, text, exit.Stderr)
	}
	return string(text), err
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
