package main

import (
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/store"
)

const (
	treeNodes   = 1000
	window      = 10 * time.Second
	treeWindows = 3

	clusterRule = `[[reduce]]
name = "memory_10s"
set = "meminfo"
window = "10s"
by = "cluster"
ops = ["min", "max", "mean"]
forward_raw = false
`
)

// reduction compares the bytes that two relays send up for like rows, when one of them reduces.
func (b *bench) reduction() {
	var trials [2]*trial
	var wires [2]*proxy
	for i, rule := range []string{"", clusterRule} {
		c := harness.StartCluster(b.bin, b.dir)
		defer c.Remove()
		wires[i] = startProxy(c.Address)
		defer wires[i].Close()
		_, relay := c.StartRelay(wires[i].Addr().String(), rule)
		trials[i] = b.startTrial(c, relay, treeNodes, load.Shape{Interval: time.Second, Sets: []string{"meminfo"}})
		defer trials[i].abandon()
	}
	raw, reduced := trials[0], trials[1]

	// The count runs from the middle of a window, and after the first ticks, which bring the schemas.
	from := max(raw.play(), reduced.play()).Add(warmUp + window/2).Truncate(window).Add(window / 2)
	to := from.Add(treeWindows * window)
	var rates [2]float64
	for _, moment := range []metric.Time{from, to} {
		time.Sleep(time.Until(moment.UTC()))
		for i, wire := range wires {
			rates[i] = float64(wire.up.Load())/to.Sub(from).Seconds() - rates[i]
		}
	}
	time.Sleep(time.Second)
	raw.drain()
	reduced.drain()
	raw.Stop()
	reduced.Stop()
	raw.checkStored()
	checkCounted(reduced.Cluster, from, to)
	b.add(ratio("From a relay of 1000 nodes, meminfo raw", "B/s", rates[:1], "reduced", rates[1:], atLeast(50)))
}

// checkCounted makes sure that the few bytes did carry every sample.
func checkCounted(c *harness.Cluster, from, to metric.Time) {
	var samples float64
	c.Scan(store.Query{Metrics: []string{metric.SamplesColumn}, From: from, To: to}, []string{"memory_10s"}, func(s *metric.Series) {
		for i := range s.Len() {
			n, _ := s.Value(i, 0).Float()
			samples += n
		}
	})
	if want := treeNodes * (treeWindows * window).Seconds(); samples != want {
		harness.Failf("the reduction counted %.0f samples of %.0f", samples, want)
	}
}
