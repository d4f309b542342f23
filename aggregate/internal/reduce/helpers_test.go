package reduce

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

// tb is what testing.TB and rapid.T have in common.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
}

// origin is a multiple of every window in the tests.
const origin metric.Time = 1_800_000_000e6

func second(n int) metric.Time { return origin.Add(time.Duration(n) * time.Second) }

// ruleOf returns a rule with a window of 4 s.
func ruleOf(by, ops string) Rule {
	return Rule{Name: "reduced", Set: "raw", Window: 4 * time.Second, By: by, Ops: strings.Fields(ops)}
}

func compile(t tb, r Rule) *Plan {
	t.Helper()
	p, err := Compile(r)
	if err != nil {
		t.Fatalf("Compile: %v", err)
	}
	return p
}

func gauges(names ...string) *metric.Schema {
	schema := &metric.Schema{Set: "raw"}
	for _, name := range names {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: name, Kind: metric.Gauge, Type: metric.Float})
	}
	return schema
}

// tableAt returns a table with an interval of 1 s and one row. NaN is null.
func tableAt(schema *metric.Schema, tick int, values ...float64) *metric.Table {
	t := &metric.Table{Schema: schema, Time: second(tick), Interval: time.Second}
	addRow(t, "", "", values...)
	return t
}

func addRow(t *metric.Table, instance, job string, values ...float64) {
	row := t.Add(instance)
	row.Job = job
	for i, x := range values {
		row.Set(i, metric.FloatValue(x))
	}
}

// series returns a table of the gauge x for each value, from the first second.
func series(values ...float64) []*metric.Table {
	schema := gauges("x")
	tables := make([]*metric.Table, len(values))
	for i, x := range values {
		tables[i] = tableAt(schema, i+1, x)
	}
	return tables
}

// fold returns the merged pieces of one node's tables.
func fold(p *Plan, node string, tables ...*metric.Table) *Partial {
	all, f := p.NewPartial(), p.NewNodeReducer(node)
	for _, t := range tables {
		if !f.Fits(t) {
			all.Merge(f.Take())
		}
		f.Add(t)
	}
	all.Merge(f.Take())
	return all
}

// overTheWire returns a as its receiver would have it.
func overTheWire(t tb, a *Partial) *Partial {
	t.Helper()
	data := a.Append(nil)
	if len(data) > a.Size() {
		t.Fatalf("%d bytes encoded, but Size is %d", len(data), a.Size())
	}
	parsed, err := a.plan.ParsePartial(data)
	if err != nil {
		t.Fatalf("ParsePartial: %v", err)
	}
	if string(parsed.Append(nil)) != string(data) {
		t.Fatalf("a parsed partial encodes differently")
	}
	return parsed
}

// values holds a row's numbers, texts and job_id by name. Nulls are nil.
type values map[string]any

// results stands in for the store, and keeps the latest revision of each row.
type results struct {
	t    tb
	plan *Plan
	rows map[rowKey]values
}

func newResults(t tb, p *Plan) *results { return &results{t: t, plan: p, rows: map[rowKey]values{}} }

func (r *results) emit(node string, t *metric.Table) error {
	if err := t.Schema.Validate(); err != nil {
		r.t.Fatalf("emitted schema: %v", err)
	}
	if metric.CheckNodeName(node) != nil || !t.Time.Valid() || t.Interval != r.plan.Window || t.Offset != metric.NoOffset ||
		len(t.Rows) > metric.MaxRows || len(t.Rows)*len(t.Schema.Metrics) > metric.MaxTableValues {
		r.t.Fatalf("emitted %d rows of node %q at %s, interval %s, offset %d", len(t.Rows), node, t.Time, t.Interval, t.Offset)
	}
	for _, row := range t.Rows {
		id := rowKey{t.Time, node, row.Instance}
		if r.plan.By == metric.ByJob || r.plan.By == metric.ByCluster {
			id.key = row.Job
		}
		if row.Job != t.Rows[0].Job || (id.key != node && node != "all") {
			r.t.Fatalf("a table of node %s has jobs %q and %q", node, t.Rows[0].Job, row.Job)
		}
		r.rows[id] = valuesOf(t.Schema, &row)
	}
	return nil
}

func valuesOf(schema *metric.Schema, row *metric.Row) values {
	got := values{"job_id": row.Job}
	for i, m := range schema.Metrics {
		value := row.Get(i, m.Type)
		if x, isNumber := value.Float(); isNumber {
			got[m.Name] = x
		} else if value.IsNull() {
			got[m.Name] = nil
		} else {
			got[m.Name] = value.String()
		}
	}
	return got
}

func (r *results) add(l *Windows, a *Partial, expected int) []byte {
	r.t.Helper()
	mergeState, err := l.Add(a, func(string) int { return expected }, r.emit)
	if err != nil {
		r.t.Fatalf("Windows.Add: %v", err)
	}
	return mergeState
}

// check compares the given columns of one row.
func (r *results) check(id rowKey, want values) {
	r.t.Helper()
	got := values{}
	for name := range want {
		if value, has := r.rows[id][name]; has {
			got[name] = value
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		r.t.Fatalf("row %v (-want +got):\n%s", id, diff)
	}
}

// resultsOf sends partials through one relay to a new Windows.
func resultsOf(t tb, p *Plan, partials ...*Partial) *results {
	t.Helper()
	merged := p.NewPartial()
	for _, a := range partials {
		merged.Merge(overTheWire(t, a))
	}
	r := newResults(t, p)
	r.add(p.NewWindows(), overTheWire(t, merged), 0)
	return r
}

// firstWindow identifies a row of the window that ends at the fourth second.
func firstWindow(key string) rowKey { return rowKey{end: second(4), key: key} }
