package source_test

import (
	"testing"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

func TestTallyGivesNoRateAcrossAGap(t *testing.T) {
	var tally source.Tally
	var tracker metric.CounterTracker
	tracker.Observe(0, metric.UintValue(tally.Add(100)))
	for i, step := range []struct {
		gap      bool
		increase uint64
	}{{false, 10}, {true, 500}, {true, 500}, {false, 7}, {true, 3}, {false, 0}} {
		if step.gap {
			tally.Miss()
		}
		got, known := tracker.Observe(metric.Time(i+1), metric.UintValue(tally.Add(step.increase)))
		if known == step.gap || known && got.Delta != float64(step.increase) {
			t.Errorf("step %d %+v: increase %v, known %v", i, step, got.Delta, known)
		}
	}
}
