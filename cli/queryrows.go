package cli

import (
	"context"
	"math"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/view/tabular"
)

// rowSource is a query that covers the wanted rows, and what picks them from it.
type rowSource struct {
	source query.Service
	query  query.RowQuery

	nodes nodesFlag
	// ofJob is set if the query has a job and a margin, whose rows only begin the rates.
	ofJob func(*metric.Series) func(i int) bool

	// matched and window, the longest of any roll-up, describe the rows so far.
	matched bool
	window  time.Duration
}

func (f *rowSource) eachSeries(ctx context.Context, q query.RowQuery, visit func(*metric.Series) error) error {
	for series, err := range f.source.Scan(ctx, q) {
		if err == nil && f.nodes.contains(series.Node) {
			err = visit(series)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *rowSource) eachRow(ctx context.Context, from, to metric.Time, visit func(*metric.Series, int) error) error {
	q := f.query
	q.From, q.To = max(q.From, from), min(q.To, to)
	return f.eachSeries(ctx, q, func(s *metric.Series) (err error) {
		for i := 0; err == nil && i < s.Len(); i++ {
			if from <= s.Times[i] && s.Times[i] <= to && f.take(s, i) {
				err = visit(s, i)
			}
		}
		return err
	})
}

// spansMore reports whether the rows that exist cover more than a period, however
// much was asked for. It leaves errors to the query itself.
func (f *rowSource) spansMore(ctx context.Context, period time.Duration) bool {
	q, first, last := f.query, metric.MaxTime, metric.Time(0)
	q.Metrics, q.Margin = q.Metrics[:min(1, len(q.Metrics))], 0
	for s, err := range f.source.Scan(ctx, q) {
		if err != nil || s.Len() == 0 {
			continue
		}
		first, last = min(first, s.Times[0]), max(last, s.Times[s.Len()-1])
		if last.Sub(first) > period {
			return true
		}
	}
	return false
}

// take reports whether a row is wanted, and notes it if so.
func (f *rowSource) take(s *metric.Series, i int) bool {
	if s.Times[i] < f.query.From || s.Times[i] > f.query.To {
		return false
	}
	f.matched = true
	if s.RolledUp {
		f.window = max(f.window, s.Interval)
	}
	return true
}

type rowPrinter struct {
	out  *tabular.Writer
	rows *rowSource
	// counters is keyed by node and instance. It is nil unless rates are wanted.
	counters map[[2]string][]metric.CounterTracker
	rounds   bool
	values   []metric.Value
}

func (p *rowPrinter) print(s *metric.Series) error {
	trackers, isOwn := p.trackers(s), func(int) bool { return true }
	if p.rows.ofJob != nil {
		isOwn = p.rows.ofJob(s)
	}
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
		if isOwn(i) && p.rows.take(s, i) {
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
