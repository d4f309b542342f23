package access

import (
	"context"
	"iter"
	"slices"
	"time"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store"
)

// finest is the least time between readings of energy for all but administrators.
// What a processor draws from one moment to the next betrays the data that it works on.
const finest = time.Second

// guarded returns the names of the columns that may show energy below a second.
func (v coarseView) guarded(schema *metric.Schema) map[string]bool {
	mayShowEnergy := schema.IsEnergy
	if schema.Reduces.Set != "" {
		mayShowEnergy = reducedEnergy(schema, v.Schema(schema.Reduces.Set))
	}
	names := map[string]bool{}
	for _, m := range schema.Metrics {
		if mayShowEnergy(m) {
			names[m.Name] = true
		}
	}
	return names
}

// reducedEnergy returns a test for the columns of a reduced set that may tell of
// single samples of energy. raw is its source's schema, or nil if that is not stored.
func reducedEnergy(reduced, raw *metric.Schema) func(metric.Metric) bool {
	sourceHasEnergy := metric.MayHoldEnergy(reduced.Reduces.Set)
	if raw != nil {
		sourceHasEnergy = slices.ContainsFunc(raw.Metrics, raw.IsEnergy)
	}
	return func(m metric.Metric) bool {
		if m.Op == metric.OpMean || m.Op == metric.OpSum || m.Type == metric.Text || m.IsBookkeeping() {
			return false
		}
		if raw != nil {
			if at := raw.Index(m.Of); at >= 0 {
				return reduced.IsEnergy(m) || raw.IsEnergy(raw.Metrics[at])
			}
		}
		// It may be a derived metric, which can be made of energy under any name.
		return reduced.IsEnergy(m) || sourceHasEnergy
	}
}

func (v coarseView) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	schema := v.Schema(q.Set)
	if schema == nil {
		return v.View.Scan(ctx, q)
	}
	guarded := v.guarded(schema)
	switch {
	case len(guarded) == 0, len(q.Metrics) > 0 && !slices.ContainsFunc(q.Metrics, func(name string) bool { return guarded[name] }):
		return v.View.Scan(ctx, q)
	case schema.Reduces.Set != "":
		return v.scanReduced(ctx, q, schema, guarded)
	}
	return seq.Of(func(emit func(*metric.Series) error) error {
		// Which rows are shown must not depend on the query, or several queries would add up to all of them.
		// The wider bounds also let a margin reach the rows that are shown.
		wide := q
		wide.Sums = nil // their extremes are single samples
		wide.From = max(0, q.From.Add(-2*finest)).Truncate(finest)
		if q.To != 0 {
			wide.To = min(q.To.Add(2*finest), metric.MaxTime)
		}
		t := thinner{q: q, guarded: guarded}
		return seq.Each(v.View.Scan(ctx, wide), func(series *metric.Series) error {
			if thinned := t.thin(series); thinned.Len() > 0 {
				return emit(thinned)
			}
			return nil
		})
	})
}

// thinner takes the series of one scan in turn.
type thinner struct {
	q       store.Query
	guarded map[string]bool
	// node, instance and second are those of the latest row.
	node, instance string
	second         metric.Time
}

func (t *thinner) thin(s *metric.Series) *metric.Series {
	if s.Node != t.node || s.Instance != t.instance {
		t.node, t.instance, t.second = s.Node, s.Instance, -1
	}
	// The step is the least multiple of the interval that is not below a second.
	step := s.Interval
	if step > 0 && step < finest {
		step *= (finest + step - 1) / step
	}
	shown := make([]bool, s.Len())
	for i, tick := range s.Times {
		if step == 0 {
			shown[i], t.second = tick.Truncate(finest) != t.second, tick.Truncate(finest)
		} else {
			shown[i] = step == s.Interval || tick == tick.Truncate(step)
		}
	}
	out := blank(s, t.guarded, shown)
	onlyEnergy := !slices.ContainsFunc(s.Schema.Metrics, func(m metric.Metric) bool { return !t.guarded[m.Name] })
	if onlyEnergy {
		out.Interval = step
	}
	margin := time.Duration(t.q.Margin) * metric.AssumedInterval(out.Interval)
	return out.Keep(func(i int) bool {
		return (shown[i] || !onlyEnergy) && s.Times[i] >= t.q.From.Add(-margin) && (t.q.To == 0 || s.Times[i] <= t.q.To.Add(margin))
	})
}

// blank returns s with the guarded columns null where they are not shown, and their extremes null throughout.
func blank(s *metric.Series, guarded map[string]bool, shown []bool) *metric.Series {
	out := *s
	out.Columns, out.Lows, out.Highs = slices.Clone(s.Columns), slices.Clone(s.Lows), slices.Clone(s.Highs)
	for column, m := range s.Schema.Metrics {
		if !guarded[m.Name] {
			continue
		}
		v := metric.Vector{Bits: make([]uint64, s.Len()), Known: make([]bool, s.Len())}
		for i := range shown {
			if shown[i] {
				v.Set(i, s.Value(i, column))
			}
		}
		out.Columns[column] = v
		if len(s.Lows) > 0 {
			nulls := metric.Vector{Bits: make([]uint64, s.Len()), Known: make([]bool, s.Len())}
			out.Lows[column], out.Highs[column] = nulls, nulls
		}
	}
	return &out
}

// scanReduced hides the guarded columns of windows that had more than a sample a second from each node.
func (v coarseView) scanReduced(ctx context.Context, q store.Query, schema *metric.Schema, guarded map[string]bool) iter.Seq2[*metric.Series, error] {
	q.Metrics = slices.Clone(q.Metrics)
	if len(q.Metrics) == 0 {
		q.Metrics = metric.Names(schema.Metrics)
	}
	n := len(q.Metrics)
	for _, name := range []string{metric.SamplesColumn, metric.NodesSeenColumn} {
		if !slices.Contains(q.Metrics, name) {
			q.Metrics = append(q.Metrics, name)
		}
	}
	return seq.Of(func(emit func(*metric.Series) error) error {
		var wanted *metric.Schema
		return seq.Each(v.View.Scan(ctx, q), func(s *metric.Series) error {
			shown := make([]bool, s.Len())
			for i := range shown {
				samples, counted := s.Value(i, slices.Index(q.Metrics, metric.SamplesColumn)).Float()
				nodes, _ := s.Value(i, slices.Index(q.Metrics, metric.NodesSeenColumn)).Float()
				shown[i] = counted && !s.RolledUp && samples <= nodes*float64(s.Interval/finest)
			}
			if wanted == nil {
				wanted = &metric.Schema{Set: s.Schema.Set, Metrics: s.Schema.Metrics[:n], Reduces: s.Schema.Reduces}
			}
			return emit(blank(s, guarded, shown).FirstColumns(wanted))
		})
	})
}
