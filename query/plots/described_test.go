package plots_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/testenv"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/query"
	"strobe/query/plots"
)

// hostCounter counts the rows of the set host that are read.
type hostCounter struct {
	query.Service
	rows *int
}

func (c hostCounter) Scan(ctx context.Context, q query.RowQuery) iter.Seq2[*metric.Series, error] {
	return func(yield func(*metric.Series, error) bool) {
		for series, err := range c.Service.Scan(ctx, q) {
			if err == nil && q.Set == metric.HostSet {
				*c.rows += series.Len()
			}
			if !yield(series, err) {
				return
			}
		}
	}
}

// describe gives a node a row of the set host, some days before the start. An empty text is null.
func (f *fixture) describe(node string, daysAgo int, kernel, os string) {
	table := metric.Table{Schema: rowtext.Schema("host", "$kernel", "$os"), Time: start.Add(-time.Duration(daysAgo) * 24 * time.Hour)}
	row := table.Add("")
	row.Set(0, metric.TextValue(kernel))
	row.Set(1, metric.TextValue(os))
	f.batch(node).AddTable(&table)
}

func TestAHeatmapReadsDescriptionsOnlyUntilItKnowsWhoIsSilent(t *testing.T) {
	var f fixture
	for _, node := range []string{"n1", "n2", "n3", "n4", "n5"} {
		f.describe(node, 60, "6.1", "a")
	}
	for daysAgo := range 20 {
		f.describe("n1", daysAgo, "6.1", "a")
	}
	for set, nodes := range map[string][]string{"all": {"n1", "n2", "n3", "n4", "n5"}, "most": {"n1", "n3", "n4"}, "few": {"n1", "n2"}} {
		for _, node := range nodes {
			f.rows(schemaOf(set, metric.Gauge, "v"), node, "", time.Second, 10, constant(1))
		}
	}
	s := f.open(t)
	for _, c := range []struct {
		metric        string
		silent        []string
		lacking, rows int
	}{{"all.v", nil, 0, 0}, {"most.v", []string{"n2", "n5"}, 0, 5}, {"few.v", nil, 3, 4}} {
		var rows int
		h := draw(t, hostCounter{s, &rows}, plots.HeatmapQuery{Metric: c.metric, Period: during(0, 10), Width: 10})
		if !slices.Equal(h.Silent, c.silent) || h.Lacking != c.lacking || rows != c.rows {
			t.Errorf("%q are silent and %d lack it, by %d rows; want %+v", h.Silent, h.Lacking, rows, c)
		}
	}
}

func TestNodesThatAreNotDescribedDoNotMakeAMetricRare(t *testing.T) {
	var f fixture
	for _, node := range []string{"n1", "n2", "n3"} {
		f.describe(node, 1, "6.1", "a")
	}
	for node, set := range map[string]string{"n1": "s", "n2": "s", "x1": "other", "x2": "other"} {
		f.rows(schemaOf(set, metric.Gauge, "v"), node, "", time.Second, 10, constant(1))
	}
	h := draw(t, f.open(t), plots.HeatmapQuery{Metric: "s.v", Period: during(0, 10), Width: 10})
	if !slices.Equal(h.Silent, []string{"n3"}) || h.Lacking != 2 {
		t.Errorf("%q are silent, and %d lack it", h.Silent, h.Lacking)
	}
}

func TestANodesFactsAreSoughtNoFurtherBackThanNeeded(t *testing.T) {
	var f fixture
	for _, node := range []string{"recent", "partly"} {
		f.describe(node, 90, "5.4", "old")
		f.describe(node, 60, "5.14", "older than a month")
	}
	f.describe("recent", 10, "6.1", "new")
	f.describe("partly", 0, "6.1", "")
	f.describe("recent", -1, "6.8", "next")
	f.describe("later", -1, "6.8", "next")
	s := f.open(t)
	for node, want := range map[string]map[string]string{
		"recent": {"kernel": "6.1", "os": "new"},
		"partly": {"kernel": "6.1", "os": "older than a month"},
		"later":  {"kernel": "6.8", "os": "next"},
	} {
		var rows int
		page := testenv.Must(plots.NewNodePage(t.Context(), hostCounter{s, &rows}, node, "", query.PageQuery{Period: during(0, 10), Width: 10}))
		if diff := cmp.Diff(want, page.Facts); diff != "" || node == "recent" && rows != 1 {
			t.Errorf("%s, from %d rows: %s", node, rows, diff)
		}
	}
}
