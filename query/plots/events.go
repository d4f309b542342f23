package plots

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"strobe/metric/eventset"
	"strobe/query"
	"strobe/store"
)

const maxEvents = 200

// events returns the earliest in the period.
func (d dataset) events(ctx context.Context, r reading) ([]query.Event, error) {
	events := []query.Event{}
	if d.rows.Schema(eventset.Schema.Set) == nil {
		return events, nil
	}
	trim := func() {
		slices.SortStableFunc(events, func(a, b query.Event) int { return cmp.Compare(a.Time, b.Time) })
		events = events[:min(len(events), maxEvents)]
	}
	q := store.Query{Set: eventset.Schema.Set, Metrics: []string{eventset.Schema.Metrics[eventset.Message].Name}, Nodes: r.nodes, From: r.From, To: r.To}
	for s, err := range d.rowsOf(r.job).Scan(ctx, q) {
		if errors.Is(err, fs.ErrPermission) {
			break
		} else if err != nil {
			return nil, err
		}
		policy, instance, _ := strings.Cut(s.Instance, "/")
		for i, at := range s.Times {
			events = append(events, query.Event{Time: at, Node: s.Node, Policy: policy, Instance: instance, Message: s.Value(i, 0).String()})
			if len(events) > 4*maxEvents {
				trim()
			}
		}
	}
	trim()
	return events, nil
}
