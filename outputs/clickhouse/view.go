package clickhouse

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/store"
)

// Watch returns a function that gives a view of what all roots have
// written to a cluster. A view's sets are those of its moment; ClickHouse has no
// snapshots, so its rows and jobs are those of each call's.
func Watch(config Config) func(context.Context) (store.View, error) {
	client, err := NewClient(config)
	return func(ctx context.Context) (store.View, error) {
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

type clusterView struct{ catalog *Catalog }

func (v clusterView) Sets() []string                   { return v.catalog.Sets() }
func (v clusterView) Schema(set string) *metric.Schema { return v.catalog.Schema(set) }

func (v clusterView) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return store.ScanRaw(ctx, v.catalog, v.Schema(q.Set), q)
}

func (v clusterView) jobsIn(records store.JobRecords) store.View {
	return store.ViewOfJobs("ClickHouse", v.catalog.Cluster(), records)
}

func (v clusterView) Run(ctx context.Context, reference string) (store.Run, error) {
	name, _, _ := strings.Cut(reference, "@")
	var records store.JobRecords
	var err error
	if metric.CheckJobID(name) == nil { // the Reader says what is wrong with it
		if records, err = v.catalog.Named(ctx, name, true); err != nil {
			return store.Run{}, err
		}
	}
	run, err := v.jobsIn(records).Run(ctx, reference)
	if err != nil {
		return run, err
	}
	for _, same := range records.Merge(v.catalog.Cluster()) {
		if nodes := same.Unreported(); len(nodes) > 0 && same.ID == run.ID && same.Cluster == run.Cluster && same.Start == run.Start {
			others, err := v.catalog.JobsOnNodes(ctx, nodes, run.Start, run.End)
			same.MarkShared(others)
			run.Job = same.Job
			return run, err
		}
	}
	return run, nil
}

func (v clusterView) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		// waiting are the runs that one of a later stretch may yet come before.
		var waiting []store.Run
		for stretch, err := range v.stretches(ctx, q) {
			if err != nil {
				yield(store.Run{}, err)
				return
			}
			for run, err := range v.jobsIn(stretch.JobRecords).Runs(ctx, q) {
				if err != nil {
					yield(store.Run{}, err)
					return
				}
				waiting = append(waiting, run)
			}
			slices.SortStableFunc(waiting, func(a, b store.Run) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
			for ; len(waiting) > 0 && waiting[0].Start < stretch.Next; waiting = waiting[1:] {
				if !yield(waiting[0], nil) {
					return
				}
			}
		}
	}
}

func (v clusterView) stretches(ctx context.Context, q store.JobQuery) iter.Seq2[Stretch, error] {
	if q.Job == "" {
		return v.catalog.During(ctx, max(0, q.From), cmp.Or(q.To, metric.MaxTime), q.Filters())
	}
	return func(yield func(Stretch, error) bool) {
		records, err := v.catalog.Named(ctx, q.Job, false)
		yield(Stretch{JobRecords: records, Next: metric.MaxTime + 1}, err)
	}
}
