package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

var usualNode = load.Shape{Interval: time.Second, Sets: load.BasicSets, Values: 400}

// steadyLoad is what holdLoad puts on a root.
type steadyLoad struct {
	nodes    int
	shape    load.Shape
	length   time.Duration
	viaRelay bool
	// inUse adds jobs, which the root scores, and people who keep its pages open.
	inUse bool
}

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
	// jobs is how many were scored, and pages how many answers the pages had.
	jobs, pages int
}

// judged withdraws a verdict that a lighter load may have earned.
func (h loadResult) judged(r row) row {
	if h.offered < 0.97 && r.verdict == harness.Verdict(true) {
		r.verdict = fmt.Sprintf("only %.0f%% of the load", 100*h.offered)
	}
	return r
}

// holdLoad has nodes send to a root, through a relay or not, and checks that all was stored.
func (b *bench) holdLoad(l steadyLoad) (h loadResult) {
	nodes, start := l.nodes, harness.StartCluster
	if l.inUse {
		start = harness.StartClusterWithHTTP
	}
	c := start(b.bin, b.dir)
	defer c.Remove()
	first, address := c.Root, c.Address
	if l.viaRelay {
		first, address = c.StartRelay(c.Address, "")
	}
	self := &harness.Process{Cmd: &exec.Cmd{Process: &os.Process{Pid: os.Getpid()}}} // the load generator
	t := b.startTrial(c, address, nodes, l.shape)
	defer t.abandon()

	harness.Check(t.fleet.Introduce())
	begin := nextSecond()
	repeats := periods{begin.Add(warmUp), (l.length / time.Duration(b.repeats)).Truncate(time.Second), b.repeats}
	var open browsers
	defer open.Stop()
	if l.inUse {
		t.fleet.Schedule = load.NewSchedule(nodes, metric.Period{From: begin, To: repeats.start(repeats.count).Truncate(time.Second)})
		open.start(c, t.fleet.Schedule, nodes, repeats.begin)
	}
	t.playFrom(begin)
	probed := make(chan error, 1)
	probe := func() { h.delay = probeDelay(c.Store(), nodes, repeats) }
	go func() { probed <- harness.Try(probe) }()
	time.Sleep(time.Until(repeats.begin.UTC()))
	before, sentBefore := c.Root.CPU(), t.fleet.Values()
	cores := repeats.cores(c.Root, first, self)
	h.offered = float64(t.fleet.Values()-sentBefore) / float64(nodes*t.values*b.repeats) / repeats.length.Seconds()
	harness.Check(<-probed)
	if l.inUse {
		h.jobs = awaitScores(c, t.fleet.Schedule)
		h.pages = open.finish()
	}
	harness.Check(t.stopPlaying())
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
	h := b.holdLoad(steadyLoad{nodes: b.nodes, shape: usualNode, length: b.hold, inUse: true})
	b.add(h.judged(figure(fmt.Sprintf("One root, %d connections × %d values at 1s, with jobs and pages: CPU", b.nodes, h.values), "cores", h.root, atMost(0.75))))
	b.add(h.judged(figure("The same, with all scoring, compaction and roll-ups", "cores", []float64{h.rootInAll}, atMost(0.75))))
	b.add(figure("The same: peak memory", "MiB", []float64{h.rootMemory.Peak}, atMost(512)))
	b.add(worst("The same: tick to query, p99", "s", h.delay, below(3)))
	b.add(row{what: "The same: jobs scored; answers to pages", result: fmt.Sprintf("%d; %d", h.jobs, h.pages)})
	b.add(figure("The same: the load generator's CPU", "cores", h.generator, goal{}))
}

// awaitScores returns how many jobs there were, once the root has stored the scores of each, from all its nodes' rows.
func awaitScores(c *harness.Cluster, schedule *load.Schedule) int {
	const timeout = 3 * time.Minute
	unscored := map[string]*load.Job{}
	for _, job := range schedule.Jobs {
		unscored[job.ID] = job
	}
	watcher := store.Watch(c.Store())
	for began := time.Now(); len(unscored) > 0; time.Sleep(time.Second) {
		if time.Since(began) > timeout {
			harness.Failf("%d of %d jobs have no scores %s after the last one ended", len(unscored), len(schedule.Jobs), timeout)
		}
		for run, err := range harness.Must(watcher.Reader()).Runs(context.Background(), store.JobQuery{Running: new(false)}) {
			harness.Check(err)
			if job := unscored[run.ID]; job != nil && run.Scored != nil && run.Scored.End == job.End {
				checkScores(job, run.Scored)
				delete(unscored, run.ID)
			}
		}
	}
	return len(schedule.Jobs)
}

func checkScores(job *load.Job, scored *metric.Scored) {
	var digest score.Digest
	harness.Check(json.Unmarshal(scored.Digest, &digest))
	nodeHours := float64(job.Nodes) * job.End.Sub(job.Start).Hours()
	if measured := digest.MeasuredNodeHours; measured == nil || math.Abs(*measured/nodeHours-1) > 0.01 {
		harness.Failf("job %s had %.4f node-hours, and its scores are %s", job.ID, nodeHours, scored.Digest)
	}
}

// worst judges the highest repeat, for a figure that one bad stretch must not hide in.
func worst(what, unit string, repeats []float64, g goal) row {
	r := figure(what, unit, []float64{slices.Max(repeats)}, g)
	r.spread = spread(repeats)
	return r
}

func (b *bench) largeRelay() {
	h := b.holdLoad(steadyLoad{nodes: b.nodes, shape: usualNode, length: b.hold / 2, viaRelay: true})
	b.add(h.judged(figure(fmt.Sprintf("One relay, %d connections × %d values at 1s: CPU", b.nodes, h.values), "cores", h.relay, atMost(0.75))))
	b.add(worst("The same: tick to query, p99", "s", h.delay, goal{}))
	b.add(figure("The same: peak memory", "MiB", []float64{h.relayMemory.Peak}, goal{}))
	b.add(figure("The root behind it, with all compaction and roll-ups", "cores", []float64{h.rootInAll}, goal{}))
}

func (b *bench) wideNodes() {
	nodes := b.nodes * 3 / 10
	h := b.holdLoad(steadyLoad{nodes: nodes, shape: load.Shape{Interval: time.Second, CPUs: 128, Values: 3000}, length: b.hold / 2})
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
