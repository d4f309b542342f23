package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"strobe/importer/ldms"
	"strobe/internal/hostlist"
	"strobe/internal/suggest"
	"strobe/metric"
	"strobe/query"
	"strobe/samplers"
	"strobe/score"
	"strobe/store"
	"strobe/view/tabular"
)

const ldmsFormat tabular.Format = "ldms"

type queryCommand struct {
	sourceFlags
	Format     tabular.Format  `enum:"table,csv,json,ldms" default:"table" placeholder:"F" help:"Output format: table (the default), csv, json, or ldms for the layout and names of LDMS's store_csv."`
	Set        string          `required:"" placeholder:"S" help:"The set: cpu, meminfo, gaps, …"`
	Job        string          `placeholder:"J" help:"Only this job's nodes, while it held them. An ID or ID@START."`
	Node       []hostlist.List `placeholder:"N" sep:"none" help:"Only these nodes, such as n[001-016],login1. May be repeated."`
	Instance   []string        `placeholder:"I" sep:"none" help:"Only this instance. May be repeated."`
	From       instant         `placeholder:"T" help:"The first tick: RFC 3339, a date, Unix seconds, or -10m for ten minutes ago (also -6h, -7d)."`
	To         instant         `placeholder:"T" help:"The last tick."`
	Metrics    []string        `placeholder:"M" help:"Only these metrics, in this order."`
	Rate       bool            `help:"Print each counter as its increase per second since its previous reading."`
	Resolution resolution      `default:"auto" placeholder:"D" help:"The longest roll-up to read, such as 10m; raw; or auto (the default), which reads roll-ups where the rows after --from cover more than two days."`
}

func (*queryCommand) Help() string {
	return examples("Rows are sorted by day, node, instance and time. Those that arrived a moment ago are included.",
		"strobe query --data /var/lib/strobe --set meminfo --metrics mem_available_bytes --from -10m",
		"strobe query --data /var/lib/strobe --set cpu --instance all --job 4211 --rate --format csv",
		"strobe query --clickhouse /etc/strobe/aggregate.toml --set loadavg --job 4211",
		"strobe query --data /var/lib/strobe --set netdev --node 'n[001-016]' --from -24h --format ldms")
}

func (c *queryCommand) Validate() error {
	switch {
	case c.From.given && c.To.given && c.To.Time < c.From.Time:
		return errors.New("--to is before --from")
	case c.Rate && c.Format == ldmsFormat:
		return errors.New("LDMS's layout holds counters and not rates; leave out --rate")
	}
	return nil
}

func (c *queryCommand) Run() error {
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	sets, err := source.Sets(ctx)
	if err != nil {
		return err
	}
	metrics, err := c.columns(sets)
	if err != nil {
		return err
	}
	rows, err := c.plan(ctx, source, metrics)
	if err != nil {
		return err
	}
	if c.Resolution.auto && rows.query.Resolution > 0 && !rows.spansMore(ctx, longestRaw) {
		rows.query.Resolution = 0
	}
	if c.Format == ldmsFormat {
		err = ldms.Write(os.Stdout, &metric.Schema{Set: c.Set, Metrics: metrics}, samplers.KeyOfMetric,
			func(from, to metric.Time, visit func(*metric.Series, int) error) error {
				return rows.eachRow(ctx, from, to, visit)
			})
	} else {
		err = c.print(ctx, rows, metrics)
	}
	if err == nil && !rows.matched && len(metrics) > 0 {
		warn("no rows of set %s match", c.Set)
	}
	if rows.window > 0 {
		advice := "raw rows have expired"
		if rows.query.Resolution > 0 {
			advice = "--resolution raw gives raw rows, where the store still has them"
		}
		warn("rows are rolled up: each stands for up to %s before its time, with a gauge's mean and a counter's last reading; %s", rows.window, advice)
	}
	return err
}

