package plots

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"strobe/metric"
)

const (
	eventSet  = "events"
	maxEvents = 200
)

// Event is something that a policy noticed on a node.
type Event struct {
	Time    metric.Time `json:"time"`
	Node    string      `json:"node"`
	Policy  string      `json:"policy"`
	Message string      `json:"message"`
}

// events returns the earliest in the period.
func (d dataset) events(ctx context.Context, r reading) ([]Event, error) {
	events := []Event{}
	if d.schema(eventSet) == nil {
		return events, nil
	}
	trim := func() {
		slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Time, b.Time) })
		events = events[:min(len(events), maxEvents)]
	}
	query := r.query(eventSet, []string{"message"}, 0)
	query.Margin, query.Extremes = 0, false
	for s, err := range d.Scan(ctx, query) {
		if errors.Is(err, fs.ErrPermission) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, at := range s.Times {
			if events = append(events, Event{at, s.Node, s.Instance, s.Value(i, 0).String()}); len(events) > 4*maxEvents {
				trim()
			}
		}
	}
	trim()
	return events, nil
}
