package main

import (
	"context"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/store"
)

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
