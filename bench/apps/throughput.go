package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"time"

	"strobe/client"
	"strobe/metric"
)

const (
	nodes         = 10
	seriesPerNode = 10_000
	interval      = 100 * time.Millisecond
)

// load is the applications of all nodes: half counters and half gauges.
type load struct {
	counters []client.Counter
	gauges   []client.Gauge
	rounds   int
}

// run gives every series a new value between each two ticks.
func (l *load) run(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); l.rounds++ {
		time.Sleep(time.Until(time.Now().Truncate(interval).Add(interval * 3 / 2)))
		for i := range l.counters {
			l.counters[i].Add(1)
			l.gauges[i].Set(rand.Float64())
		}
	}
}

// throughput sends a million values a second through the root, and counts them in its store.
func (b *bench) throughput(c *cluster) error {
	var l load
	var daemons []*exec.Cmd
	for n := range nodes {
		name := fmt.Sprint("node", n)
		daemon, err := c.startNode(name, fmt.Sprintf("sampling = { interval = %q, only = ['app'] }", interval))
		if err != nil {
			return err
		}
		app := client.New(client.Options{Socket: c.path(name)})
		defer app.Close()
		for i := range seriesPerNode / 2 {
			tags := client.Tags{"rank": strconv.Itoa(n*100 + i/50), "block": strconv.Itoa(i % 50)}
			l.counters, l.gauges = append(l.counters, app.Counter("steps", tags)), append(l.gauges, app.Gauge("residual", tags))
		}
		daemons = append(daemons, daemon)
	}
	l.run(2 * time.Second)
	from := metric.TimeOf(time.Now()).Truncate(interval).Add(interval)
	to := from.Add(b.length.Truncate(interval))
	l.run(b.length + 3*interval)
	time.Sleep(5 * interval)

	all, inWindow, lastCounts := 0, 0, map[string]float64{}
	err := c.scan(func(s *metric.Series) {
		count, value := s.Schema.Index("count"), s.Schema.Index("value")
		for i, at := range s.Times {
			total, counts := s.Value(i, count).Float()
			if counts {
				lastCounts[s.Instance] = total
			} else if s.Value(i, value).IsNull() {
				continue
			}
			if all++; at >= from && at < to {
				inWindow++
			}
		}
	})
	if err != nil {
		return err
	}
	right := 0
	for _, total := range lastCounts {
		if total == float64(l.rounds) {
			right++
		}
	}
	var daemonCPU time.Duration
	for _, daemon := range daemons {
		daemonCPU += cpuTime(daemon)
	}
	expected := nodes * seriesPerNode * int(to.Sub(from)/interval)
	fmt.Printf("%d daemons with %d series each, %s ticks, TLS, one root\n", nodes, seriesPerNode, interval)
	fmt.Printf("Values stored in %s: %d of %d, %.0f a second; all %s\n", to.Sub(from), inWindow, expected,
		float64(inWindow)/to.Sub(from).Seconds(), verdict(inWindow == expected))
	if inWindow < expected && (expected-inWindow)%seriesPerNode == 0 {
		fmt.Printf("That is %d whole ticks short, as when a daemon gets no CPU for an interval\n", (expected-inWindow)/seriesPerNode)
	}
	fmt.Printf("Counters with the right total: %d of %d\n", right, len(l.counters))
	fmt.Printf("CPU seconds per million values: root %.3f, Parquet included; daemons %.3f\n",
		cpuTime(c.root).Seconds()/float64(all)*1e6, daemonCPU.Seconds()/float64(all)*1e6)
	if right != len(l.counters) {
		return fmt.Errorf("%d counters were stored with a wrong total", len(l.counters)-right)
	}
	return nil
}
