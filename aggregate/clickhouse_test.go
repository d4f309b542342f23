package aggregate

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"testing"
	"time"

	"strobe/aggregate/internal/reduce"
	"strobe/internal/testenv"
	"strobe/internal/testenv/servers"
	"strobe/metric"
	"strobe/outputs/clickhouse"
	"strobe/store"
	"strobe/transport"
)

// sharedRoot is one of several roots that write to the same ClickHouse.
type sharedRoot struct {
	*Server
	t      *testing.T
	config Config
}

func startSharedRoot(t *testing.T, output *clickhouse.Config) *sharedRoot {
	r := &sharedRoot{Server: NewServer(slog.New(slog.DiscardHandler)), t: t, config: DefaultConfig().withStore()}
	r.config.Aggregator.Listen, r.config.Store.Dir, r.config.Store.ClickHouse = "127.0.0.1:0", t.TempDir(), output
	t.Cleanup(func() { _ = r.Close() })
	if err := r.Start(t.Context(), r.config); err != nil {
		t.Fatal(err)
	}
	return r
}

// reduce stores one node's window, which ends at end. Each metric has a sample a second until its list runs out.
func (r *sharedRoot) reduce(rule reduce.Rule, end metric.Time, node string, samples map[string][]float64) {
	r.t.Helper()
	plan, err := reduce.Compile(rule)
	if err != nil {
		r.t.Fatal(err)
	}
	schema, reducer := &metric.Schema{Set: rule.Set}, plan.NewNodeReducer(node)
	for name := range samples {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: name, Kind: metric.Gauge, Type: metric.Float})
	}
	for i := range int(rule.Window / time.Second) {
		table := metric.Table{Schema: schema, Time: end.Add(time.Duration(i+1)*time.Second - rule.Window), Interval: time.Second}
		row := table.Add("")
		for column, m := range schema.Metrics {
			if i < len(samples[m.Name]) {
				row.Set(column, metric.FloatValue(samples[m.Name][i]))
			}
		}
		reducer.Add(&table)
	}
	partial := transport.Partial{Rule: plan.Definition(), Data: reducer.Take().Append(nil)}
	if err := r.aggregator.Load().root.Reduce(r.t.Context(), partial, func(bool) {}); err != nil {
		r.t.Fatal(err)
	}
}

// mergedRow waits until a reduced set's one row has some nodes, and returns its numbers.
func mergedRow(t *testing.T, output *clickhouse.Config, set string, nodes float64) (row map[string]float64) {
	t.Helper()
	read := func() bool {
		view, err := clickhouse.Watch(*output)(t.Context())
		if err != nil || view.Schema(set) == nil {
			return false
		}
		for s, err := range view.Scan(t.Context(), store.Query{Set: set}) {
			if err != nil {
				t.Fatal(err)
			}
			row = map[string]float64{}
			for column, m := range s.Schema.Metrics {
				if m.Type == metric.Text {
					t.Fatalf("readers are shown the column %s", m.Name)
				}
				if x, known := s.Value(0, column).Float(); known {
					row[m.Name] = x
				}
			}
		}
		return row[metric.NodesSeenColumn] == nodes
	}
	testenv.Eventually(t, "all nodes in "+set, read)
	read() // the catalog may have been read before the last row came
	return row
}

// wantColumns allows percentiles their 1%. NaN stands for null.
func wantColumns(t *testing.T, row, want map[string]float64) {
	t.Helper()
	for name, x := range want {
		tolerance := 1e-12
		if slices.Contains([]string{"_p50", "_p90"}, name[max(0, len(name)-4):]) {
			tolerance = 0.01
		}
		if got, known := row[name]; known == math.IsNaN(x) || math.Abs(got-x) > tolerance*x {
			t.Errorf("%s is %g (known: %v), want %g", name, got, known, x)
		}
	}
}

