package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// flatMiB is the growth that still counts as none: the collector's cycle moves the figure by about this.
const flatMiB = 0.25

// nodeMemory runs all collectors side by side, since they do not disturb each other's memory.
func (b *bench) nodeMemory() error {
	const interval = 100 * time.Millisecond
	c, err := b.startCluster()
	if err != nil {
		return err
	}
	defer c.remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	wideErr := simulateWideNode(ctx, c.path("wide-root"), interval)
	node, nodeErr := c.startNode("node", "/", interval, c.address)
	slow, slowErr := c.startNode("slow", "/", time.Second, c.address)
	wide, err := c.startNode("wide", c.path("wide-root"), interval, c.address)
	if err = errors.Join(wideErr, nodeErr, slowErr, err); err != nil {
		return err
	}
	others, err := b.startExporters(ctx, c.group)
	if err != nil {
		return err
	}
	peers, timed := slices.Clone(others), []*process{slow}
	for _, other := range others {
		timed = append(timed, other.process)
	}
	if b.ldmsd != "" {
		l, err := b.startLDMS(1, interval, interval/2, interval/4)
		if err != nil {
			return err
		}
		defer l.remove()
		peers = slices.Insert(peers, 0, collector{"ldmsd", l.samplers[0], func() error { _, err := l.stored(); return err }})
	}

	repeats := b.nodeRepeats(time.Second, b.soak/time.Duration(b.repeats))
	watched := make(chan []float64)
	go func() { watched <- watchPrivate(node, repeats) }()
	cpu, private := repeats.cpuPerTick(time.Second, timed...), <-watched
	ours, ourErr := node.memory()
	wider, err := wide.memory()
	if err = errors.Join(ourErr, err); err != nil {
		return err
	}
	resident := figure("Node memory, peak resident", "MiB", []float64{ours.peak}, atMost(16))
	own := figure("Node memory, peak private", "MiB", []float64{slices.Max(private)}, atMost(4))
	for _, peer := range peers {
		theirs, err := peer.memory()
		if err = errors.Join(err, peer.check()); err != nil {
			return err
		}
		resident, own = resident.beside(peer.name, "MiB", []float64{theirs.peak}), own.beside(peer.name, "MiB", []float64{theirs.private})
	}
	if stored, err := c.readNode("wide"); err != nil {
		return err
	} else if stored.values <= uint64(len(stored.offsets))*wideCPUs*10 {
		return fmt.Errorf("only %d values in %d ticks of the wide node were stored", stored.values, len(stored.offsets))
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
	b.add(figure("Node memory, peak resident, 256 simulated CPUs", "MiB", []float64{wider.peak}, atMost(16)))
	for i, other := range others {
		b.add(ratio("Node CPU for each tick, at 1s", "µs", cpu[0], other.name, cpu[i+1], goal{}))
	}
	return nil
}

// watchPrivate returns the private memory at even steps through the repeats.
func watchPrivate(p *process, repeats repeatsOf) (private []float64) {
	const steps = 200
	for step := range time.Duration(steps) {
		time.Sleep(time.Until(repeats.begin.Add(repeats.length * time.Duration(repeats.count) / steps * step).UTC()))
		now, _ := p.memory() // the caller finds out if it has exited
		private = append(private, now.private)
	}
	return private
}
