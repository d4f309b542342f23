package analyze

import (
	"context"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/query"
	"strobe/store"
)

// maxSignals bounds the memory that one set takes, at 256 KiB each.
const maxSignals = 512

// name identifies a signal. Instance is empty where all of them are taken together.
type name struct{ set, instance, metric string }

// reader turns a job's rows into signals.
type reader struct {
	source query.Service
	job    string
	grid   grid
	// incomplete is set if a set had more signals than are kept.
	incomplete bool
	// found says whether the last read met any value, varying or not.
	found bool
}

// spacing returns the interval of a set's first rows, or 0 if it has none.
func (r *reader) spacing(ctx context.Context, schema *metric.Schema) (time.Duration, error) {
	q := store.Query{Set: schema.Set, Metrics: []string{schema.Metrics[0].Name}}
	for s, err := range r.source.Scan(ctx, query.RowQuery{Query: q, Job: r.job}) {
		if err != nil {
			return 0, err
		} else if interval := intervalOf(s); interval > 0 {
			return interval, nil
		}
	}
	return 0, nil
}

// intervalOf goes by the median spacing for imported rows.
func intervalOf(s *metric.Series) time.Duration {
	if s.Interval > 0 || s.Len() < 2 {
		return s.Interval
	}
	steps := make([]time.Duration, s.Len()-1)
	for i := range steps {
		steps[i] = s.Times[i+1].Sub(s.Times[i])
	}
	slices.Sort(steps)
	return steps[len(steps)/2]
}

// read returns the signals that vary, of the given metrics or else of all.
// group says which of them a series belongs to, if any.
func (r *reader) read(ctx context.Context, set string, metrics []string, group func(instance string) (string, bool)) (map[name][]float64, error) {
	q := store.Query{Set: set, Metrics: metrics}
	if set == "cpu" || set == "rapl" {
		q.Instances = []string{"all"}
	}
	signals, trackers := map[name]*signal{}, map[[3]string]*metric.CounterTracker{}
	for s, err := range r.source.Scan(ctx, query.RowQuery{Query: q, Job: r.job}) {
		if err != nil {
			return nil, err
		}
		instance, wanted := group(s.Instance)
		if !wanted {
			continue
		}
		for column, m := range s.Schema.Metrics {
			key := name{set, instance, m.Name}
			if m.Type == metric.Text || !slices.Contains(s.Columns[column].Known, true) {
				continue
			}
			if signals[key] == nil && len(signals) >= maxSignals {
				r.incomplete = true
				continue
			} else if signals[key] == nil {
				signals[key] = new(signal)
			}
			// By name, as the columns may differ from one day to the next.
			series := [3]string{s.Node, s.Instance, m.Name}
			if trackers[series] == nil {
				trackers[series] = new(metric.CounterTracker)
			}
			r.addColumn(signals[key], s, column, trackers[series])
		}
	}
	r.found = len(signals) > 0
	varying := map[name][]float64{}
	for key, s := range signals {
		if values := s.values(); values != nil {
			varying[key] = values
		}
	}
	return varying, nil
}

func (r *reader) addColumn(to *signal, s *metric.Series, column int, tracker *metric.CounterTracker) {
	m, interval := &s.Schema.Metrics[column], intervalOf(s)
	tracker.Slack = m.Slack
	// A script's series has rows only when it publishes.
	sparse := s.Schema.Set == appset.Schema.Set
	for i, tick := range s.Times {
		if m.Kind == metric.Counter {
			// Rates go by the true moments, and are filed by ticks, so that a bin has one interval's.
			// One across a silence is a mean, and would blur what the other nodes show.
			if increase, ok := tracker.Observe(s.At(i), s.Value(i, column)); ok && (sparse || increase.To.Sub(increase.From) <= 3*interval) {
				to.add(r.grid, tick-(increase.To-increase.From), tick, increase.Rate())
			}
		} else if x, ok := s.Value(i, column).Float(); ok {
			from := tick.Add(-interval)
			if sparse && i > 0 {
				from = s.Times[i-1]
			}
			to.add(r.grid, from, tick, x)
		}
	}
}

func together(string) (string, bool) { return "", true }

func apart(instance string) (string, bool) { return instance, true }

// acrossRanks takes an application's series that differ only in rank as one.
func acrossRanks(instance string) (string, bool) {
	name, tags := appset.Parse(instance)
	delete(tags, appset.RankTag)
	delete(tags, appset.OwnerTag)
	return appset.Instance(name, tags), true
}

// matching takes the series that have a chosen one's name and tags as one.
func matching(chosen string) func(string) (string, bool) {
	wantedName, wantedTags := appset.Parse(chosen)
	return func(instance string) (string, bool) {
		name, tags := appset.Parse(instance)
		maps.DeleteFunc(tags, func(key, _ string) bool { return wantedTags[key] == "" })
		return chosen, name == wantedName && maps.Equal(tags, wantedTags)
	}
}
