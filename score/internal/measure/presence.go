package measure

import (
	"context"
	"fmt"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// Reporting returns those of the nodes that have a row of a probe's instances in
// their spans, raw or reduced, even if it is all null.
func Reporting(ctx context.Context, src Source, job *metric.Job, nodes []string, probe Probe) (map[string]bool, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	spans, found := SpansByNode(job), map[string]bool{}
	for _, schema := range append(reductionsOf(src, probe.Set), src.Schema(probe.Set)) {
		if schema == nil || schema.Set != probe.Set && schema.Reduces.By != byNode {
			continue
		}
		query := anyColumn(schema, job)
		query.Nodes, query.Instances = nodes, probe.Instances
		for chunk, err := range src.Scan(ctx, query) {
			if err != nil {
				return nil, fmt.Errorf("reading set %s: %w", schema.Set, err)
			}
			if slices.ContainsFunc(spans[chunk.Node], func(s metric.Span) bool { return reaches(chunk, schema, s.From, s.To) }) {
				found[chunk.Node] = true
			}
		}
	}
	return found, nil
}

// ReducedAway reports whether, while a job ran, a set reached the store only as
// reductions that none of the probes of it can use.
func ReducedAway(ctx context.Context, src Source, job *metric.Job, set string, probes []Probe) (bool, error) {
	var usable, unusable []*metric.Schema
	for _, schema := range reductionsOf(src, set) {
		if slices.ContainsFunc(probes, func(p Probe) bool { _, ok := p.over(schema); return ok }) {
			usable = append(usable, schema)
		} else {
			unusable = append(unusable, schema)
		}
	}
	if found, err := anyRow(ctx, src, job, unusable); !found {
		return false, err
	}
	if raw := src.Schema(set); raw != nil {
		usable = append(usable, raw)
	}
	found, err := anyRow(ctx, src, job, usable)
	return !found && err == nil, err
}

// anyRow reports whether one of the sets has a row, of any node, while a job ran.
func anyRow(ctx context.Context, src Source, job *metric.Job, sets []*metric.Schema) (bool, error) {
	for _, schema := range sets {
		for chunk, err := range src.Scan(ctx, anyColumn(schema, job)) {
			if err != nil {
				return false, fmt.Errorf("reading set %s: %w", schema.Set, err)
			}
			if reaches(chunk, schema, job.Start, job.End) {
				return true, nil
			}
		}
	}
	return false, nil
}

// anyColumn names one column, since a query that names none reads them all.
func anyColumn(schema *metric.Schema, job *metric.Job) store.Query {
	return store.Query{Set: schema.Set, Metrics: []string{schema.Metrics[0].Name}, From: job.Start, To: job.End, Margin: 1}
}

// reaches reports whether a row of a set was read, or its window lies in part,
// between two times.
func reaches(chunk *metric.Series, set *metric.Schema, from, to metric.Time) bool {
	for row, tick := range chunk.Times {
		if at := chunk.At(row); at >= from && at <= to || set.Reduces.Set != "" && tick > from && tick.Add(-chunk.Interval) < to {
			return true
		}
	}
	return false
}

// Instances returns, for each of the nodes, the sorted names of the instances
// that a set has between two times, also those whose rows are all null. With no
// nodes it returns those of all.
func Instances(ctx context.Context, src Source, set string, nodes []string, from, to metric.Time) (map[string][]string, error) {
	found := map[string][]string{}
	for _, schema := range append(reductionsOf(src, set), src.Schema(set)) {
		if schema == nil || schema.Set != set && schema.Reduces.By != byNode {
			continue
		}
		query := store.Query{Set: schema.Set, Metrics: []string{schema.Metrics[0].Name}, Nodes: nodes, From: from, To: to, Margin: margin}
		for chunk, err := range src.Scan(ctx, query) {
			if err != nil {
				return nil, fmt.Errorf("reading set %s: %w", schema.Set, err)
			}
			if i, has := slices.BinarySearch(found[chunk.Node], chunk.Instance); !has {
				found[chunk.Node] = slices.Insert(found[chunk.Node], i, chunk.Instance)
			}
		}
	}
	return found, nil
}