func (c *queryCommand) print(ctx context.Context, rows *rowSource, metrics []metric.Metric) error {
	columns := metric.KeyColumns()
	for _, m := range metrics {
		if c.Rate && m.Kind == metric.Counter && c.Format == tabular.Table {
			m.Name += "/s"
		}
		columns = append(columns, m.Name)
	}
	p := rowPrinter{out: tabular.New(os.Stdout, c.Format, columns...), rows: rows, rounds: c.Format == tabular.Table}
	if c.Rate {
		p.counters = map[[2]string][]metric.CounterTracker{}
	}
	if err := rows.eachSeries(ctx, rows.query, p.print); err != nil && !rows.matched {
		return err
	} else if err != nil {
		return errors.Join(p.out.Flush(), err)
	}
	return p.out.Flush()
}

// columns returns the metrics to print.
func (c *queryCommand) columns(sets []*metric.Schema) ([]metric.Metric, error) {
	var schema *metric.Schema
	var stored []string
	for _, s := range sets {
		stored = append(stored, s.Set)
		if s.Set == c.Set {
			schema = s
		}
	}
	if schema == nil {
		known := slices.Concat(stored, ownSets())
		if !slices.Contains(known, c.Set) {
			return nil, fmt.Errorf("no sampler and no stored row has the set %q; the nearest is %q, and this store has: %s",
				c.Set, suggest.Nearest(c.Set, known), cmp.Or(strings.Join(stored, ", "), "no rows yet"))
		}
		warn("the store has no rows of set %s", c.Set)
		return nil, nil
	}
	if len(c.Metrics) == 0 {
		return schema.Metrics, nil
	}
	var chosen []metric.Metric
	for _, name := range c.Metrics {
		i := schema.Index(name)
		if i < 0 {
			var names []string
			for _, m := range schema.Metrics {
				names = append(names, m.Name)
			}
			return nil, fmt.Errorf("set %s has no metric %q; the nearest is %q", c.Set, name, suggest.Nearest(name, names))
		}
		if !slices.Contains(chosen, schema.Metrics[i]) {
			chosen = append(chosen, schema.Metrics[i])
		}
	}
	return chosen, nil
}

func (c *queryCommand) plan(ctx context.Context, source query.Service, metrics []metric.Metric) (*rowSource, error) {
	rows := &rowSource{source: source, from: c.From.Time, to: metric.MaxTime, lists: c.Node}
	if c.To.given {
		rows.to = c.To.Time
	}
	// The margin reaches the reading that a first rate is measured from.
	rows.query.Query = store.Query{Set: c.Set, Nodes: expandNodes(c.Node), Instances: c.Instance, From: rows.from, To: rows.to, Margin: 3}
	for _, m := range metrics {
		rows.query.Metrics = append(rows.query.Metrics, m.Name)
	}
	rows.query.Resolution = c.Resolution.longest
	if c.Resolution.auto && c.From.given && c.Job == "" {
		rows.query.Resolution = resolutionFor(min(rows.to, metric.TimeOf(time.Now())).Sub(rows.from))
	}
	if c.Job == "" {
		return rows, nil
	}
	job, err := source.Job(ctx, c.Job)
	rows.query.Job, rows.job, rows.spans = job.Reference(), job.ID, map[string][]metric.Span{}
	for _, span := range job.Spans {
		rows.spans[span.Node] = append(rows.spans[span.Node], span)
	}
	return rows, err
}

// expandNodes returns nil if a list has wildcards or is huge, and so must be matched against every node.
func expandNodes(lists []hostlist.List) (nodes []string) {
	const mostNodes = 4096
	for _, list := range lists {
		names, err := list.Expand(mostNodes - len(nodes))
		if err != nil {
			return nil
		}
		nodes = append(nodes, names...)
	}
	return nodes
}

// resolution is the value of --resolution.
type resolution struct {
	auto    bool
	longest time.Duration
}

func (r *resolution) UnmarshalText(text []byte) (err error) {
	*r = (resolution{auto: string(text) == "auto"})
	if r.auto || string(text) == "raw" {
		return nil
	}
	r.longest, err = time.ParseDuration(string(text))
	if err != nil || r.longest <= 0 {
		return fmt.Errorf("%q is not auto, raw or a duration such as 10m", text)
	}
	return nil
}

// longestRaw is the longest period that is not rolled up unasked.
const longestRaw = 48 * time.Hour

// resolutionFor leaves a series about two thousand rows or more.
func resolutionFor(period time.Duration) time.Duration {
	const fewestRows = 2000
	if period <= longestRaw {
		return 0
	}
	return period / fewestRows
}
