package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
)

// busyNodes makes up the rows of busy nodes. Of a set's columns half never
// move, as in the kernel's files, and the others do by steps of many sizes.
type busyNodes struct {
	tables []metric.Table
	names  []string
	totals [][]uint64
	random *rand.PCG
}

type setShape struct {
	name               string
	instances, columns int
	kind               metric.Kind
	// scale is the source's unit, and bits the size of a lively column's steps.
	scale uint64
	bits  int
}

// usualSets has 400 values.
var usualSets = []setShape{
	{"cpu", 17, 10, metric.Counter, 10, 4}, {"meminfo", 1, 56, metric.Gauge, 4096, 9},
	{"vmstat", 1, 110, metric.Counter, 1, 9}, {"netdev", 4, 16, metric.Counter, 1, 12},
}

func newBusyNodes(nodes int, interval time.Duration, shapes []setShape) *busyNodes {
	n := &busyNodes{random: rand.NewPCG(1, 2)}
	values := 0
	for _, shape := range shapes {
		table := metric.Table{Schema: &metric.Schema{Set: shape.name}, Interval: interval}
		for i := range shape.columns {
			table.Schema.Metrics = append(table.Schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: shape.kind})
		}
		for i := range shape.instances {
			row := table.Add(strings.Replace(fmt.Sprint("cpu", i-1), "cpu-1", "all", 1))
			for column := range shape.columns {
				row.SetUint(column, 0)
			}
		}
		n.tables, values = append(n.tables, table), values+shape.instances*shape.columns
	}
	for node := range nodes {
		totals := make([]uint64, values)
		for i := range totals {
			if i%4 != 3 {
				totals[i] = n.random.Uint64() >> 36 << 12
			}
		}
		n.names, n.totals = append(n.names, fmt.Sprintf("n%05d", node)), append(n.totals, totals)
	}
	return n
}

func (n *busyNodes) append(b *testing.B, w *Writer, shapes []setShape, from, ticks int) {
	batch := &metric.Batch{Tables: n.tables}
	for tick := from; tick < from+ticks; tick++ {
		batch.First, batch.Last = uint64(tick+1), uint64(tick+1)
		for node, name := range n.names {
			totals := n.totals[node]
			for i, shape := range shapes {
				t := &n.tables[i]
				t.Time, t.Offset = midnight.Add(time.Duration(tick)*t.Interval), metric.Offset(100+n.random.Uint64()%100)
				for r := range t.Rows {
					noise := n.random.Uint64()
					for column := 0; column < shape.columns; column += 2 {
						noise = noise*6364136223846793005 + 1442695040888963407
						bits := max(1, shape.bits-column%8)
						totals[column] += noise >> (64 - bits) * shape.scale
						if shape.kind == metric.Gauge {
							totals[column] -= shape.scale << (bits - 1)
						}
					}
					t.Rows[r].Job, totals = "4211", totals[copy(t.Rows[r].Bits, totals):]
				}
			}
			check(b, w.Append(context.Background(), metric.Producer{Node: name, Epoch: "e", Started: midnight}, batch, func(uint64) {}))
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func bytesIn(b *testing.B, dir, part string) (bytes int64) {
	parts, err := Sizes(dir)
	check(b, err)
	for _, usage := range parts {
		if strings.HasPrefix(usage.Part, part) {
			bytes += usage.Bytes
		}
	}
	return bytes
}

// BenchmarkWritePath runs from Append to the end of compaction and roll-ups.
// Making up the rows is counted too.
func BenchmarkWritePath(b *testing.B) {
	const values = 240_000_000
	for _, format := range []Format{Parquet, CSV} {
		for _, nodes := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", format, nodes), func(b *testing.B) {
				for b.Loop() {
					dir, load, before := b.TempDir(), newBusyNodes(nodes, time.Second, usualSets), cpuTime(b)
					share := map[Format]int{Parquet: values, CSV: values / 4}[format]
					if testing.Short() {
						share /= 3
					}
					w := mustOpen(b, disk.OS(dir), slowConfig(format))
					load.append(b, w, usualSets, 0, share/400/nodes)
					check(b, w.Close(b.Context()))
					archived := cpuTime(b)
					check(b, Compact(b.Context(), dir, nil, quiet))
					b.ReportMetric(float64(archived-before)/float64(share), "archive-cpu-ns/value")
					b.ReportMetric(float64(cpuTime(b)-archived)/float64(share), "compact-cpu-ns/value")
					b.ReportMetric(float64(bytesIn(b, dir, string(format)))/float64(share), "bytes/value")
					b.ReportMetric(float64(bytesIn(b, dir, "rollups"))/float64(share), "rollup-bytes/value")
				}
			})
		}
	}
}

func compactedStore(b *testing.B, nodes, ticks int, interval time.Duration, shapes []setShape) string {
	dir := b.TempDir()
	w := mustOpen(b, disk.OS(dir), slowConfig())
	newBusyNodes(nodes, interval, shapes).append(b, w, shapes, 0, ticks)
	check(b, w.Close(b.Context()))
	check(b, Compact(b.Context(), dir, nil, quiet))
	return dir
}

func benchmarkQuery(b *testing.B, dir string, next func() Query, wantRows int) {
	before := cpuTime(b)
	for b.Loop() {
		rows := 0
		for s, err := range mustRead(b, disk.OS(dir)).Scan(b.Context(), next()) {
			check(b, err)
			rows += s.Len()
		}
		if rows != wantRows {
			b.Fatalf("got %d rows, want %d", rows, wantRows)
		}
	}
	b.ReportMetric(float64(cpuTime(b)-before)/1e6/float64(b.N), "cpu-ms/op")
}

// BenchmarkJobQuery reads jobs of 16 nodes and half an hour, at random times, from stores of several sizes.
func BenchmarkJobQuery(b *testing.B) {
	shapes := []setShape{{"cpu", 5, 10, metric.Counter, 10, 4}}
	for _, size := range []struct{ nodes, hours int }{{64, 1}, {640, 1}, {64, 10}, {64, 24}} {
		b.Run(fmt.Sprintf("%dnodes-%dh", size.nodes, size.hours), func(b *testing.B) {
			q, random := Query{Set: "cpu"}, seeded(1)
			for node := range 16 {
				q.Nodes = append(q.Nodes, fmt.Sprintf("n%05d", 20+node))
			}
			dir := compactedStore(b, size.nodes, size.hours*3600, time.Second, shapes)
			benchmarkQuery(b, dir, func() Query {
				start := random.IntN(size.hours*3600 - 1800)
				q.From, q.To = at(start), at(start+1799)
				return q
			}, 16*5*1800)
			b.ReportMetric(float64(bytesIn(b, dir, "parquet"))/float64(size.nodes*size.hours*3600*5*10), "bytes/value")
		})
	}
}

// BenchmarkHeatmap reads one metric of one instance among 17, on 10,000 nodes for a day.
func BenchmarkHeatmap(b *testing.B) {
	shapes := []setShape{{"cpu", 17, 2, metric.Counter, 10, 4}}
	dir := compactedStore(b, 10_000, 144, 10*time.Minute, shapes)
	q := Query{Set: "cpu", Metrics: []string{"m0"}, Instances: []string{"all"}, Resolution: 10 * time.Minute}
	benchmarkQuery(b, dir, func() Query { return q }, 10_000*144)
}
