package store

import (
	"fmt"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// BenchmarkOpenReader opens a store whose live segment is full, which a command
// pays for before any answer. The rows are 400 values from each of 10,000 nodes.
func BenchmarkOpenReader(b *testing.B) {
	dir, random := disk.OS(b.TempDir()), seeded(1)
	check(b, closeWriter(mustOpen(b, dir, slowConfig())))
	schemas := make([]*metric.Schema, 5)
	for i := range schemas {
		schemas[i] = gauges(fmt.Sprint("set", i))
		for column := range 80 {
			schemas[i].Metrics = append(schemas[i].Metrics, metric.Metric{Name: fmt.Sprint("m", column), Kind: metric.Gauge})
		}
	}
	var segment journal.Encoder
	var data []byte
	for n := 0; !segment.Full(); n++ {
		p, second := producer(fmt.Sprint("n", n%10000), "e", 0), n/10000
		for _, schema := range schemas {
			t := metric.Table{Schema: schema, Time: at(second), Interval: time.Second}
			row := t.Add("")
			for column := range schema.Metrics {
				row.SetUint(column, random.Uint64N(1+uint64(column%2)<<12))
			}
			check(b, segment.AddTable(p.Node, &t))
		}
		segment.AddPosition(journal.Position{Producer: p, Seq: uint64(second + 1), LastTime: at(second)})
		if n%200 == 0 {
			record, _ := segment.TakeRecord(nil)
			data = append(data, record...)
		}
	}
	check(b, disk.WriteFile(dir, journal.Name(1), data))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if r := mustRead(b, dir); len(r.Sets()) != len(schemas) {
			b.Fatalf("got the sets %q", r.Sets())
		}
	}
}
