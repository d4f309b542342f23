// Command bench measures strobed beside a C program that only reads the same
// files, and a relay that reduces beside one that does not. Run it through `make bench`; docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

const interval = 100 * time.Millisecond

func main() {
	bin := flag.String("bin", "bin", "the directory with strobed, strobe and baseline")
	rounds := flag.Int("rounds", 5, "how many rounds to measure")
	length := flag.Duration("length", 10*time.Second, "how long a round is")
	only := flag.String("only", "", "measure only the `part` node or tree")
	flag.Parse()
	var err error
	if *only != "tree" {
		err = reportNode(*bin, *rounds, *length)
	}
	if *only != "node" && err == nil {
		err = reportTree(*bin)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func reportNode(bin string, rounds int, length time.Duration) error {
	if rounds < 1 || length < 2*time.Second {
		return errors.New("it takes at least one round of two seconds")
	}
	fmt.Fprintf(os.Stderr, "measuring a node for about %s; keep this machine idle\n", time.Duration(rounds+2)*length)
	node, err := measureNode(bin, rounds, length)
	if err != nil {
		return err
	}
	wide, err := measureWideNode(bin, 2*length)
	if err != nil {
		return err
	}

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Six basic samplers, %s ticks, TLS\tstrobed\tC baseline\tratio\tgoal\t\n", interval)
	compare := func(what string, ours, theirs []float64, goal float64) {
		ratios := make([]float64, len(ours))
		for i := range ratios {
			ratios[i] = ours[i] / theirs[i]
		}
		fmt.Fprintf(out, "%s\t%.0f\t%.0f\t%.2f (%.2f to %.2f)\t≤ %g\t%s\n", what,
			median(ours), median(theirs), median(ratios), slices.Min(ratios), slices.Max(ratios), goal, verdict(median(ratios), goal))
	}
	limit := func(what string, value, goal float64) {
		fmt.Fprintf(out, "%s\t%.2f\t\t\t≤ %g\t%s\n", what, value, goal, verdict(value, goal))
	}
	compare("CPU per tick, µs", node.cpu, node.baselineCPU, 1.5)
	compare("Median wake-up offset, µs", node.offset, node.baselineOffset, 2)
	limit("Wire bytes per value, whole connection", node.bytesPerValue, 1)
	limit("Peak resident memory, MiB", node.peakMiB, 16)
	limit("The same, simulated 256-CPU node", wide, 16)
	fmt.Fprintf(out, "Private memory, MiB\t%.2f\t\t\t\t\n", node.privateMiB)
	fmt.Fprintf(out, "Ticks stored, %%\t%.1f\t\t\t\t\n", node.storedPct)
	return out.Flush()
}

func verdict(value, goal float64) string {
	if value <= goal {
		return "met"
	}
	return "MISSED"
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
