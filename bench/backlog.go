package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
)

// backlogFlush is how long the root that makes a backlog takes to end a segment.
const backlogFlush = 4 * time.Second

// backlog times `strobe store compact` on copies of one journal, with one CPU and with two.
func (b *bench) backlog() {
	const archiving, compacting = "Archiving a backlog on two CPUs, values a second", "Compacting it and rolling it up, the same"
	var allowed unix.CPUSet
	harness.Check(unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		b.add(row{what: archiving, verdict: "needs two CPUs"})
		return
	}
	b.recorded() // now, so that the root is not in the recording
	c := harness.StartCluster(b.bin, b.dir, fmt.Sprintf("store.flush_interval = %q", backlogFlush))
	defer c.Remove()
	t := b.makeBacklog(c, b.nodes/10, usualNode, 6, time.Minute)

	var archived, compacted [2][]float64
	millions := float64(t.fleet.Values()) / 1e6
	for range b.repeats {
		for i := range 2 {
			harness.Check(os.RemoveAll(c.Store()))
			harness.Output(exec.Command("cp", "-a", c.Path("backlog"), c.Store()))
			unix.Sync() // or the program's first sync would wait for the copy
			first, second := b.timeCompaction(c, allowed, 1+i)
			archived[i], compacted[i] = append(archived[i], millions/first.Seconds()), append(compacted[i], millions/second.Seconds())
			t.checkStored()
		}
	}
	b.add(ratio(archiving, "million", archived[1], "one CPU", archived[0], atLeast(1.7)))
	b.add(ratio(compacting, "million", compacted[1], "one CPU", compacted[0], atLeast(1.7)))
}

// makeBacklog leaves in c.Path("backlog") the store that a root would have if it had archived nothing: a copy of its
// empty store, with a link to each segment of its journal. A segment has about the given length of rows.
func (b *bench) makeBacklog(c *harness.Cluster, nodes int, shape load.Shape, segments int, length time.Duration) *trial {
	harness.Output(exec.Command("cp", "-a", c.Store(), c.Path("backlog")))
	kept := c.Path("backlog/journal")
	harness.Check(os.RemoveAll(kept), os.Mkdir(kept, 0o750))
	var linking parallel.Background
	defer linking.Stop()
	linking.Go(func(ctx context.Context) {
		for wake.Sleep(ctx, 100*time.Millisecond) {
			for _, segment := range segmentsOf(c) {
				_ = os.Link(segment, filepath.Join(kept, filepath.Base(segment))) // if one is missed, so are its values
			}
		}
	})
	t := b.startTrial(c, c.Address, nodes, shape)
	defer t.abandon()
	yesterday := metric.TimeOf(time.Now()).Truncate(24 * time.Hour).Add(-12 * time.Hour)
	for i := range segments {
		ended := time.After(backlogFlush + time.Second)
		harness.Check(t.fleet.Backfill(yesterday.Add(time.Duration(i)*length), length))
		<-ended
	}
	t.drain()
	time.Sleep(time.Second) // for the last link
	c.Stop()
	return t
}

func segmentsOf(c *harness.Cluster) []string {
	segments, _ := filepath.Glob(filepath.Join(c.Store(), "journal", "*.log")) // the pattern is valid
	return segments
}

// timeCompaction runs `strobe store compact` on some of the allowed CPUs. It returns the time until the journal
// is empty, and from then until the program ends.
func (b *bench) timeCompaction(c *harness.Cluster, allowed unix.CPUSet, cpus int) (archiving, compacting time.Duration) {
	var chosen unix.CPUSet
	for cpu := 0; chosen.Count() < cpus; cpu++ {
		if allowed.IsSet(cpu) {
			chosen.Set(cpu)
		}
	}
	// A program inherits the CPUs of the thread that starts it.
	harness.Check(unix.SchedSetaffinity(0, &chosen))
	began := time.Now()
	p := c.Start("compact", exec.Command(filepath.Join(b.bin, "strobe"), "store", "compact", "--data", c.Store()))
	harness.Check(unix.SchedSetaffinity(0, &allowed))
	harness.Check(harness.Await(func() error {
		if len(segmentsOf(c)) > 0 {
			return p.Explain(errors.New("the journal is not archived"))
		}
		return nil
	}))
	archiving = time.Since(began)
	if err := p.Wait(); err != nil {
		harness.Check(p.Explain(err))
	}
	return archiving, time.Since(began) - archiving
}

// parquetWriter shows whether the store's own writer pays for its code.
func (b *bench) parquetWriter() {
	const ours, theirs, converted = "strobe Mvalues/cpu-s", "library Mvalues/cpu-s", "converted Mvalues/cpu-s"
	figures := goBenchmark("./store/internal/parquetfile", "BenchmarkWriter", "10x", b.repeats, ours, theirs, converted)
	b.add(ratio("Writing Parquet, values a CPU-second", "million", figures[ours], "parquet-go", figures[theirs], atLeast(1.3)))
	b.add(ratio("The same, if parquet-go is given its values ready-made", "million", figures[ours], "parquet-go", figures[converted], atLeast(1.3)))
	b.add(ratio("The file, for each value", "B", figures["strobe bytes/value"], "parquet-go", figures["library bytes/value"], goal{}))
}
