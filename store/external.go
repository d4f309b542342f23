package store

// This file lets a View of data that is kept elsewhere, such as in a database, answer by the store's own rules.

import (
	"context"
	"iter"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/rollup"
)

// Selection is the rows and columns that a Query asks for.
type Selection = merge.Selection

// JobRecords are what nodes, the scheduler and the scorer have said of jobs, before it is merged into runs.
type JobRecords = jobindex.Changes

// RawRows are rows that are kept without roll-ups.
type RawRows interface {
	// Days returns the start of each UTC day that may hold selected rows, in order.
	Days(ctx context.Context, selection *Selection) ([]metric.Time, error)
	// Rows returns the selected rows from one tick to another, each once, sorted by node, instance and time.
	Rows(ctx context.Context, selection *Selection, from, to metric.Time) iter.Seq2[*metric.Series, error]
}

// ScanRaw is Reader.Scan for raw rows of a set with the given schema, which is nil if it has none. Where the
// query allows roll-ups, it makes the windows that a store would hold.
func ScanRaw(ctx context.Context, stored RawRows, names *NodeNames, schema *metric.Schema, q Query) iter.Seq2[*metric.Series, error] {
	raw := namedRows{stored, names}
	return seq.Of(func(emit func(*metric.Series) error) error {
		if schema == nil {
			return nil
		}
		selection := q.selection(schema)
		var window time.Duration
		if !q.RawOnly && hasRollUps(schema) {
			window = q.Window()
		}
		days, err := rawDays(ctx, raw, selection, window)
		if err != nil {
			return err
		}
		for _, day := range days {
			rows := raw.Rows(ctx, selection, day.Start(), (day+1).Start()-1)
			if window > 0 {
				rows = rollUpRaw(ctx, raw, selection, day, window, &q)
			}
			if err := seq.Each(rows, emit); err != nil {
				return err
			}
		}
		return nil
	})
}

// namedRows gives rows under their nodes' names.
type namedRows struct {
	stored RawRows
	names  *NodeNames
}

func (r namedRows) Days(ctx context.Context, selection *Selection) (days []metric.Time, _ error) {
	for _, part := range r.names.Split(selection) {
		more, err := r.stored.Days(ctx, part.Selection)
		if err != nil {
			return nil, err
		}
		days = append(days, more...)
	}
	slices.Sort(days)
	return slices.Compact(days), nil
}

func (r namedRows) Rows(ctx context.Context, selection *Selection, from, to metric.Time) merge.Source {
	var sources []merge.Source
	for _, part := range r.names.Split(selection) {
		sources = append(sources, part.Named(r.stored.Rows(ctx, part.Selection, from, to)))
	}
	return merge.Merge(sources)
}

// rawDays returns the days with raw rows or, if there is a window, with the end of one.
func rawDays(ctx context.Context, raw RawRows, selection *Selection, window time.Duration) (days []journal.Day, _ error) {
	wide := *selection
	if window > 0 {
		from, to := selection.Bounds(window)
		wide.From, wide.To, wide.Margin = from.Add(-window), to.Add(window), 0
	}
	starts, err := raw.Days(ctx, &wide)
	for _, start := range starts {
		days = append(days, journal.DayOf(start))
		if window > 0 {
			days = append(days, journal.DayOf(start)+1)
		}
	}
	return slices.Compact(days), err
}

// rollUpRaw makes the windows that end on a day.
func rollUpRaw(ctx context.Context, raw RawRows, selection *Selection, day journal.Day, window time.Duration, q *Query) merge.Source {
	from, to := windowsOn(day, selection, window)
	if from > to || selection.To < 0 {
		return merge.Merge(nil)
	}
	layout := rollup.NewLayout(selection.Schema, q.detail())
	wide := *selection
	wide.From, wide.To, wide.Margin = max(0, layout.ReadFrom(from, window).Add(-window)+1), to, 0
	noSums := slices.Repeat([]merge.Source{merge.Merge(nil)}, len(q.Sums))
	return layout.Read(nil, raw.Rows(ctx, &wide, wide.From, wide.To), window, from, q.Sums, noSums)
}

// ViewOfJobs returns a View that has only these records. Those that name no cluster belong to the given one.
// Its errors call it by the name of its source.
func ViewOfJobs(source, cluster string, names *NodeNames, records JobRecords) View {
	r := detachedReader(disk.OS(source), &manifest{Cluster: cluster}, records)
	r.resolveNames = func() *NodeNames { return names }
	return r
}
