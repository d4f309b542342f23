package source_test

import (
	"testing"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

func TestTallyGivesNoRateAcrossAGap(t *testing.T) {
	var total source.RunningTotal
	var tracker metric.CounterTracker
	tracker.Observe(0, metric.UintValue(total.Add(100)))
	for i, step := range []struct {
		gap      bool
		increase uint64
	}{{false, 10}, {true, 500}, {true, 500}, {false, 7}, {true, 3}, {false, 0}} {
		if step.gap {
			total.MarkGap()
		}
		got, known := tracker.Observe(metric.Time(i+1), metric.UintValue(total.Add(step.increase)))
		if known == step.gap || known && got.Delta != float64(step.increase) {
			t.Errorf("step %d %+v: increase %v, known %v", i, step, got.Delta, known)
		}
	}
}

func TestTallyFollowsAWrappingCounter(t *testing.T) {
	var total source.RunningTotal
	total.MarkGap()
	for i, step := range []struct {
		reading, wrapsAt, want uint64
		continuous             bool
	}{
		{4e9, 1 << 32, 4e9, false},
		{5, 1 << 32, 1<<32 + 5, true},
		{4, 0, source.RestartValue, false},
		{0, 0, source.RestartValue - 1, false},
		{11, 0, source.RestartValue + 10, true},
	} {
		if got, continuous := total.Follow(step.reading, step.wrapsAt); got != step.want || continuous != step.continuous {
			t.Errorf("step %d %+v: got %d, %v", i, step, got, continuous)
		}
	}
}
