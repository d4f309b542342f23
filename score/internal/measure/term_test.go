package measure

import (
	"math/rand/v2"
	"testing"

	"strobe/metric"
)

func TestTheShortCutForRisingCountersAgreesWithTheTracker(t *testing.T) {
	const rows, slack = 2000, 3
	random := rand.New(rand.NewPCG(1, 2))
	chunk := &metric.Series{Schema: &metric.Schema{Metrics: []metric.Metric{{Slack: slack}}}, Columns: make([]metric.Vector, 1)}
	readings := make([]reading, rows)
	value, at := 1<<60, metric.Time(0)
	for row := range readings {
		// Steps go down within the slack and beyond it, and time may stand still.
		value, at = value+random.IntN(16)-5, at+metric.Time(random.IntN(20))
		chunk.Columns[0].Append(metric.UintValue(uint64(value)))
		readings[row].at = at
	}
	new(termState).addTo(readings, chunk, 0, &Probe{Kind: metric.Counter, Terms: []Term{{}}})

	tracker := metric.CounterTracker{Slack: slack}
	var want reading
	for row, got := range readings {
		increase, ok := tracker.Observe(got.at, chunk.Value(row, 0))
		want.value += increase.Delta
		if !ok {
			want.restarts++
		}
		if got.value != want.value || got.restarts != want.restarts {
			t.Fatalf("row %d has grown by %v with %d restarts, want %v and %d", row, got.value, got.restarts, want.value, want.restarts)
		}
	}
}
