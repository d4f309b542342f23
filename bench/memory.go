package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/bench/internal/harness"
)

const (
	residentMiB, privateMiB = 11.5, 3.7
	// flatMiB is the growth that still counts as none: the collector's cycle moves the figure by about this.
	flatMiB = 0.25
)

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
	shipped := b.startShippedNode(c, "shipped")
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
	wider, asShipped := harness.Must(wide.Memory()), harness.Must(shipped.Memory())
	resident := figure("Node memory, peak resident", "MiB", []float64{ours.Peak}, atMost(residentMiB))
	own := figure("Node memory, peak private", "MiB", []float64{slices.Max(private)}, atMost(privateMiB))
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
	b.add(figure("Node memory, peak resident, as shipped", "MiB", []float64{asShipped.Peak}, atMost(residentMiB)))
	b.add(figure("Node memory, private, as shipped", "MiB", []float64{asShipped.Private}, atMost(privateMiB)))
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
