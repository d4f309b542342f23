package store

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"strobe/internal/disk/disktest"
	"strobe/metric"
	"strobe/store/internal/rollup"
)

var mixed = &metric.Schema{Set: "mixed", Metrics: []metric.Metric{
	{Name: "level", Kind: metric.Gauge, Type: metric.Int},
	{Name: "total", Kind: metric.Counter},
	{Name: "state", Kind: metric.Gauge, Type: metric.Text},
}}

// history is one node's tables of set mixed, in order. They cross midnight,
// and have nulls, resets and jobs.
func history(random *rand.Rand, step, ticks int) (tables []metric.Table) {
	totals := [2]uint64{1 << 60, 5}
	for i := range ticks {
		t := metric.Table{Schema: mixed, Time: at((i - ticks/2) * step), Offset: metric.Offset(random.IntN(900)), Interval: time.Duration(step) * time.Second}
		for n, instance := range []string{"all", "cpu0"} {
			row := t.Add(instance)
			totals[n] += random.Uint64N(1e6)
			if random.IntN(40) == 0 {
				totals[n] = random.Uint64N(10)
			}
			row.Job = []string{"7", "", "8"}[i/17%3]
			for column, value := range []metric.Value{metric.IntValue(random.Int64N(200) - 100), metric.UintValue(totals[n]), metric.TextValue(fmt.Sprint("s", i))} {
				if random.IntN(6) > 0 {
					row.Set(column, value)
				}
			}
		}
		tables = append(tables, t)
	}
	return tables
}

// windowRow is a rolled-up row of set mixed. NaN is null.
type windowRow struct {
	key string
	// numbers are the level's mean, low and high, and the total's low and high rate.
	numbers [5]float64
}

func windowKey(node, instance string, end, lastAt metric.Time, job string, total, state metric.Value) string {
	return fmt.Sprint(node, "|", instance, "|", end, "|", lastAt, "|", job, "|", total, "|", state)
}

