package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/store"
)

// warmUp lets a sampler connect and its buffers reach their size.
const warmUp = 3 * time.Second

// periods is a stretch of time in equal parts.
type periods struct {
	begin  metric.Time
	length time.Duration
	count  int
}

// nodeRepeats begin an eighth of a tick after strobed's, when no program runs.
func (b *bench) nodeRepeats(interval, length time.Duration) periods {
	begin := metric.TimeOf(time.Now()).Add(warmUp).Truncate(interval).Add(interval / 8)
	return periods{begin, max(time.Second, length.Truncate(time.Second)), b.repeats}
}

func (r periods) start(repeat int) metric.Time {
	return r.begin.Add(time.Duration(repeat) * r.length)
}

// at returns the repeat that a moment lies in, if any.
func (r periods) at(t metric.Time) (repeat int, ok bool) {
	return int(t.Sub(r.begin) / r.length), t >= r.begin && t < r.start(r.count)
}

// cpuPerTick waits for the repeats to pass, and returns each process's microseconds in each.
func (r periods) cpuPerTick(interval time.Duration, processes ...*harness.Process) [][]float64 {
	micros, before := make([][]float64, len(processes)), make([]time.Duration, len(processes))
	for repeat := range r.count + 1 {
		time.Sleep(time.Until(r.start(repeat).UTC()))
		for i, p := range processes {
			used := p.CPU()
			if repeat > 0 {
				micros[i] = append(micros[i], float64((used-before[i]).Microseconds())/float64(r.length/interval))
			}
			before[i] = used
		}
	}
	return micros
}

// storedPercent compares the readings with a whole one of each basic set at each tick.
func (r periods) storedPercent(interval time.Duration, readings []metric.Time) []float64 {
	counts := make([]float64, r.count)
	for _, t := range readings {
		if repeat, ok := r.at(t); ok {
			counts[repeat]++
		}
	}
	for i := range counts {
		counts[i] = 100 * counts[i] / float64(r.length/interval) / float64(len(load.BasicSets))
	}
	return counts
}

func (b *bench) nodeAt100ms() {
	b.nodeBesideLDMS(100*time.Millisecond, b.length, atMost(0.5), goal{})
}

// nodeAt1s also measures a node of a crowded aggregator, which has to wake again to send.
func (b *bench) nodeAt1s() {
	inStep := func() { b.nodeBesideLDMS(time.Second, 2*b.length, atMost(0.65), goal{}) }
	outOfStep := func() {
		b.nodeBesideLDMS(time.Second, 2*b.length, atMost(0.65), goal{}, "aggregator.in_step_nodes = 0")
	}
	harness.Check(harness.Try(inStep), harness.Try(outOfStep))
}

func (b *bench) nodeAt10ms() {
	b.nodeBesideLDMS(10*time.Millisecond, b.length/3, below(1), atLeast(99))
}

// nodeBesideLDMS runs both at once, since the machine's noise changes by the
// second, and half a tick apart, since a shared tick would warm the caches.
func (b *bench) nodeBesideLDMS(interval, length time.Duration, cpuGoal, storedGoal goal, rootLines ...string) {
	c := harness.StartCluster(b.bin, b.dir, rootLines...)
	defer c.Remove()
	node := startBasicNode(c, "node", "/", interval, c.Address)
	measured := []*harness.Process{node}
	var peer *ldms
	if b.ldmsd != "" {
		peer = b.startLDMS(1, interval, interval/2, interval/4)
		defer peer.Remove()
		measured = append(measured, peer.samplers[0])
	}
	repeats := b.nodeRepeats(interval, length)
	cpu := append(repeats.cpuPerTick(interval, measured...), nil)
	time.Sleep(2 * interval) // for ldmsd's aggregator to pull the last tick

	var theirs []float64
	if peer != nil {
		var readings []metric.Time
		for _, row := range peer.stored() {
			readings = append(readings, row.time)
		}
		theirs = repeats.storedPercent(interval, readings)
	}
	stored := readNode(c, "node")
	setting := interval.String()
	if len(rootLines) > 0 {
		setting += ", sending out of step"
	}
	b.add(ratio("Node CPU for each tick, at "+setting, "µs", cpu[0], "ldmsd", cpu[1], cpuGoal))
	b.add(figure("Ticks stored, at "+setting, "%", repeats.storedPercent(interval, stored.readings), storedGoal).beside("ldmsd", "%", theirs))
}

