package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/store"
)

// trial is a cluster under the load of a fleet.
type trial struct {
	*harness.Cluster
	fleet *load.Fleet
	// values is how many a node has at each tick.
	values  int
	playing parallel.Background
	playErr error
}

// startTrial connects nodes to an address in the cluster.
func (b *bench) startTrial(c *harness.Cluster, address string, nodes int, shape load.Shape) *trial {
	model := b.recorded().Model(shape)
	fleet := harness.Must(load.Connect(model, nodes, address, c.Key()))
	return &trial{Cluster: c, fleet: fleet, values: model.Values()}
}

// play returns the first tick, which is yet to come.
func (t *trial) play() metric.Time {
	begin := nextSecond()
	t.playFrom(begin)
	return begin
}

func nextSecond() metric.Time {
	return metric.TimeOf(time.Now()).Truncate(time.Second).Add(time.Second)
}

func (t *trial) playFrom(begin metric.Time) {
	t.playing.Go(func(ctx context.Context) { t.playErr = t.fleet.Play(ctx, begin) })
}

// stopPlaying may be called more than once.
func (t *trial) stopPlaying() error {
	t.playing.Stop()
	return t.playErr
}

// drain returns once all that was sent has been acknowledged.
func (t *trial) drain() { harness.Check(t.stopPlaying(), t.fleet.Close()) }

// finish stops the cluster and compacts its store, and checks that this has all
// that was sent. It returns the CPU time of the root and the compaction together.
func (t *trial) finish() time.Duration {
	t.Stop()
	compaction := t.Compact()
	t.checkStored()
	return t.Root.CPU() + compaction
}

func (t *trial) abandon() {
	_ = t.stopPlaying() // an earlier error is being reported
	t.fleet.Abandon()
}

// cores waits for the repeats to pass, and returns what each process used in each.
func (r periods) cores(processes ...*harness.Process) [][]float64 {
	used := r.cpuPerTick(time.Second, processes...)
	for _, micros := range used {
		for i := range micros {
			micros[i] /= 1e6
		}
	}
	return used
}

// checkCSV counts the values in the CSV files, which queries do not read.
func (t *trial) checkCSV() {
	const ownColumns = 5
	var values uint64
	for _, set := range t.fleet.Sets() {
		files, _ := filepath.Glob(filepath.Join(t.Store(), "csv", set, "*", "*.csv")) // the pattern is valid
		for _, file := range files {
			text := harness.Must(os.ReadFile(file))
			_, rows, _ := strings.Cut(string(text), "\n")
			for line := range strings.Lines(rows) {
				for _, field := range strings.Split(strings.TrimSuffix(line, "\n"), ",")[ownColumns:] {
					if field != "" {
						values++
					}
				}
			}
		}
	}
	if values != t.fleet.Values() {
		harness.Failf("the nodes sent %d values, and the CSV files have %d", t.fleet.Values(), values)
	}
}

// checkStored compares every value in the store with what the fleet has sent.
func (t *trial) checkStored() {
	var stored load.Checksum
	t.Scan(store.Query{}, t.fleet.Sets(), stored.AddSeries)
	if sent := t.fleet.Sent(); stored != sent {
		harness.Failf("the nodes sent %+v, and the store has %+v", sent, stored)
	}
}
