package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"strobe/internal/proctree"
	"strobe/internal/suggest"
	"strobe/internal/tabular"
	"strobe/metric"
	"strobe/samplers"
	"strobe/store"
)

type queryCommand struct {
	dataFlag
	formatFlag
	Set      string   `required:"" placeholder:"S" help:"The set: cpu, meminfo, gaps, …"`
	Job      string   `placeholder:"J" help:"Only this job's nodes, while it held them. An ID or ID@START."`
	Node     []string `placeholder:"N" help:"Only these nodes."`
	Instance []string `placeholder:"I" sep:"none" help:"Only this instance. May be repeated."`
	From     instant  `placeholder:"T" help:"The first tick: RFC 3339, a date, Unix seconds, or -10m for ten minutes ago."`
	To       instant  `placeholder:"T" help:"The last tick."`
	Metrics  []string `placeholder:"M" help:"Only these metrics, in this order."`
	Rate     bool     `help:"Print each counter as its increase per second since its previous reading."`
}

func (*queryCommand) Help() string {
	return examples("Rows are sorted by day, node, instance and time. Those that arrived a moment ago are included.",
		"strobe query --data /var/lib/strobe --set meminfo --metrics mem_available_bytes --from -10m",
		"strobe query --data /var/lib/strobe --set cpu --instance all --job 4211 --rate --format csv")
}

func (c *queryCommand) Validate() error {
	if c.From.given && c.To.given && c.To.Time < c.From.Time {
		return errors.New("--to is before --from")
	}
	return nil
}

func (c *queryCommand) Run() error {
	reader, err := store.OpenReader(c.Data)
	if err != nil {
		return err
	}
	metrics, err := c.columns(reader)
	if err != nil {
		return err
	}
	q, filter, err := c.plan(reader)
	if err != nil {
		return err
	}
	columns := metric.KeyColumns()
	for _, m := range metrics {
		q.Metrics = append(q.Metrics, m.Name)
		if c.Rate && m.Kind == metric.Counter && c.Format == tabular.Table {
			m.Name += "/s"
		}
		columns = append(columns, m.Name)
	}
	p := rowPrinter{out: tabular.New(os.Stdout, c.Format, columns...), filter: filter, rounds: c.Format == tabular.Table}
	if c.Rate {
		p.counters = map[[2]string][]metric.CounterTracker{}
	}
	for series, err := range reader.Scan(context.Background(), q) {
		if err == nil {
			err = p.print(series)
		}
		if err != nil {
			return errors.Join(p.out.Flush(), err)
		}
	}
	if !p.printed && len(metrics) > 0 {
		defer warn("no rows of set %s match", c.Set)
	}
	return p.out.Flush()
}

// columns returns the metrics to print.
func (c *queryCommand) columns(reader *store.Reader) ([]metric.Metric, error) {
	schema := reader.Schema(c.Set)
	if schema == nil {
		known := slices.Concat(reader.Sets(), samplers.Names(), []string{store.GapSet, proctree.Schema.Set})
		if !slices.Contains(known, c.Set) {
			return nil, fmt.Errorf("no sampler and no stored row has the set %q; the nearest is %q, and this store has: %s",
				c.Set, suggest.Nearest(c.Set, known), cmp.Or(strings.Join(reader.Sets(), ", "), "no rows yet"))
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

// plan returns a query that covers the wanted rows, and the filter that picks them from it.
func (c *queryCommand) plan(reader *store.Reader) (store.Query, rowFilter, error) {
	filter := rowFilter{from: c.From.Time, to: metric.MaxTime}
	if c.To.given {
		filter.to = c.To.Time
	}
	// The margin reaches the reading that a first rate is measured from.
	q := store.Query{Set: c.Set, Nodes: c.Node, Instances: c.Instance, From: filter.from, To: filter.to, Margin: 3}
	if c.Job == "" {
		return q, filter, nil
	}
	job, err := reader.Job(c.Job)
	filter.job, filter.spans = job.ID, map[string][]metric.Span{}
	for _, span := range job.Spans {
		filter.spans[span.Node] = append(filter.spans[span.Node], span)
	}
	if q.From, q.To = max(q.From, job.Start), min(q.To, job.End); len(q.Nodes) == 0 {
		q.Nodes = job.Nodes()
	}
	return q, filter, err
}

type rowFilter struct {
	from, to metric.Time
	job      string
	spans    map[string][]metric.Span
}

func (f *rowFilter) keeps(s *metric.Series, i int) bool {
	if s.Times[i] < f.from || s.Times[i] > f.to {
		return false
	}
	if f.job == "" {
		return true
	}
	return (s.Jobs[i] == "" || s.Jobs[i] == f.job) && slices.ContainsFunc(f.spans[s.Node], func(span metric.Span) bool {
		at := s.At(i)
		if span.Inferred {
			at = s.Times[i]
		}
		return span.From <= at && (at <= span.To || span.Open)
	})
}

type rowPrinter struct {
	out    *tabular.Writer
	filter rowFilter
	// counters is keyed by node and instance. It is nil unless rates are wanted.
	counters map[[2]string][]metric.CounterTracker
	rounds   bool
	printed  bool
	values   []metric.Value
}

func (p *rowPrinter) print(s *metric.Series) error {
	trackers := p.trackers(s)
	for i := range s.Len() {
		var offset metric.Value
		if s.Offsets[i] != metric.NoOffset {
			offset = metric.IntValue(int64(s.Offsets[i]))
		}
		p.values = append(p.values[:0], metric.TextValue(s.Times[i].String()),
			metric.TextValue(s.Node), metric.TextValue(s.Instance), metric.TextValue(s.Jobs[i]), offset)
		for column, m := range s.Schema.Metrics {
			value := s.Value(i, column)
			if trackers != nil && m.Kind == metric.Counter {
				value = p.rate(trackers[column].Observe(s.At(i), value))
			}
			p.values = append(p.values, value)
		}
		if p.filter.keeps(s, i) {
			p.printed = true
			if err := p.out.Row(p.values...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *rowPrinter) trackers(s *metric.Series) []metric.CounterTracker {
	key := [2]string{s.Node, s.Instance}
	if p.counters != nil && p.counters[key] == nil {
		for _, m := range s.Schema.Metrics {
			p.counters[key] = append(p.counters[key], metric.CounterTracker{Slack: m.Slack})
		}
	}
	return p.counters[key]
}

func (p *rowPrinter) rate(increase metric.Increase, known bool) metric.Value {
	if !known {
		return metric.Value{}
	}
	if rate := increase.Rate(); p.rounds && rate >= 0.1 {
		return metric.FloatValue(math.Round(rate*100) / 100)
	}
	return metric.FloatValue(increase.Rate())
}
