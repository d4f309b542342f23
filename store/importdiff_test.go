package store

import (
	"testing"
	"time"

	"strobe/metric"
	"strobe/store/internal/merge"
)

func TestRowsWithinRollUpsAreNotAddedAgain(t *testing.T) {
	t.Parallel()
	const midnight = metric.Time(1769904000e6)
	schema := &metric.Schema{Set: "x"}
	source := func(window time.Duration, minutes ...int) merge.Source {
		s := &metric.Series{Schema: schema, Node: "n1", RolledUp: window > 0, Interval: window}
		for _, minute := range minutes {
			s.Times = append(s.Times, midnight.Add(time.Duration(minute)*time.Minute))
			s.Offsets, s.Jobs = append(s.Offsets, metric.NoOffset), append(s.Jobs, "")
		}
		return func(yield func(*metric.Series, error) bool) { yield(s, nil) }
	}
	d := differ{table: metric.Table{Schema: schema}, report: func(int) {}}
	// The store has the hours that end at 02:00 and 23:00, and the day's last is filed under the next.
	check(t, d.addDay(source(0, 60, 61, 120, 121, 1379, 1439), source(time.Hour, 120, 1380)))
	if d.result.Added != 2 || d.result.RolledUp != 4 {
		t.Errorf("got %+v, want minutes 60 and 121 added and 4 rows left out", d.result)
	}
}
