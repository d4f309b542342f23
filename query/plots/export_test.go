package plots

import (
	"context"

	"strobe/query"
)

// ReadInParts reads a metric in scans that divide the nodes at cuts, and returns each node's means.
// The tests are in a package of their own, since the service that they ask imports this one.
func ReadInParts(ctx context.Context, s query.Service, name string, p query.Period, columns int, cuts ...string) (query.Grid, map[string][]query.Number, error) {
	d, err := open(ctx, s)
	if err != nil {
		return query.Grid{}, nil, err
	}
	q, err := d.quantity(name)
	if err != nil {
		return query.Grid{}, nil, err
	}
	f, err := d.read(ctx, q, reading{Period: p, columns: columns, cuts: cuts})
	if err != nil {
		return query.Grid{}, nil, err
	}
	means := map[string][]query.Number{}
	for node, t := range f.tracks {
		means[node] = t.mean
	}
	return f.Grid, means, nil
}
