package measure

import (
	"context"
	"fmt"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/store"
)

// Reporting returns those of the nodes that have a row of a probe's instances in
// their spans, raw or reduced, even if it is all null.
func (j *Job) Reporting(ctx context.Context, nodes []string, probe Probe) (map[string]bool, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	found := map[string]bool{}
	for _, schema := range quantity.SetsByNode(j.Source, probe.Set) {
		query := anyColumn(schema, j.Part)
		query.Nodes, query.Instances = nodes, probe.Instances
		for chunk, err := range j.Source.Scan(ctx, query) {
			if err != nil {
				return nil, fmt.Errorf("reading set %s: %w", schema.Set, err)
			}
			if slices.ContainsFunc(j.Spans[chunk.Node], func(s metric.Span) bool { return reaches(chunk, schema, s.From, s.To) }) {
				found[chunk.Node] = true
			}
		}
	}
	return found, nil
}

// ReducedAway reports whether, while a job ran, a set reached the store only as
// reductions that none of the sources in it can use.
func ReducedAway(ctx context.Context, src Source, job *metric.Job, set string, sources []quantity.Source) (bool, error) {
	var usable, unusable []*metric.Schema
	for _, schema := range quantity.ReductionsOf(src, set) {
		canUse := func(s quantity.Source) bool {
			_, ok := s.Over(schema)
			return ok
		}
		if slices.ContainsFunc(sources, canUse) {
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
