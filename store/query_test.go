package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"strobe/internal/disk/disktest"
	"strobe/metric"
	"strobe/store/internal/journal"
)

var (
	// Long names that differ at the end would defeat truncated statistics.
	someNodes     = []string{"n1", "n10", "n2", strings.Repeat("x", 100) + "a", strings.Repeat("x", 100) + "b"}
	someInstances = []string{"", "all", "cpu0", "é,\n"}
	// The last two columns differ in type between schemas.
	someColumns = map[string][]metric.Type{
		"u": {metric.Uint}, "i": {metric.Int}, "f": {metric.Float}, "s": {metric.Text}, "never": {metric.Text},
		"number": {metric.Uint, metric.Int, metric.Float}, "any": {metric.Int, metric.Text},
	}
	columnNames = []string{"u", "i", "f", "s", "never", "number", "any"}
)

func subset[T comparable](t *rapid.T, of []T, least int) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(of), least, len(of), rapid.ID).Draw(t, "subset")
}

func drawSchema(t *rapid.T) *metric.Schema {
	schema := gauges("x", subset(t, columnNames, 1)...)
	for i, m := range schema.Metrics {
		schema.Metrics[i].Type = rapid.SampledFrom(someColumns[m.Name]).Draw(t, "type")
	}
	return schema
}

func drawValue(t *rapid.T, m metric.Metric) metric.Value {
	switch {
	case m.Name == "never" || rapid.IntRange(0, 3).Draw(t, "null") == 3:
		return metric.Value{}
	case m.Type == metric.Uint:
		return metric.UintValue(rapid.OneOf(rapid.Uint64(), rapid.Uint64Min(1<<63)).Draw(t, "uint"))
	case m.Type == metric.Int:
		return metric.IntValue(rapid.Int64().Draw(t, "int"))
	case m.Type == metric.Float:
		return metric.FloatValue(rapid.Float64().Draw(t, "float"))
	}
	return metric.TextValue(rapid.StringN(0, 8, -1).Draw(t, "text"))
}

// drawTime mostly gives times close to one of two midnights.
func drawTime(t *rapid.T) metric.Time {
	return at(rapid.SampledFrom([]int{0, 0, 86400, 40000}).Draw(t, "near") + rapid.IntRange(-6, 6).Draw(t, "second"))
}

type nodeTable struct {
	node string
	metric.Table
}

func drawTable(t *rapid.T, schemas []*metric.Schema) nodeTable {
	table := metric.Table{
		Schema: rapid.SampledFrom(schemas).Draw(t, "schema"), Time: drawTime(t),
		Offset:   rapid.SampledFrom([]metric.Offset{metric.NoOffset, 0, -5, 90}).Draw(t, "offset"),
		Interval: rapid.SampledFrom([]time.Duration{time.Second, 0, 12 * time.Hour}).Draw(t, "interval"),
	}
	for _, instance := range subset(t, someInstances, 1) {
		row := table.Add(instance)
		row.Job = rapid.SampledFrom([]string{"", "7", "8"}).Draw(t, "job")
		for i, m := range table.Schema.Metrics {
			row.Set(i, drawValue(t, m))
		}
	}
	return nodeTable{rapid.SampledFrom(someNodes).Draw(t, "node"), table}
}

func drawQuery(t *rapid.T) Query {
	q := Query{Set: "x", Nodes: subset(t, someNodes, 0), Instances: subset(t, someInstances, 0), Margin: rapid.IntRange(0, 3).Draw(t, "margin")}
	q.Metrics = rapid.SliceOfN(rapid.SampledFrom(append([]string{"absent"}, columnNames...)), 0, 4).Draw(t, "metrics")
	if rapid.Bool().Draw(t, "from") {
		q.From = drawTime(t)
	}
	if rapid.Bool().Draw(t, "to") {
		q.To = drawTime(t)
	}
	return q
}

