package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
)

var usualNode = load.Shape{Interval: time.Second, Sets: load.BasicSets, Values: 400}

// loadResult is the outcome of a steady load.
type loadResult struct {
	values int
	// These are for each repeat: cores, and the 99th percentile of the seconds from a tick to a query.
	root, relay, generator, delay []float64
	// rootInAll is its cores with the compaction that was left at the end.
	rootInAll               float64
	rootMemory, relayMemory harness.Footprint
	bytesADay               float64
	// offered is the share of the load that the generator sent in time.
	offered float64
}

// judged withdraws a verdict that a lighter load may have earned.
func (h loadResult) judged(r row) row {
	if h.offered < 0.97 && r.verdict == harness.Verdict(true) {
		r.verdict = fmt.Sprintf("only %.0f%% of the load", 100*h.offered)
	}
	return r
}

// holdLoad has nodes send to a root, through a relay or not, and checks that all was stored.
func (b *bench) holdLoad(nodes int, shape load.Shape, length time.Duration, viaRelay bool) (h loadResult) {
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	first, address := c.Root, c.Address
	if viaRelay {
		first, address = c.StartRelay(c.Address, "")
	}
	self := &harness.Process{Cmd: &exec.Cmd{Process: &os.Process{Pid: os.Getpid()}}} // the load generator
	t := b.startTrial(c, address, nodes, shape)
	defer t.abandon()

	harness.Check(t.fleet.Introduce())
	repeats := periods{t.play().Add(warmUp), (length / time.Duration(b.repeats)).Truncate(time.Second), b.repeats}
	probed := make(chan error, 1)
	probe := func() { h.delay = probeDelay(c.Store(), nodes, repeats) }
	go func() { probed <- harness.Try(probe) }()
	time.Sleep(time.Until(repeats.begin.UTC()))
	before, sentBefore := c.Root.CPU(), t.fleet.Values()
	cores := repeats.cores(c.Root, first, self)
	h.offered = float64(t.fleet.Values()-sentBefore) / float64(nodes*t.values*b.repeats) / repeats.length.Seconds()
	harness.Check(<-probed, t.stopPlaying())
	h.values, h.root, h.relay, h.generator = t.values, cores[0], cores[1], cores[2]
	h.rootMemory = harness.Must(c.Root.Memory())
	h.relayMemory = harness.Must(first.Memory())
	t.drain()
	used := t.finish()
	seconds := float64(t.fleet.Values()) / float64(nodes*t.values)
	h.rootInAll = (used - before).Seconds() / (seconds - float64(sentBefore)/float64(nodes*t.values))
	h.bytesADay = (c.BytesIn("parquet") + c.BytesIn("rollups")) / seconds * 24 * 3600
	return h
}

func (b *bench) largeRoot() {
	h := b.holdLoad(b.nodes, usualNode, b.hold, false)
	b.add(h.judged(figure(fmt.Sprintf("One root, %d connections × %d values at 1s: CPU", b.nodes, h.values), "cores", h.root, atMost(1))))
	b.add(figure("The same, with all compaction and roll-ups", "cores", []float64{h.rootInAll}, atMost(1)))
	b.add(figure("The same: peak memory", "MiB", []float64{h.rootMemory.Peak}, atMost(1024)))
	b.add(worst("The same: tick to query, p99", "s", h.delay, below(3)))
	b.add(figure("The same: the load generator's CPU", "cores", h.generator, goal{}))
}

// worst judges the highest repeat, for a figure that one bad stretch must not hide in.
func worst(what, unit string, repeats []float64, g goal) row {
	r := figure(what, unit, []float64{slices.Max(repeats)}, g)
	r.spread = spread(repeats)
	return r
}

func (b *bench) largeRelay() {
	h := b.holdLoad(b.nodes, usualNode, b.hold/2, true)
	b.add(h.judged(figure(fmt.Sprintf("One relay, %d connections × %d values at 1s: CPU", b.nodes, h.values), "cores", h.relay, atMost(0.75))))
	b.add(worst("The same: tick to query, p99", "s", h.delay, goal{}))
	b.add(figure("The same: peak memory", "MiB", []float64{h.relayMemory.Peak}, goal{}))
	b.add(figure("The root behind it, with all compaction and roll-ups", "cores", []float64{h.rootInAll}, goal{}))
}

func (b *bench) wideNodes() {
	nodes := b.nodes * 3 / 10
	h := b.holdLoad(nodes, load.Shape{Interval: time.Second, CPUs: 128, Values: 3000}, b.hold/2, false)
	b.add(worst(fmt.Sprintf("One root, %d nodes of 128 CPUs × %d values at 1s: tick to query, p99", nodes, h.values), "s", h.delay, below(3)))
	b.add(figure("The same: CPU, with all compaction and roll-ups", "cores", []float64{h.rootInAll}, goal{}))
	b.add(figure("The same: peak memory", "MiB", []float64{h.rootMemory.Peak}, goal{}))
	b.add(figure("The same: on disk for a day, at most", "GB", []float64{h.bytesADay / 1e9}, goal{}))
	b.add(figure("The same: the load generator's CPU", "cores", h.generator, goal{}))
}

// afterOutage kills the root, and starts it again while the nodes go on sampling.
func (b *bench) afterOutage() {
	const caughtUp, timeout = 3 * time.Second, 3 * time.Minute
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	t := b.startTrial(c, c.Address, b.nodes, usualNode)
	defer t.abandon()
	harness.Check(t.fleet.Introduce())
	time.Sleep(time.Until(t.play().Add(warmUp).UTC()))
	c.Root.Kill()
	time.Sleep(b.outage)

	back := metric.TimeOf(time.Now())
	c.StartRoot()
	since := func() time.Duration { return metric.TimeOf(time.Now()).Sub(back) }
	for t.fleet.Lag() > caughtUp {
		time.Sleep(time.Second)
		if since() > timeout {
			harness.Check(c.Root.Explain(fmt.Errorf("the nodes have not caught up after %s", timeout)))
		}
	}
	took := since()
	memory := harness.Must(c.Root.Memory())
	t.drain()
	c.Stop()
	t.checkStored()
	b.add(figure(fmt.Sprintf("%d nodes caught up after an outage of %s, nothing lost", b.nodes, b.outage), "s", []float64{took.Seconds()}, atMost(60)))
	b.add(figure("The same: the root's peak memory", "MiB", []float64{memory.Peak}, goal{}))
}
