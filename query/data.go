package query

import (
	"context"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// Data is a Service's rows as a quantity.Data.
type Data struct {
	Schemas []*metric.Schema
	// Job, if set, is RowQuery.Job for every scan.
	Job     string
	service Service
}

// OpenData asks for the sets that there are.
func OpenData(ctx context.Context, s Service) (Data, error) {
	schemas, err := s.Sets(ctx)
	return Data{Schemas: schemas, service: s}, err
}

// Sets implements quantity.Data.
func (d Data) Sets() []string {
	var names []string
	for _, schema := range d.Schemas {
		names = append(names, schema.Set)
	}
	return names
}

// Schema implements quantity.Data.
func (d Data) Schema(set string) *metric.Schema {
	if i := slices.IndexFunc(d.Schemas, func(s *metric.Schema) bool { return s.Set == set }); i >= 0 {
		return d.Schemas[i]
	}
	return nil
}

// Scan implements quantity.Data.
func (d Data) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return d.service.Scan(ctx, RowQuery{Query: q, Job: d.Job})
}