func naiveScan(tables []nodeTable, q Query) (lines []string) {
	types := map[string]metric.Type{}
	for _, t := range tables {
		for _, m := range t.Schema.Metrics {
			if old, ok := types[m.Name]; ok {
				m.Type = m.Type.Widen(old)
			}
			types[m.Name] = m.Type
		}
	}
	allows := func(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	for _, t := range tables {
		margin := time.Duration(q.Margin) * cmp.Or(t.Interval, 5*time.Minute)
		if !allows(q.Nodes, t.node) || t.Time.Add(margin) < q.From || q.To != 0 && t.Time.Add(-margin) > q.To {
			continue
		}
		for _, row := range t.Rows {
			values := map[string]string{}
			for i, m := range t.Schema.Metrics {
				if allows(q.Metrics, m.Name) {
					values[m.Name] = row.Get(i, m.Type).As(types[m.Name]).String()
				}
			}
			if allows(q.Instances, row.Instance) {
				lines = append(lines, line(t.Time, t.node, row.Instance, row.Job, t.Offset.Value().String(), values))
			}
		}
	}
	return sorted(lines)
}

// orderedScan fails unless the series have the promised order and shape.
func orderedScan(t tester, r *Reader, q Query) (lines []string) {
	t.Helper()
	var last string
	for s, err := range r.Scan(context.Background(), q) {
		check(t, err)
		if s.Len() == 0 || journal.DayOf(s.Times[0]) != journal.DayOf(s.Times[s.Len()-1]) {
			t.Fatalf("a series has the times %v", s.Times)
		}
		for i, name := range q.Metrics {
			if s.Schema.Metrics[i].Name != name || s.Columns[i].Len() != s.Len() {
				t.Fatalf("column %d is not %s, or has the wrong length", i, name)
			}
		}
		for i, when := range s.Times {
			key := strings.Join([]string{when.String()[:10], s.Node, s.Instance, when.String()}, "\x00")
			if key < last {
				t.Fatalf("%q comes after %q", key, last)
			}
			last, lines = key, append(lines, seriesLine(s, i))
		}
	}
	return sorted(lines)
}

func TestScanAgreesWithNaiveReference(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		schemas := []*metric.Schema{drawSchema(t), drawSchema(t), drawSchema(t)}
		d := disktest.New()
		var tables []nodeTable
		// Rows end up in Parquet files, in segments kept for CSV, and in the live journal.
		for life, format := range []Format{Parquet, CSV, Parquet, Parquet} {
			w := mustOpen(t, d, slowConfig(format))
			for range rapid.IntRange(0, 10).Draw(t, "tables") {
				table := drawTable(t, schemas)
				tables = append(tables, table)
				p, b := producer(table.node, fmt.Sprint(len(tables)), 0), &metric.Batch{First: 1, Last: 1, Tables: []metric.Table{table.Table}, Final: true}
				check(t, w.Append(context.Background(), p, b, func(uint64) {}))
			}
			if life < 3 {
				check(t, closeWriter(w))
			} else {
				put(t, w, producer("n1", "last", 0), &metric.Batch{First: 1, Last: 1})
				d = abandon(w, d)
			}
		}
		r := mustRead(t, d)
		for _, q := range []Query{{Set: "x"}, drawQuery(t), drawQuery(t), drawQuery(t), drawQuery(t)} {
			wantLines(t, fmt.Sprintf("%+v", q), orderedScan(t, r, q), naiveScan(tables, q))
		}
	})
}

func TestScanAcrossPages(t *testing.T) {
	t.Parallel()
	const ticks, filler = 9000, 80
	schema := gauges("x", "u", "s", "f")
	schema.Metrics[1].Type, schema.Metrics[2].Type = metric.Text, metric.Float
	for i := range filler {
		schema.Metrics = append(schema.Metrics, gauges("x", fmt.Sprint("empty", i)).Metrics...)
	}
	d, random := disktest.New(), seeded(1)
	w := mustOpen(t, d, slowConfig())
	want := map[string][]string{}
	for _, node := range someNodes[1:] {
		b := &metric.Batch{First: 1, Last: 1}
		for _, second := range random.Perm(ticks) {
			table := metric.Table{Schema: schema, Time: at(second), Interval: time.Second}
			row, values := table.Add(""), map[string]string{}
			for i, value := range []metric.Value{metric.UintValue(random.Uint64()), metric.TextValue(fmt.Sprint("t", second)), metric.FloatValue(random.Float64())} {
				if second < ticks-1500 && random.IntN(50) > 0 {
					row.Set(i, value)
					values[schema.Metrics[i].Name] = value.String()
				}
			}
			b.Tables, want[node] = append(b.Tables, table), append(want[node], line(table.Time, node, "", "", "0", values))
		}
		put(t, w, producer(node, "a", 0), b)
	}
	check(t, closeWriter(w))

	for name, content := range d.Files("parquet/") {
		file, err := parquet.OpenFile(strings.NewReader(content), int64(len(content)))
		check(t, err)
		if pages := len(file.OffsetIndexes()[5].PageLocations); pages < 2 {
			t.Fatalf("%s has %d pages, too few for this test", name, pages)
		}
	}
	r := mustRead(t, d)
	for node, lines := range want {
		q := Query{Set: "x", Metrics: []string{"f", "empty7", "s", "u"}, Nodes: []string{node}, From: at(1000)}
		wantLines(t, node, scanLines(t, r, q), sorted(lines)[1000:])
	}
}

func TestScanEnds(t *testing.T) {
	r := mustRead(t, crashedStore(t))
	for _, err := range r.Scan(t.Context(), Query{Set: "load"}) {
		check(t, err)
		break // the runtime panics if another series follows
	}
	wantLines(t, "unknown set", scanLines(t, r, Query{Set: "../load"}), nil)
	if got := scanLines(t, r, Query{Set: "load", From: at(2), To: math.MaxInt64, Margin: math.MaxInt}); len(got) != 3 {
		t.Errorf("with the widest bounds, got %q", got)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range r.Scan(ended, Query{Set: "load"}) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v after cancellation", err)
		}
	}
	defer func() {
		if cause := recover(); cause != "the caller's" {
			t.Errorf("a panic in the loop became %v", cause)
		}
	}()
	for _, err := range r.Scan(t.Context(), Query{Set: "load"}) {
		check(t, err)
		panic("the caller's")
	}
}
