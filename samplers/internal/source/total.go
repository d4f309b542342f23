package source

import "strobe/metric"

// RestartValue is the most that Follow falls to. It is low, so that the fall
// still shows some readings later, yet leaves room for more falls.
const RestartValue = 1_000_000

// RunningTotal builds a counter from increases, some of which may be unknown.
//
// Readers take rates across nulls, so a counter that merely paused would make
// the unknown stretch look idle. After a gap a RunningTotal falls instead, which
// readers know as a reset: increases of 5 and 5, a gap, and then 3 give 5, 10, 3.
type RunningTotal struct {
	sum, reading uint64
	started, gap bool
}

// MarkGap notes that the next increase is unknown. Before the first, it has no effect.
func (t *RunningTotal) MarkGap() { t.gap = t.started }

// Add takes an increase and returns the counter.
func (t *RunningTotal) Add(increase uint64) uint64 {
	if !t.gap {
		t.sum += increase
	} else if t.sum > 0 {
		t.sum = min(increase, t.sum-1)
	}
	t.started, t.gap = true, false
	return t.sum
}

// Follow is Add for the next reading of a counter that wraps at wrapsAt; if
// that is 0, a decrease is a gap. The RunningTotal starts at the first reading. It
// also reports whether the increase since the last one is known.
func (t *RunningTotal) Follow(reading, wrapsAt uint64) (counter uint64, continuous bool) {
	increase, ok := metric.WrapDelta(t.reading, reading, wrapsAt)
	t.reading = reading
	if !ok {
		t.MarkGap()
	}
	if t.gap {
		increase = RestartValue
	}
	continuous = t.started && !t.gap
	return t.Add(increase), continuous
}
