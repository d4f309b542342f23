package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/bench/internal/harness"
)

// flatMiB is the growth that still counts as none: the collector's cycle moves the figure by about this.
const flatMiB = 0.25

// nodeMemory runs all collectors side by side, since they do not disturb each other's memory.
func (b *bench) nodeMemory() {
	const interval = 100 * time.Millisecond
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	simulateWideNode(ctx, c.Path("wide-root"), interval)
	node := startBasicNode(c, "node", "/", interval, c.Address)
	slow := startBasicNode(c, "slow", "/", time.Second, c.Address)
	wide := startBasicNode(c, "wide", c.Path("wide-root"), interval, c.Address)
	others := b.startExporters(ctx, c.Group)
	peers, timed := slices.Clone(others), []*harness.Process{slow}
	for _, other := range others {
		timed = append(timed, other.Process)
	}
	if b.ldmsd != "" {
		l := b.startLDMS(1, interval, interval/2, interval/4)
		defer l.Remove()
		peers = slices.Insert(peers, 0, collector{"ldmsd", l.samplers[0], func() { l.stored() }})
	}

	repeats := b.nodeRepeats(time.Second, b.soak/time.Duration(b.repeats))
	watched := make(chan []float64)
	go func() { watched <- watchPrivate(node, repeats) }()
	cpu, private := repeats.cpuPerTick(time.Second, timed...), <-watched
	ours := harness.Must(node.Memory())
	wider := harness.Must(wide.Memory())
	resident := figure("Node memory, peak resident", "MiB", []float64{ours.Peak}, atMost(16))
	own := figure("Node memory, peak private", "MiB", []float64{slices.Max(private)}, atMost(4))
	for _, peer := range peers {
		theirs := harness.Must(peer.Memory())
		peer.check()
		resident, own = resident.beside(peer.name, "MiB", []float64{theirs.Peak}), own.beside(peer.name, "MiB", []float64{theirs.Private})
	}
	if stored := readNode(c, "wide"); stored.values <= uint64(len(stored.offsets))*wideCPUs*10 {
		harness.Failf("only %d values in %d ticks of the wide node were stored", stored.values, len(stored.offsets))
	}

	quarter := len(private) / 4
	growth := slices.Max(private[3*quarter:]) - slices.Max(private[quarter:2*quarter])
	flat := figure(fmt.Sprintf("Growth of private memory, in a run of %s", b.soak), "MiB", []float64{growth}, atMost(flatMiB))
	flat.goal += " in 1h"
	if b.soak < time.Hour {
		flat.verdict = "needs -soak 1h"
	}
	b.add(resident)
	b.add(own)
	b.add(flat)
	b.add(figure("Node memory, peak resident, 256 simulated CPUs", "MiB", []float64{wider.Peak}, atMost(16)))
	for i, other := range others {
		b.add(ratio("Node CPU for each tick, at 1s", "µs", cpu[0], other.name, cpu[i+1], goal{}))
	}
}

// watchPrivate returns the private memory at even steps through the repeats.
func watchPrivate(p *harness.Process, repeats periods) (private []float64) {
	const steps = 200
	for step := range time.Duration(steps) {
		time.Sleep(time.Until(repeats.begin.Add(repeats.length * time.Duration(repeats.count) / steps * step).UTC()))
		now, _ := p.Memory() // the caller finds out if it has exited
		private = append(private, now.Private)
	}
	return private
}

const wideCPUs = 256

// simulateWideNode keeps up a tree under root whose proc/stat has 256 busy CPUs,
// until ctx ends. The other files are this machine's.
func simulateWideNode(ctx context.Context, root string, interval time.Duration) {
	proc := filepath.Join(root, "proc")
	harness.Check(os.MkdirAll(proc, 0o755))
	for _, name := range []string{"meminfo", "vmstat", "net", "diskstats", "loadavg"} {
		harness.Check(os.Symlink(filepath.Join("/proc", name), filepath.Join(proc, name)))
	}
	var jiffies [wideCPUs + 1][4]int
	harness.Check(writeStat(proc, &jiffies))
	go func() {
		for ctx.Err() == nil && writeStat(proc, &jiffies) == nil {
			time.Sleep(interval)
		}
	}()
}

// writeStat advances the CPUs by one tick and replaces the file.
func writeStat(proc string, jiffies *[wideCPUs + 1][4]int) error {
	for cpu := 1; cpu <= wideCPUs; cpu++ {
		for range 10 {
			state := rand.IntN(4)
			jiffies[cpu][state]++
			jiffies[0][state]++
		}
	}
	var stat strings.Builder
	for i, j := range jiffies {
		name := fmt.Sprint("cpu", i-1)
		if i == 0 {
			name = "cpu "
		}
		fmt.Fprintf(&stat, "%s %d %d %d %d 0 0 0 0 0 0\n", name, j[0], j[1], j[2], j[3])
	}
	fmt.Fprintf(&stat, "intr 1%s\nctxt 1\nbtime 1\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n", strings.Repeat(" 0", 8192))
	temporary := filepath.Join(proc, "stat.new")
	return errors.Join(os.WriteFile(temporary, []byte(stat.String()), 0o644), os.Rename(temporary, filepath.Join(proc, "stat")))
}