// nodeBesideReading compares strobed with a C program that only reads the same files.
func (b *bench) nodeBesideReading() {
	const interval = 100 * time.Millisecond
	program := b.compile("baseline")
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	wire := startProxy(c.Address)
	defer wire.Close()
	var wakeUps bytes.Buffer
	cmd := exec.Command(program, strconv.FormatInt(interval.Microseconds(), 10), strconv.FormatInt(interval.Microseconds()/2, 10))
	cmd.Stdout = &wakeUps
	node := startBasicNode(c, "node", "/", interval, wire.Addr().String())
	baseline := c.Start("baseline", cmd)
	repeats := b.nodeRepeats(interval, b.length/2)
	cpu := repeats.cpuPerTick(interval, node, baseline)
	stored := readNode(c, "node")
	baselineOffsets := map[metric.Time]float64{}
	for wakeUps.Len() > 0 {
		var tick, late int64
		if _, err := fmt.Fscanln(&wakeUps, &tick, &late); err != nil {
			harness.Failf("the baseline's output: %w", err)
		}
		baselineOffsets[metric.Time(tick)] = float64(late)
	}
	ours := repeats.medians(stored.offsets)
	theirs := repeats.medians(baselineOffsets)
	b.add(ratio("Node CPU for each tick, at 100ms", "µs", cpu[0], "reading alone", cpu[1], atMost(1.25)))
	b.add(ratio("Median wake-up after the tick", "µs", ours, "reading alone", theirs, atMost(2)))
	b.add(figure("On the wire for each value, idle node", "B", []float64{float64(wire.up.Load()+wire.down.Load()) / float64(stored.values)}, atMost(1)))
}

func (r periods) medians(byTick map[metric.Time]float64) (medians []float64) {
	values := make([][]float64, r.count)
	for tick, value := range byTick {
		if repeat, ok := r.at(tick); ok {
			values[repeat] = append(values[repeat], value)
		}
	}
	for repeat := range values {
		if len(values[repeat]) == 0 {
			harness.Failf("repeat %d has no ticks", repeat+1)
		}
		medians = append(medians, harness.Median(values[repeat]))
	}
	return medians
}

// storedNode is what a store has of a strobed.
type storedNode struct {
	// values counts those that are not null.
	values uint64
	// readings has the tick of each table, and offsets those of the set that is read first.
	readings []metric.Time
	offsets  map[metric.Time]float64
}

// startBasicNode starts a strobed that reads the basic sets under root.
func startBasicNode(c *harness.Cluster, name, root string, interval time.Duration, upstream string) *harness.Process {
	return c.StartNode(name, root, upstream, fmt.Sprintf(`sampling = { interval = %q, only = ["%s"] }`, interval, strings.Join(load.BasicSets, `", "`)))
}

// readNode stops the cluster first.
func readNode(c *harness.Cluster, name string) storedNode {
	c.Stop()
	n := storedNode{offsets: map[metric.Time]float64{}}
	type tableKey struct {
		set  string
		tick metric.Time
	}
	var stored load.Checksum
	seen := map[tableKey]bool{}
	c.Scan(store.Query{Nodes: []string{name}}, load.BasicSets, func(s *metric.Series) {
		for i, tick := range s.Times {
			if key := (tableKey{s.Schema.Set, tick}); !seen[key] {
				seen[key], n.readings = true, append(n.readings, tick)
			}
			if s.Schema.Set == "cpu" {
				n.offsets[tick] = float64(s.Offsets[i])
			}
		}
		stored.AddSeries(s)
	})
	n.values = stored.Values
	if n.values == 0 {
		harness.Failf("nothing of %s was stored", name)
	}
	return n
}

// probeDelay queries a store again and again for some of the nodes' new rows. It
// returns, for each repeat, the 99th percentile of the seconds from a tick until
// the end of the first query that showed it.
func probeDelay(dir string, nodes int, repeats periods) (p99 []float64) {
	const probed, pause, timeout = 100, 250 * time.Millisecond, time.Minute
	end := repeats.start(repeats.count).Add(-time.Second)
	query, next := store.Query{Set: "loadavg", To: end}, map[string]metric.Time{}
	for i := range min(probed, nodes) {
		name := load.NodeName((i+1)*nodes/min(probed, nodes) - 1)
		query.Nodes, next[name] = append(query.Nodes, name), repeats.begin
	}
	watcher, delays := store.Watch(dir), make([][]float64, repeats.count)
	for query.From = repeats.begin; query.From <= end; time.Sleep(pause) {
		reader := harness.Must(watcher.Reader())
		if time.Since(end.UTC()) > timeout {
			harness.Failf("rows that were sent do not show in queries")
		}
		var shown []metric.Time
		for series, err := range reader.Scan(context.Background(), query) {
			harness.Check(err)
			for _, tick := range series.Times {
				if tick >= next[series.Node] {
					shown, next[series.Node] = append(shown, tick), tick.Add(time.Second)
				}
			}
		}
		for _, tick := range shown {
			repeat, _ := repeats.at(tick)
			delays[repeat] = append(delays[repeat], time.Since(tick.UTC()).Seconds())
		}
		query.From = metric.MaxTime
		for _, tick := range next {
			query.From = min(query.From, tick)
		}
	}
	for _, repeat := range delays {
		p99 = append(p99, percentile(repeat, 99))
	}
	return p99
}
