package main

import (
	"testing"

	"strobe/metric"
)

func TestOnlyWholeTicksThatTheDaemonCountedAreMissed(t *testing.T) {
	tick := func(n int) metric.Time { return metric.Time(int64(n) * interval.Microseconds()) }
	node := tickCounts{from: tick(10), to: tick(14), values: map[metric.Time]int{tick(9): seriesPerNode, tick(10): seriesPerNode, tick(11): seriesPerNode - 3}}
	self := metric.Series{Schema: &metric.Schema{Metrics: []metric.Metric{{Name: "missed_ticks", Type: metric.Float}}}, Columns: make([]metric.Vector, 1)}
	for _, row := range [][2]int{{9, 5}, {15, 6}, {20, 50}} {
		self.Times = append(self.Times, tick(row[0]))
		self.Columns[0].Append(metric.FloatValue(float64(row[1])))
	}
	node.addMissed(&self)
	if stored, missed, lost := node.classify(); stored != 2*seriesPerNode-3 || missed != seriesPerNode || lost != seriesPerNode+3 {
		t.Errorf("%d stored, %d missed and %d lost", stored, missed, lost)
	}
}
