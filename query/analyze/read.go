package analyze

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/quantity"
	"strobe/query"
	"strobe/store"
)

// maxSignals bounds the memory that one set takes, at 256 KiB each.
const maxSignals = 512

// reader turns a job's rows into signals.
type reader struct {
	data query.Data
	job  *metric.Job
	grid grid
	// incomplete is set if a set had more signals than are kept.
	incomplete bool
}

// spacing returns the interval of a set's first rows, or 0 if it has none.
func (r *reader) spacing(ctx context.Context, schema *metric.Schema) (time.Duration, error) {
	first := quantity.Evaluator{Source: quantity.Column(schema.Set, schema.Metrics[0]), Emit: func(*quantity.Stretch) {}}
	var rows store.Query
	first.Ask(&rows, false)
	for s, err := range r.data.Scan(ctx, rows) {
		if err != nil {
			return 0, err
		}
		if interval, _ := first.Add(s); interval > 0 {
			return interval.Sub(0), nil
		}
	}
	return 0, nil
}

// signals are some that are being read. A key has no Instance where all of them are taken together.
type signals map[Subject]*signal

// varying returns the values of those that vary.
func (all signals) varying() map[Subject][]float64 {
	varying := map[Subject][]float64{}
	for key, s := range all {
		if values := s.values(); values != nil {
			varying[key] = values
		}
	}
	return varying
}

// add reports whether there was a value among the points.
func (r *reader) add(all signals, key Subject, points []quantity.Point) (found bool) {
	if !slices.ContainsFunc(points, func(p quantity.Point) bool { return p.Known }) {
		return false
	}
	if all[key] == nil && len(all) >= maxSignals {
		r.incomplete = true
		return true
	} else if all[key] == nil {
		all[key] = &signal{make([]float64, r.grid.bins), make([]float64, r.grid.bins)}
	}
	// A script's series has rows only when it publishes.
	sparse := key.Set == appset.Schema.Set
	for i := range points {
		p := &points[i]
		// Rates go by the true moments, and are filed by ticks, so that a bin has one interval's.
		length := p.Interval
		if p.From > 0 {
			length = p.At - p.From
		} else if sparse && i > 0 {
			length = p.Tick - points[i-1].Tick
		}
		// A rate across a silence is a mean, and would blur what the other nodes show.
		if p.Known && (sparse || length <= 3*p.Interval) {
			all[key].add(r.grid, p.Tick-length, p.Tick, p.Value)
		}
	}
	return true
}

// readQuantity returns its signal, or one for each instance, if it varies. They
// are named after the first source that a node had, which it also returns.
func (r *reader) readQuantity(ctx context.Context, q quantity.Quantity, apart bool) (map[Subject][]float64, *quantity.Source, error) {
	all := signals{}
	var first *quantity.Source
	values := quantity.Reader{Data: r.data, Expected: r.job.Nodes()}
	if apart {
		values.Group = quantity.ByInstance
	}
	values.Emit = func(source *quantity.Source, stretch *quantity.Stretch) bool {
		named := cmp.Or(first, source)
		found := r.add(all, Subject{named.Set, stretch.Group, named.Terms[0].Column}, stretch.Points)
		if found {
			first = named
		}
		return found
	}
	err := values.Read(ctx, q.In(r.data))
	return all.varying(), first, err
}

// readSet returns the signals of all of a set's metrics that vary. group says
// which of them a series belongs to, if any.
func (r *reader) readSet(ctx context.Context, set string, group func(instance string) (string, bool)) (map[Subject][]float64, error) {
	schema := r.data.Schema(set)
	if schema == nil {
		return nil, nil
	}
	all := signals{}
	var rows store.Query
	var instance string
	var columns []*quantity.Evaluator
	for _, m := range schema.Metrics {
		if m.Type != metric.Text {
			column := &quantity.Evaluator{Source: quantity.Column(set, m), Group: quantity.ByInstance}
			column.Emit = func(stretch *quantity.Stretch) { r.add(all, Subject{set, instance, m.Name}, stretch.Points) }
			column.Ask(&rows, false)
			columns = append(columns, column)
		}
	}
	if len(columns) == 0 {
		return nil, nil
	}
	// Their instance "all" holds the others.
	if set == "cpu" || set == "rapl" {
		rows.Instances = []string{metric.AllInstances}
	}
	for s, err := range r.data.Scan(ctx, rows) {
		if err != nil {
			return nil, err
		}
		var wanted bool
		instance, wanted = group(s.Instance)
		for i := 0; wanted && i < len(columns); i++ {
			columns[i].Add(s)
			columns[i].Flush()
		}
	}
	return all.varying(), nil
}

func together(string) (string, bool) { return "", true }

// acrossRanks takes an application's series that differ only in rank as one.
func acrossRanks(instance string) (string, bool) {
	name, tags, _ := appset.ParseRanked(instance)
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
