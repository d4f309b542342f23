package store

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/clickhouse"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/rollup"
)

// WatchClickHouse returns a function that gives a view of what all roots have
// written to a cluster. A view's sets are those of its moment; ClickHouse has no
// snapshots, so its rows and jobs are those of each call's.
func WatchClickHouse(config ClickHouse) func(context.Context) (View, error) {
	client, err := clickhouse.NewClient(config)
	return func(ctx context.Context) (View, error) {
		if err != nil {
			return nil, err
		}
		catalog, err := client.Catalog(ctx)
		if err != nil {
			return nil, err
		}
		return clusterView{catalog}, nil
	}
}

type clusterView struct{ catalog *clickhouse.Catalog }

func (v clusterView) Sets() []string                   { return v.catalog.Sets() }
func (v clusterView) Schema(set string) *metric.Schema { return v.catalog.Schema(set) }

func (v clusterView) Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error] {
	return func(yield func(*metric.Series, error) bool) {
		schema := v.Schema(q.Set)
		if schema == nil {
			return
		}
		selection := (&Reader{manifest: &manifest{Sets: map[string]*metric.Schema{q.Set: schema}}}).selection(q)
		var window time.Duration
		for _, w := range rollup.Windows() {
			if w <= q.Resolution && !q.RawOnly && hasRollUps(schema) {
				window = w
			}
		}
		days, err := v.days(ctx, selection, window)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, day := range days {
			rows := v.catalog.Rows(ctx, selection, day, day)
			if window > 0 {
				rows = v.rolledUp(ctx, selection, day, window, q.Extremes)
			}
			for series, err := range rows {
				if !yield(series, err) || err != nil {
					return
				}
			}
		}
	}
}

// days returns those with raw rows or, if there is a window, with the end of one.
func (v clusterView) days(ctx context.Context, selection *merge.Selection, window time.Duration) ([]journal.Day, error) {
	if window == 0 {
		return v.catalog.Days(ctx, selection)
	}
	wide := *selection
	from, to := selection.Bounds(window)
	wide.From, wide.To, wide.Margin = from.Add(-window), to.Add(window), 0
	days, err := v.catalog.Days(ctx, &wide)
	for _, day := range days {
		days = append(days, day+1)
	}
	slices.Sort(days)
	return slices.Compact(days), err
}

// rolledUp makes the windows that a store would hold, from raw rows.
func (v clusterView) rolledUp(ctx context.Context, selection *merge.Selection, day journal.Day, window time.Duration, extremes bool) merge.Source {
	from, to := selection.Bounds(window)
	from = rollup.End(max(from, day.Start()), window)
	to = min(rollup.End(to, window), ((day + 1).Start() - 1).Truncate(window))
	if from > to || selection.To < 0 {
		return merge.Merge(nil)
	}
	lead := window
	if extremes {
		lead += max(window, 10*time.Minute) // for the rate that leads into the first window
	}
	raw := *selection
	raw.From, raw.To, raw.Margin = max(0, from.Add(-lead)+1), to, 0
	layout := rollup.NewLayout(selection.Schema, extremes)
	return layout.Finish(layout.Fold(v.catalog.Rows(ctx, &raw, journal.DayOf(raw.From), day), window), window, from)
}

// jobsIn returns a Reader that has only some records of jobs, and so no file to
// open. Its directory is what its errors call it.
func (v clusterView) jobsIn(records jobindex.Changes) *Reader {
	return &Reader{dir: disk.OS("ClickHouse"), manifest: &manifest{Cluster: v.catalog.Cluster()}, jobs: records}
}

func (v clusterView) Run(ctx context.Context, reference string) (Run, error) {
	name, _, _ := strings.Cut(reference, "@")
	var records jobindex.Changes
	var err error
	if metric.CheckJobID(name) == nil { // the Reader says what is wrong with it
		if records, err = v.catalog.Named(ctx, name, true); err != nil {
			return Run{}, err
		}
	}
	run, err := v.jobsIn(records).Run(ctx, reference)
	if err != nil {
		return run, err
	}
	for _, same := range jobindex.Merge(records, v.catalog.Cluster()) {
		if nodes := same.Unreported(); len(nodes) > 0 && same.ID == run.ID && same.Cluster == run.Cluster && same.Start == run.Start {
			others, err := v.catalog.JobsOnNodes(ctx, nodes, run.Start, run.End)
			same.MarkShared(others)
			run.Job = same.Job
			return run, err
		}
	}
	return run, nil
}

func (v clusterView) Runs(ctx context.Context, q JobQuery) iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		// waiting are the runs that one of a later stretch may yet come before.
		var waiting []Run
		for stretch, err := range v.stretches(ctx, q) {
			if err != nil {
				yield(Run{}, err)
				return
			}
			for run, err := range v.jobsIn(stretch.Changes).Runs(ctx, q) {
				if err != nil {
					yield(Run{}, err)
					return
				}
				waiting = append(waiting, run)
			}
			slices.SortStableFunc(waiting, func(a, b Run) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
			for ; len(waiting) > 0 && waiting[0].Start < stretch.Next; waiting = waiting[1:] {
				if !yield(waiting[0], nil) {
					return
				}
			}
		}
	}
}

func (v clusterView) stretches(ctx context.Context, q JobQuery) iter.Seq2[clickhouse.Stretch, error] {
	if q.Job == "" {
		return v.catalog.During(ctx, max(0, q.From), cmp.Or(q.To, metric.MaxTime))
	}
	return func(yield func(clickhouse.Stretch, error) bool) {
		records, err := v.catalog.Named(ctx, q.Job, false)
		yield(clickhouse.Stretch{Changes: records, Next: metric.MaxTime + 1}, err)
	}
}
