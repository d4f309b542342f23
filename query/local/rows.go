package local

import (
	"context"
	"iter"

	"strobe/metric"
	"strobe/quantity/jobrows"
	"strobe/query"
)

// Sets implements query.Service.
func (l Service) Sets(context.Context) ([]*metric.Schema, error) {
	var schemas []*metric.Schema
	for _, set := range l.View.Sets() {
		schemas = append(schemas, l.View.Schema(set))
	}
	return schemas, nil
}

// Scan implements query.Service.
func (l Service) Scan(ctx context.Context, q query.RowQuery) iter.Seq2[*metric.Series, error] {
	if q.Job == "" {
		return l.View.Scan(ctx, q.Query)
	}
	return func(yield func(*metric.Series, error) bool) {
		job, err := l.Job(ctx, q.Job)
		if err != nil {
			yield(nil, err)
			return
		}
		jobrows.Data{Data: l.View, Job: &job, Confined: q.Confined}.Scan(ctx, q.Query)(yield)
	}
}
