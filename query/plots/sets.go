package plots

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query"
)

// dataset is a service, and the columns that it has.
type dataset struct {
	query.Service
	schemas []*metric.Schema
}

func open(ctx context.Context, s query.Service) (dataset, error) {
	schemas, err := s.Sets(ctx)
	return dataset{s, schemas}, err
}

func (d dataset) schema(set string) *metric.Schema {
	if i := slices.IndexFunc(d.schemas, func(s *metric.Schema) bool { return s.Set == set }); i >= 0 {
		return d.schemas[i]
	}
	return nil
}

// usable returns q with only the sources and optional columns that there are.
func (d dataset) usable(q Quantity) (_ Quantity, ok bool) {
	sources := slices.Concat(q.sources, d.reductionsOf(q.sources))
	q.sources = nil
	for _, s := range sources {
		schema := d.schema(s.set)
		if schema == nil {
			continue
		}
		absent := func(t term) bool { i := schema.Index(t.column); return i < 0 || schema.Metrics[i].Type == metric.Text }
		s.terms = slices.DeleteFunc(slices.Clone(s.terms), func(t term) bool { return t.optional && absent(t) })
		if !slices.ContainsFunc(s.terms, absent) {
			q.sources = append(q.sources, s)
		}
	}
	return q, len(q.sources) > 0
}

// reductionsOf returns the same sources in the sets that reduce theirs by node,
// for nodes whose raw rows are not forwarded. There, a counter's mean is its rate.
func (d dataset) reductionsOf(sources []source) []source {
	var reduced []source
	for _, s := range sources {
		for _, schema := range d.schemas {
			if schema.Reduces == (metric.Reduction{Set: s.set, By: "node"}) {
				means := s
				means.set, means.terms = schema.Set, slices.Clone(s.terms)
				for i := range means.terms {
					means.terms[i].column += "_mean"
				}
				reduced = append(reduced, means)
			}
		}
	}
	return reduced
}

// named returns the derived quantities that can be computed.
func (d dataset) named() []Quantity {
	var quantities []Quantity
	for _, q := range derived() {
		if q, ok := d.usable(q); ok {
			quantities = append(quantities, q)
		}
	}
	return quantities
}

// columns returns a quantity for each numeric column.
func (d dataset) columns() []Quantity {
	var quantities []Quantity
	for _, schema := range d.schemas {
		for _, m := range schema.Metrics {
			if m.Type != metric.Text {
				quantities = append(quantities, ofColumn(schema.Set, m))
			}
		}
	}
	return quantities
}

func (d dataset) quantity(name string) (Quantity, error) {
	quantities := d.named()
	if strings.Contains(name, ".") {
		quantities = d.columns()
	}
	if i := slices.IndexFunc(quantities, func(q Quantity) bool { return q.Metric == name }); i >= 0 {
		return quantities[i], nil
	}
	return Quantity{}, query.Refuse(fs.ErrNotExist, "there are no rows for the metric %.200q; choose another", name)
}
