package rowcodec

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

func schemaOf(types ...metric.Type) *metric.Schema {
	s := &metric.Schema{Set: "s"}
	for i, typ := range types {
		s.Metrics = append(s.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge, Type: typ})
	}
	return s
}

func drawTable(t *rapid.T, schema *metric.Schema) *metric.Table {
	table := &metric.Table{
		Schema: schema, Interval: time.Second,
		Time:   metric.Time(rapid.Int64Range(0, int64(metric.MaxTime)).Draw(t, "time")),
		Offset: rapid.SampledFrom([]metric.Offset{metric.NoOffset, 0, 87, -3e6}).Draw(t, "offset"),
	}
	number := rapid.OneOf(rapid.Uint64(), rapid.SampledFrom([]uint64{0, 10, 1024, 1 << 63, math.MaxUint64}))
	for _, instance := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"", "a", "b", "é"}), rapid.ID).Draw(t, "instances") {
		row := table.Add(instance)
		row.Job = rapid.SampledFrom([]string{"", "7", "8"}).Draw(t, "job")
		for i, m := range schema.Metrics {
			switch {
			case rapid.IntRange(0, 3).Draw(t, "null") == 0:
			case m.Type == metric.Text:
				row.Set(i, metric.TextValue(rapid.SampledFrom([]string{"x", "y\n"}).Draw(t, "text")))
			case m.Type == metric.Float:
				row.Set(i, metric.FloatValue(rapid.Float64().Draw(t, "float")))
			default:
				row.SetUint(i, number.Draw(t, "number"))
			}
		}
	}
	return table
}

func describe(t *metric.Table) string {
	text := fmt.Sprintln(t.Time, t.Offset)
	for _, row := range t.Rows {
		text += fmt.Sprintf("%q %q", row.Instance, row.Job)
		for i, m := range t.Schema.Metrics {
			text += fmt.Sprintf(" %q", row.Get(i, m.Type))
		}
	}
	return text
}

func decodeAll(t interface{ Fatal(...any) }, d *Decoder, data []byte) *metric.Table {
	r := NewReader(data)
	table, err := d.Decode(&r)
	if err != nil || r.Len() != 0 {
		t.Fatal(err, " with bytes left: ", r.Len())
	}
	return table
}

func TestRoundTripFromAnyContext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schema := schemaOf(rapid.SliceOfN(rapid.SampledFrom([]metric.Type{metric.Uint, metric.Int, metric.Float, metric.Text}), 1, 20).Draw(t, "types")...)
		encoder, decoder := NewEncoder(schema, time.Second), NewDecoder(schema, time.Second)
		for range 8 {
			want := drawTable(t, schema)
			data, err := encoder.Append(nil, want)
			if err != nil {
				t.Fatal(err)
			}
			if got := decodeAll(t, decoder, data); describe(got) != describe(want) {
				t.Fatalf("got %s\nwant %s", describe(got), describe(want))
			}
			switch rapid.IntRange(0, 2).Draw(t, "next") {
			case 1:
				context, _ := NewEncoder(schema, time.Second).Append(nil, decoder.Last())
				decoder = NewDecoder(schema, time.Second)
				decodeAll(t, decoder, context)
			case 2:
				encoder = NewEncoder(schema, time.Second)
				decoder.Restart(time.Second)
			}
		}
	})
}

func TestRefusedTableLeavesTheStreamIntact(t *testing.T) {
	schema := schemaOf(metric.Uint, metric.Float)
	encoder, decoder := NewEncoder(schema, 0), NewDecoder(schema, 0)
	for want, spoil := range map[string]func(*metric.Table){
		"two rows for instance": func(t *metric.Table) { t.Add("a") },
		"not a finite number":   func(t *metric.Table) { t.Rows[0].SetUint(1, math.Float64bits(math.NaN())) },
		"job ID":                func(t *metric.Table) { t.Rows[0].Job = "a b" },
		"out of range":          func(t *metric.Table) { t.Time = -1 },
		"not UTF-8":             func(t *metric.Table) { t.Rows[0].Instance = "\xff" },
		"65537 rows": func(t *metric.Table) {
			for i := range metric.MaxRows {
				t.Add(fmt.Sprint(i))
			}
		},
	} {
		good := &metric.Table{Schema: schema, Time: metric.Time(len(want))}
		good.Add("a").SetUint(0, uint64(len(want)))
		bad := new(metric.Table)
		bad.CopyFrom(good)
		spoil(bad)
		if data, err := encoder.Append(nil, bad); err == nil || len(data) > 0 || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v and %d bytes", want, err, len(data))
		}
		data, _ := encoder.Append(nil, good)
		if got := decodeAll(t, decoder, data); describe(got) != describe(good) {
			t.Errorf("after %q: got %s", want, describe(got))
		}
	}
}

// These bytes are on users' disks and wires, so they may never change.
func TestEncodingIsAsDocumented(t *testing.T) {
	schema := schemaOf(metric.Uint, metric.Uint, metric.Uint)
	encoder := NewEncoder(schema, time.Millisecond)
	table := &metric.Table{Schema: schema, Time: 1000, Offset: 5}
	row := table.Add("a")
	row.SetUint(0, 20)
	row.SetUint(2, 2048)
	data, _ := encoder.Append(nil, table)
	table.Time, row.Job = 2000, "7"
	row.SetUint(0, 19)
	data, _ = encoder.Append(data, table)
	want := "\x00\x0b\x02\x00\x01a\x06\x05\x05\x11\x12" + "\x00\x0b\x00\x05\x017\x01\x04"
	if string(data) != want {
		t.Errorf("got %q, want %q", data, want)
	}
}

func TestSchemaCache(t *testing.T) {
	want := &metric.Schema{Set: "s", Metrics: []metric.Metric{
		{Name: "a_ms", Kind: metric.Counter, Unit: "ms", Help: "Help", Slack: 9}, {Name: "b", Kind: metric.Gauge, Type: metric.Text},
	}}
	var cache SchemaCache
	first, err := cache.Parse(AppendSchema(nil, want))
	second, _ := cache.Parse(AppendSchema(nil, want))
	if err != nil || !reflect.DeepEqual(first, want) || first != second {
		t.Errorf("got %+v and %+v, %v", first, second, err)
	}
	want.Set = "../../etc"
	if _, err := cache.Parse(AppendSchema(nil, want)); err == nil {
		t.Error("a path was accepted as a set's name")
	}
}

// A root limits each node's memory by the rows that its tables have now.
func TestATableThatShrinksGivesItsMemoryBack(t *testing.T) {
	schema := schemaOf(metric.Uint)
	encoder, decoder := NewEncoder(schema, time.Second), NewDecoder(schema, time.Second)
	for _, rows := range []int{1, 1000, 2} {
		table := &metric.Table{Schema: schema, Interval: time.Second}
		for i := range rows {
			table.Add(fmt.Sprint(i))
		}
		decodeAll(t, decoder, testenv.Must(encoder.Append(nil, table)))
	}
	if kept := cap(decoder.free) + cap(decoder.spare) + cap(decoder.last.Rows); kept > 50 {
		t.Errorf("a table of 2 rows keeps the memory of %d", kept)
	}
}