func TestReductionsOfSeveralRoots(t *testing.T) {
	server := servers.ClickHouse(t, 1)[0]
	output := &clickhouse.Config{Addresses: []string{server.URL}}
	a, b := startSharedRoot(t, output), startSharedRoot(t, output)
	end := metric.TimeOf(time.Now()).Truncate(time.Minute)
	ruleOf := func(name string, metrics ...string) reduce.Rule {
		return reduce.Rule{Name: name, Set: "raw", Window: 4 * time.Second, By: metric.ByCluster, Metrics: metrics,
			Ops: []string{"min", "max", "mean", "sum", "last", "stddev", "p50", "p90"}}
	}

	t.Run("some nodes lack a metric", func(t *testing.T) {
		rule := ruleOf("lacking")
		a.reduce(rule, end, "a1", map[string][]float64{"x": {10, 20}, "gpu": {1, 2, 3, 6}})
		a.reduce(rule, end, "a2", map[string][]float64{"other": {1}})
		a.reduce(rule, end, "a3", map[string][]float64{"other": {1}})
		b.reduce(rule, end, "b1", map[string][]float64{"x": {100, 900, 300, 70}})
		wantColumns(t, mergedRow(t, output, "lacking", 4), map[string]float64{
			"samples": 16, "x_min": 10, "x_max": 900, "x_mean": 1400.0 / 6, "x_sum": 15 + 342.5, "x_last": 70,
			"x_stddev": math.Sqrt((915400 - 1400.0*1400/6) / 5), "x_p50": 70, "x_p90": 900,
			// No node of b has this one.
			"gpu_min": 1, "gpu_mean": 3, "gpu_p50": 2, "gpu_last": 6,
		})
	})

	t.Run("a root's rule leaves a metric out", func(t *testing.T) {
		samples := map[string][]float64{"x": {1, 3}, "y": {5}}
		a.reduce(ruleOf("unlike"), end, "a1", samples)
		b.reduce(ruleOf("unlike", "x"), end, "b1", samples)
		wantColumns(t, mergedRow(t, output, "unlike", 2), map[string]float64{"x_mean": 2, "x_p90": 3, "y_mean": math.NaN(), "y_max": math.NaN()})
	})

	t.Run("a table from before summaries", func(t *testing.T) {
		schema := `{"set":"earlier","reduces":{"set":"raw","by":"cluster"},"metrics":[`
		columns := "time Int64, node String, instance String, job_id String, offset_us Nullable(Int64), _interval_us Int64, _store String, _place UInt64"
		for _, name := range []string{"gone_mean", "x_max", "x_mean", "x_p50"} {
			schema += `{"name":"` + name + `","kind":"gauge","type":"float64"},`
			columns += ", " + name + " Nullable(Float64)"
		}
		schema += `{"name":"samples","kind":"gauge","type":"uint64"},{"name":"nodes_seen","kind":"gauge","type":"uint64"}]}`
		for _, statement := range []string{
			"CREATE TABLE strobe.earlier (" + columns + ", samples Nullable(UInt64), nodes_seen Nullable(UInt64)) " +
				"ENGINE = ReplacingMergeTree() PARTITION BY intDiv(time, 86400000000) ORDER BY (node, instance, time, _store, _place)",
			fmt.Sprintf("INSERT INTO strobe.earlier VALUES (%d, 'all', '', '', NULL, 4000000, 'old', 1, 5, 16, 10, 9, 4, 1)", end),
			fmt.Sprintf(`INSERT INTO strobe._catalog VALUES ('set', 'earlier', 'old', 1, '{"schema":%s,"interval_ns":4000000000,"since":"%s","rank":1}')`, schema, end),
		} {
			if _, err := server.SQL(statement); err != nil {
				t.Fatal(err)
			}
		}
		wantColumns(t, mergedRow(t, output, "earlier", 1), map[string]float64{"x_mean": 10, "x_p50": 9, "gone_mean": 5})
		a.reduce(ruleOf("earlier"), end, "a1", map[string][]float64{"x": {20}})
		wantColumns(t, mergedRow(t, output, "earlier", 2), map[string]float64{"x_mean": 12, "x_max": 20, "x_p50": math.NaN(), "x_min": math.NaN()})
	})
}
