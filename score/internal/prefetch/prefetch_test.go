package prefetch

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store"
)

var schema = &metric.Schema{Set: "test", Metrics: []metric.Metric{{Name: "a", Kind: metric.Counter, Unit: "bytes"}, {Name: "b", Kind: metric.Gauge, Unit: "bytes"}}}

const midnight = metric.Time(1000 * 24 * 3600e6)

func at(second int) metric.Time { return midnight + metric.Time(second)*1e6 }

type countingView struct {
	store.View
	scans int
}

func (v *countingView) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	v.scans++
	return v.View.Scan(ctx, q)
}

// newStore has rows on both sides of midnight, from nodes with different intervals.
func newStore(t *testing.T) store.View {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	staging, err := store.BeginImport(t.Context(), dir, log)
	testenv.Check(t, err)
	for node, seconds := range map[string]int{"n1": 1, "n2": 10, "n3": 0} {
		for second := -200; second < 200; second += max(1, seconds) {
			table := metric.Table{Schema: schema, Time: at(second), Interval: time.Duration(seconds) * time.Second}
			for i, instance := range []string{"all", "0", "1"} {
				table.Add(instance).SetUint(i%2, uint64(1000+second))
			}
			testenv.Check(t, staging.AddTable(node, &table))
		}
	}
	testenv.Check(t, staging.Commit())
	testenv.Check(t, staging.Close())
	testenv.Check(t, store.AwaitImports(t.Context(), dir, log))
	reader, err := store.OpenReader(dir)
	testenv.Check(t, err)
	return reader
}

type row struct {
	node, instance string
	interval       time.Duration
	tick           metric.Time
	values         string
}

func rowsOf(t *testing.T, view store.View, q store.Query) (rows []row) {
	for s, err := range view.Scan(t.Context(), q) {
		if err != nil {
			t.Fatal(err)
		}
		for i, tick := range s.Times {
			r := row{node: s.Node, instance: s.Instance, interval: s.Interval, tick: tick}
			for column, m := range s.Schema.Metrics {
				r.values += m.Name + "=" + s.Value(i, column).String()
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func TestScansGiveTheRowsOfTheStoreAndSeldomReadIt(t *testing.T) {
	plain, random := newStore(t), rand.New(rand.NewPCG(1, 2))
	some := func(choices ...string) []string {
		random.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
		return choices[:1+random.IntN(2)]
	}
	var jobs []*metric.Job
	for i := range 3 {
		jobs = append(jobs, &metric.Job{ID: strconv.Itoa(i), Start: at(-60), End: at(60), Spans: []metric.Span{{Node: fmt.Sprint("n", i+1)}}})
	}
	counting := &countingView{View: plain}
	view := New(counting, jobs, &Habits{})
	const scans = 300
	for range scans {
		from := random.IntN(100) - 60
		q := store.Query{
			Set: schema.Set, Metrics: some("a", "b", "absent"), Nodes: some("n1", "n2", "n3"),
			From: at(from), To: at(from+random.IntN(20)) + 1, Margin: random.IntN(4),
		}
		switch random.IntN(4) {
		case 0:
			q.From = q.From.Add(-time.Hour)
		case 1, 2:
			q.Instances = some("all", "0", "1")
		}
		if got, want := rowsOf(t, view, q), rowsOf(t, plain, q); !slices.Equal(got, want) {
			t.Fatalf("for %+v it gives\n%v, and the store\n%v", q, got, want)
		}
	}
	if counting.scans > scans/8 {
		t.Errorf("%d scans went to the store", counting.scans)
	}
}

func TestScansOfEarlierRunsReadOnlyTheirOwnTime(t *testing.T) {
	job := &metric.Job{ID: "1", Start: at(100), End: at(150), Spans: []metric.Span{{Node: "n1"}}}
	view := New(newStore(t), []*metric.Job{job}, &Habits{})
	for range 8 {
		q := store.Query{Set: schema.Set, Metrics: []string{"a"}, Nodes: []string{"n1"}, Instances: []string{"all"}, From: at(-150), To: at(-141)}
		if rows := rowsOf(t, view, q); len(rows) != 10 || view.bytes > 0 {
			t.Fatalf("it gives %d rows, and holds %d bytes", len(rows), view.bytes)
		}
	}
}

func TestALaterJobReadsASetOnceIfItIsScannedOften(t *testing.T) {
	plain, habits := newStore(t), &Habits{}
	job := &metric.Job{ID: "1", Start: at(10), End: at(50), Spans: []metric.Span{{Node: "n1"}}}
	queries := []store.Query{
		{Metrics: []string{"a"}, Instances: []string{"all"}, Margin: 1},
		{Metrics: []string{"b"}, Instances: []string{"0"}, Margin: 3},
		{Metrics: []string{"b", "a"}, Instances: []string{"all"}},
		{Metrics: []string{"a"}},
	}
	for _, want := range []int{3, 2} {
		counting := &countingView{View: plain}
		view := New(counting, []*metric.Job{job}, habits)
		for _, q := range queries {
			q.Set, q.Nodes, q.From, q.To = schema.Set, []string{"n1"}, job.Start, job.End
			if got, want := rowsOf(t, view, q), rowsOf(t, plain, q); !slices.Equal(got, want) {
				t.Fatalf("for %+v it gives\n%v, and the store\n%v", q, got, want)
			}
		}
		if held := view.kinds[kind{set: schema.Set}].rows; counting.scans != want || held != nil {
			t.Errorf("%d scans went to the store, and not %d; of the set's one scan of all instances it holds %v", counting.scans, want, held)
		}
	}
}