// naiveRollUp works from all of a node's tables at once.
func naiveRollUp(node string, tables []metric.Table, window time.Duration) (rows []windowRow) {
	for n, instance := range []string{"all", "cpu0"} {
		var tracker metric.CounterTracker
		for rest := tables; len(rest) > 0; {
			end, job := rollup.End(rest[0].Time, window), rest[0].Rows[n].Job
			var levels, rates []float64
			var total, state metric.Value
			var lastAt metric.Time
			for ; len(rest) > 0 && rest[0].Time <= end; rest = rest[1:] {
				row := &rest[0].Rows[n]
				lastAt = rest[0].Time.At(rest[0].Offset)
				if row.Job != job {
					job = ""
				}
				if x, ok := row.Get(0, metric.Int).Float(); ok {
					levels = append(levels, x)
				}
				if increase, ok := tracker.Observe(lastAt, row.Get(1, metric.Uint)); ok {
					rates = append(rates, increase.Rate())
				}
				if row.Known[1] {
					total = row.Get(1, metric.Uint)
				}
				if row.Known[2] {
					state = row.Get(2, metric.Text)
				}
			}
			nan := math.NaN()
			row := windowRow{windowKey(node, instance, end, lastAt, job, total, state), [5]float64{nan, nan, nan, nan, nan}}
			if len(levels) > 0 {
				row.numbers[0], row.numbers[1], row.numbers[2] = 0, slices.Min(levels), slices.Max(levels)
				for _, x := range levels {
					row.numbers[0] += x / float64(len(levels))
				}
			}
			if len(rates) > 0 {
				row.numbers[3], row.numbers[4] = slices.Min(rates), slices.Max(rates)
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func scanWindows(t tester, r *Reader, q Query, window time.Duration) (rows []windowRow) {
	t.Helper()
	number := func(v *metric.Vector, i int) float64 {
		if x, ok := v.Get(i, metric.Float).Float(); ok {
			return x
		}
		return math.NaN()
	}
	q.Set, q.Extremes = mixed.Set, true
	for s, err := range r.Scan(context.Background(), q) {
		check(t, err)
		if !s.RolledUp || s.Interval != window {
			t.Fatalf("got rows with interval %s, rolled up %t; want windows of %s", s.Interval, s.RolledUp, window)
		}
		for i := range s.Len() {
			rows = append(rows, windowRow{
				windowKey(s.Node, s.Instance, s.Times[i], s.At(i), s.Jobs[i], s.Value(i, 1), s.Value(i, 2)),
				[5]float64{number(&s.Columns[0], i), number(&s.Lows[0], i), number(&s.Highs[0], i), number(&s.Lows[1], i), number(&s.Highs[1], i)},
			})
		}
	}
	return rows
}

// wantWindows compares the first few numbers of each row.
func wantWindows(t tester, what string, got, want []windowRow, numbers int) {
	t.Helper()
	keys := func(rows []windowRow) (keys []string) {
		slices.SortFunc(rows, func(a, b windowRow) int { return slices.Compare([]string{a.key}, []string{b.key}) })
		for _, row := range rows {
			keys = append(keys, row.key)
		}
		return keys
	}
	wantLines(t, what, keys(got), keys(want))
	for i := range got {
		for n, x := range got[i].numbers[:numbers] {
			if y := want[i].numbers[n]; math.IsNaN(x) != math.IsNaN(y) || math.Abs(x-y) > 1e-6*max(1, math.Abs(y)) {
				t.Fatalf("%s: %s has %v, want %v", what, got[i].key, got[i].numbers, want[i].numbers)
			}
		}
	}
}

// archiveTables adds a segment with each node's tables, and leaves the store closed.
func archiveTables(t tester, d *disktest.Disk, config Config, tables map[string][]metric.Table) {
	t.Helper()
	w := mustOpen(t, d, config)
	appendTables(t, w, tables)
	check(t, closeWriter(w))
}

func appendTables(t tester, w *Writer, tables map[string][]metric.Table) {
	t.Helper()
	for node, some := range tables {
		p := producer(node, "e", 0)
		seq := w.Durable(p) + 1
		check(t, w.Append(context.Background(), p, &metric.Batch{First: seq, Last: seq, Tables: some}, func(uint64) {}))
	}
}

func compactAll(t tester, d *disktest.Disk, config Config) {
	t.Helper()
	w := mustOpen(t, d, config)
	check(t, w.compact(context.Background()))
	check(t, closeWriter(w))
}

func TestRollUpsAgreeWithNaiveReference(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		random, d := seeded(seed), disktest.New()
		// With no nulls for long, the look back for the first rate of a day always finds its reading.
		tables := map[string][]metric.Table{"n1": history(random, 7, 1200), "n2": history(random, 45, 300)}
		const pieces = 9
		order, late := random.Perm(pieces), seed%2 == 1
		if !late {
			slices.Sort(order)
		}
		for i, piece := range order {
			some := map[string][]metric.Table{}
			for node, all := range tables {
				some[node] = all[len(all)*piece/pieces : len(all)*(piece+1)/pieces]
			}
			if i == pieces-1 { // the last stays in the journal
				w := mustOpen(t, d, slowConfig())
				appendTables(t, w, some)
				put(t, w, producer("idle", "e", 0), &metric.Batch{First: 1, Last: 1})
				d = abandon(w, d)
				continue
			}
			archiveTables(t, d, slowConfig(), some)
			if random.IntN(3) == 0 {
				compactAll(t, d, slowConfig())
			}
		}
		for _, stage := range []string{"in part", "wholly"} {
			for _, window := range rollup.Windows() {
				numbers := 5
				if late && window > time.Minute {
					numbers = 3 // a piece between two others in one window costs the two rates at its ends
				}
				want := append(naiveRollUp("n1", tables["n1"], window), naiveRollUp("n2", tables["n2"], window)...)
				got := scanWindows(t, mustRead(t, d), Query{Resolution: window + time.Second}, window)
				wantWindows(t, fmt.Sprintf("seed %d, %s, compacted %s", seed, window, stage), got, want, numbers)

				for i := range want {
					want[i].numbers[1], want[i].numbers[3] = math.NaN(), math.NaN()
				}
				before := scanWindows(t, mustRead(t, d), Query{Resolution: window, NoLows: true, BeforeNode: "n2"}, window)
				after := scanWindows(t, mustRead(t, d), Query{Resolution: window, NoLows: true, FromNode: "n2"}, window)
				wantWindows(t, fmt.Sprintf("seed %d, %s, in two scans with no lows", seed, window), append(before, after...), want, numbers)
			}
			compactAll(t, d, slowConfig())
		}
	}
}

func TestRollUpQueryGivesTheWindowsThatItTouches(t *testing.T) {
	t.Parallel()
	d, tables := disktest.New(), history(seeded(1), 10, 400)
	archiveTables(t, d, slowConfig(), map[string][]metric.Table{"n1": tables, "n2": tables})
	want := naiveRollUp("n2", tables, time.Minute)
	want = want[:len(want)/2] // of instance all
	first := slices.IndexFunc(want, func(row windowRow) bool { return row.key > "n2|all|"+at(-120).String() })
	for range 2 {
		q := Query{Nodes: []string{"n2"}, Instances: []string{"all"}, From: at(-119), To: at(61), Margin: 1, Resolution: time.Minute}
		wantWindows(t, "windows", scanWindows(t, mustRead(t, d), q, time.Minute), want[first:first+6], 5)
		compactAll(t, d, slowConfig())
	}
	if got := scanLines(t, mustRead(t, d), Query{Set: "mixed", Resolution: 59 * time.Second}); len(got) != 4*len(tables) {
		t.Errorf("below the finest roll-up, got %d rows, want the %d raw ones", len(got), 4*len(tables))
	}
}

func TestRollUpOfHugeFloatsAndCounterWithSlack(t *testing.T) {
	t.Parallel()
	schema := &metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "f", Kind: metric.Gauge, Type: metric.Float}, {Name: "c", Kind: metric.Counter, Slack: 5}}}
	var tables []metric.Table
	for i, count := range []uint64{100, 97, 101, 2, 4} {
		table := metric.Table{Schema: schema, Time: at(i + 1), Interval: time.Second}
		row := table.Add("")
		row.Set(0, metric.FloatValue(math.MaxFloat64))
		row.SetUint(1, count)
		tables = append(tables, table)
	}
	d := disktest.New()
	archiveTables(t, d, slowConfig(), map[string][]metric.Table{"n1": tables})
	compactAll(t, d, slowConfig())
	var got []string
	for s, err := range mustRead(t, d).Scan(t.Context(), Query{Set: "x", Resolution: time.Hour, Extremes: true}) {
		check(t, err)
		got = append(got, fmt.Sprint(s.Value(0, 0), s.Value(0, 1), s.Lows[1].Get(0, metric.Float), s.Highs[1].Get(0, metric.Float)))
	}
	wantLines(t, "window", got, []string{"1.7976931348623157e+308 4 0 2"})
}
