package plots

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/metric/eventset"
)

const maxEvents = 200

// Event is something that a policy noticed.
type Event struct {
	Time metric.Time `json:"time"`
	// Node is "all" for the job as a whole.
	Node   string `json:"node"`
	Policy string `json:"policy"`
	// Instance is the device or the like that it concerns, if any.
	Instance string `json:"instance"`
	Message  string `json:"message"`
}

// events returns the earliest in the period.
func (d dataset) events(ctx context.Context, r reading) ([]Event, error) {
	events := []Event{}
	if d.schema(eventset.Schema.Set) == nil {
		return events, nil
	}
	trim := func() {
		slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Time, b.Time) })
		events = events[:min(len(events), maxEvents)]
	}
	query := r.query(eventset.Schema.Set, []string{eventset.Schema.Metrics[eventset.Message].Name}, 0)
	query.Margin, query.Extremes = 0, false
	for s, err := range d.Scan(ctx, query) {
		if errors.Is(err, fs.ErrPermission) {
			break
		} else if err != nil {
			return nil, err
		}
		policy, instance, _ := strings.Cut(s.Instance, "/")
		for i, at := range s.Times {
			events = append(events, Event{at, s.Node, policy, instance, s.Value(i, 0).String()})
			if len(events) > 4*maxEvents {
				trim()
			}
		}
	}
	trim()
	return events, nil
}
