package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"strobe/bench/internal/harness"
	"strobe/client"
	"strobe/metric"
	"strobe/store"
)

const (
	nodes         = 10
	seriesPerNode = 10_000
	interval      = 100 * time.Millisecond
	// mostBehind allows for a node's batch and the root's commit. A root that needs longer has not kept pace.
	mostBehind = 3 * time.Second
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
func (b *bench) throughput(c *harness.Cluster) {
	var l load
	var daemons []*harness.Process
	var apps []*client.Client
	for n := range nodes {
		name := fmt.Sprint("node", n)
		daemon := startNode(c, name, fmt.Sprintf("sampling = { interval = %[1]q, only = ['app', 'strobed_samplers'] }\n"+
			"samplers.strobed_samplers.interval = %[1]q", interval))
		app := client.New(client.Options{Socket: c.Path(name)})
		defer app.Close()
		for i := range seriesPerNode / 2 {
			tags := client.Tags{"rank": strconv.Itoa(n*100 + i/50), "block": strconv.Itoa(i % 50)}
			l.counters, l.gauges = append(l.counters, app.Counter("steps", tags)), append(l.gauges, app.Gauge("residual", tags))
		}
		daemons, apps = append(daemons, daemon), append(apps, app)
	}
	l.run(2 * time.Second)
	from := metric.TimeOf(time.Now()).Truncate(interval).Add(interval)
	to := from.Add(b.length.Truncate(interval))
	l.run(b.length + 3*interval)
	for _, app := range apps {
		app.Close()
	}
	behind := catchUp(c)

	all, byNode, lastCounts := 0, map[string]*tickCounts{}, map[string]float64{}
	for n := range nodes {
		byNode[fmt.Sprint("node", n)] = &tickCounts{from: from, to: to, values: map[metric.Time]int{}}
	}
	scan(c, "app", func(s *metric.Series) {
		count, value := s.Schema.Index("count"), s.Schema.Index("value")
		for i, at := range s.Times {
			total, counts := s.Value(i, count).Float()
			if counts {
				lastCounts[s.Instance] = total
			} else if s.Value(i, value).IsNull() {
				continue
			}
			all++
			byNode[s.Node].values[at]++
		}
	})
	scan(c, "strobed_samplers", func(s *metric.Series) {
		if s.Instance == "app" {
			byNode[s.Node].addMissed(s)
		}
	})
	var stored, missed, lost, right int
	for _, t := range byNode {
		s, m, l := t.classify()
		stored, missed, lost = stored+s, missed+m, lost+l
	}
	for _, total := range lastCounts {
		if total == float64(l.rounds) {
			right++
		}
	}
	var daemonCPU time.Duration
	for _, daemon := range daemons {
		daemonCPU += daemon.CPU()
	}
	expected := nodes * seriesPerNode * int(to.Sub(from)/interval)
	fmt.Printf("%d daemons with %d series each, %s ticks, TLS, one root\n", nodes, seriesPerNode, interval)
	fmt.Printf("Values stored in %s: %d of %d, %.0f a second; all %s\n", to.Sub(from), stored, expected,
		float64(stored)/to.Sub(from).Seconds(), harness.Verdict(stored == expected))
	fmt.Printf("Never read, at ticks that a daemon counted as missed: %d; read and then lost: %d\n", missed, lost)
	fmt.Printf("The root had caught up %s after the load ended; within %s %s\n", behind.Round(interval), mostBehind, harness.Verdict(behind <= mostBehind))
	fmt.Printf("Counters with the right total: %d of %d\n", right, len(l.counters))
	fmt.Printf("CPU seconds per million values: root %.3f, Parquet included; daemons %.3f\n",
		c.Root.CPU().Seconds()/float64(all)*1e6, daemonCPU.Seconds()/float64(all)*1e6)
	if right != len(l.counters) || lost > 0 {
		harness.Failf("%d values were lost, and %d counters were stored with a wrong total", lost, len(l.counters)-right)
	}
}

// catchUp waits until the root has stored all that the nodes have read so far,
// since a daemon that is stopped waits only briefly. It returns how long that took.
func catchUp(c *harness.Cluster) time.Duration {
	const timeout = 2 * time.Minute
	began := time.Now()
	q := store.Query{From: metric.TimeOf(began).Add(2 * interval)}
	for ; ; time.Sleep(500 * time.Millisecond) {
		waited, heard := time.Since(began), map[string]bool{}
		if waited >= timeout {
			harness.Failf("the root is more than %s behind", timeout)
		}
		c.Scan(q, []string{"strobed_samplers"}, func(s *metric.Series) { heard[s.Node] = true })
		if len(heard) == nodes {
			return waited
		}
	}
}
