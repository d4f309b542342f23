package main

import (
	"context"
	"errors"
	"fmt"
	"time"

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
func (b *bench) reduction() error {
	var trials [2]*trial
	var wires [2]*proxy
	for i, rule := range []string{"", clusterRule} {
		c, err := b.startCluster()
		if err != nil {
			return err
		}
		defer c.remove()
		if wires[i], err = startProxy(c.address); err != nil {
			return err
		}
		defer wires[i].Close()
		_, relay, err := c.startRelay(wires[i].Addr().String(), rule)
		if err != nil {
			return err
		}
		if trials[i], err = b.startTrial(c, relay, treeNodes, load.Shape{Interval: time.Second, Sets: []string{"meminfo"}}); err != nil {
			return err
		}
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
	if err := errors.Join(raw.drain(), reduced.drain(), raw.stop(), reduced.stop()); err != nil {
		return err
	}
	if err := errors.Join(raw.checkStored(raw.fleet), checkCounted(reduced.store(), from, to)); err != nil {
		return err
	}
	b.add(ratio("From a relay of 1000 nodes, meminfo raw", "B/s", rates[:1], "reduced", rates[1:], atLeast(50)))
	return nil
}

// checkCounted makes sure that the few bytes did carry every sample.
func checkCounted(dir string, from, to metric.Time) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	var samples float64
	for series, err := range reader.Scan(context.Background(), store.Query{Set: "memory_10s", Metrics: []string{metric.SamplesColumn}, From: from, To: to}) {
		if err != nil {
			return err
		}
		for i := range series.Len() {
			n, _ := series.Value(i, 0).Float()
			samples += n
		}
	}
	if want := treeNodes * (treeWindows * window).Seconds(); samples != want {
		return fmt.Errorf("the reduction counted %.0f samples of %.0f", samples, want)
	}
	return nil
}
