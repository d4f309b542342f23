package service

import (
	"context"
	"iter"

	"strobe/metric"
)

// Sets implements Service.
func (l Local) Sets(context.Context) ([]*metric.Schema, error) {
	var schemas []*metric.Schema
	for _, set := range l.View.Sets() {
		schemas = append(schemas, l.View.Schema(set))
	}
	return schemas, nil
}

// Scan implements Service.
func (l Local) Scan(ctx context.Context, q RowQuery) iter.Seq2[*metric.Series, error] {
	if q.Job != "" {
		job, err := l.Job(ctx, q.Job)
		if err != nil {
			return func(yield func(*metric.Series, error) bool) { yield(nil, err) }
		}
		if q.From = max(q.From, job.Start); q.To == 0 || q.To > job.End {
			q.To = job.End
		}
		if len(q.Nodes) == 0 {
			q.Nodes = job.Nodes()
		}
	}
	return l.View.Scan(ctx, q.Query)
}
