package rollup

import (
	"math"

	"strobe/metric"
	"strobe/store/internal/merge"
)

// A counter's increase within a window is last - first + drop, over the time
// between those readings less skipped. The readings 10, 30, 5 and 45, a second
// apart, have a drop of 25 and skip a second: the counter rose by 60 in two.

// addRise is addCounter for unsigned readings of which each was made later than the one before, and none is null.
// It stops where the counter does not simply rise or stand still, and returns how many it has taken.
func (c *cell) addRise(values []uint64, moments []metric.Time) (taken int) {
	if c.count == 0 {
		c.count, c.first, c.firstAt, c.cut = 1, values[0], moments[0], false
		c.highest, c.last, c.lastAt = values[0], values[0], moments[0]
		taken = 1
	} else if c.cut || moments[0] <= c.lastAt {
		return 0
	}
	if taken == len(values) {
		return taken
	}
	if values[0] == c.highest && merge.IsConstant(values) {
		c.include(0)
		c.last, c.lastAt = values[0], moments[len(values)-1]
		return len(values)
	}
	// Rates that are not negative are in the order of their bits, which can be compared without a branch.
	low, high := int64(math.Float64bits(c.low)), int64(math.Float64bits(c.high))
	before, since := c.highest, c.lastAt
	for moments = moments[:len(values)]; taken < len(values) && values[taken] >= before; taken++ {
		rate := int64(math.Float64bits(metric.Increase{From: since, To: moments[taken], Delta: float64(values[taken] - before)}.Rate()))
		low, high = min(low, rate), max(high, rate)
		before, since = values[taken], moments[taken]
	}
	if taken > 0 {
		c.low, c.high = math.Float64frombits(uint64(low)), math.Float64frombits(uint64(high))
		c.highest, c.last, c.lastAt = before, before, since
	}
	return taken
}

// addCounter takes any readings.
func (c *cell) addCounter(f *field, values []uint64, known []bool, moments []metric.Time) {
	highest := c.highest
	for i, bits := range values {
		if !known[i] {
			continue
		}
		at := moments[i]
		switch {
		case c.count == 0:
			c.count, c.first, c.firstAt, highest = 1, bits, at, bits
		case c.cut:
			c.skip(f, bits, max(at, c.lastAt+1))
			highest = bits
		default:
			increase, ok := f.increase(highest, c.lastAt, bits, at)
			if ok {
				c.include(increase.Rate())
			} else if at > c.lastAt {
				c.skip(f, bits, at)
			}
			if !ok || increase.Delta > 0 {
				highest = bits
			}
		}
		c.last, c.lastAt, c.cut = bits, at, false
	}
	c.highest = highest
}

// skip leaves the interval from the last reading to the next one out of the increase.
func (c *cell) skip(f *field, next uint64, at metric.Time) {
	c.drop = f.add(c.drop, f.subtract(c.last, next))
	c.skipped += at - c.lastAt
}

// add and subtract work on values of the field's type. Integers may wrap, which cancels out in an increase.
func (f *field) add(a, b uint64) uint64 {
	if f.Type == metric.Float {
		return math.Float64bits(math.Float64frombits(a) + math.Float64frombits(b))
	}
	return a + b
}

func (f *field) subtract(a, b uint64) uint64 {
	if f.Type == metric.Float {
		return math.Float64bits(math.Float64frombits(a) - math.Float64frombits(b))
	}
	return a - b
}

// increase returns a counter's between two readings. There is none across a reset.
func (f *field) increase(before uint64, since metric.Time, after uint64, at metric.Time) (metric.Increase, bool) {
	if f.Type == metric.Uint && after >= before && at > since {
		return metric.Increase{From: since, To: at, Delta: float64(after - before)}, true
	}
	readings := metric.Vector{Bits: []uint64{before, after}, Known: []bool{true, true}}
	tracker := metric.CounterTracker{Slack: f.Slack}
	tracker.Observe(since, readings.Get(0, f.Type))
	increase, ok := tracker.Observe(at, readings.Get(1, f.Type))
	return increase, ok && !math.IsInf(increase.Rate(), 0)
}

// combineCounters makes c of two parts of a window. The parts overlap if late rows fell between
// others. The rates at their edges are then missing from the extremes.
func (c *cell) combineCounters(f *field, earlier, later cell) {
	if later.firstAt < earlier.firstAt {
		earlier, later = later, earlier
	}
	overlap := later.firstAt <= earlier.lastAt
	if increase, ok := f.increase(earlier.last, earlier.lastAt, later.first, later.firstAt); ok && !c.cut {
		c.include(increase.Rate())
	} else if !overlap {
		earlier.skip(f, later.first, later.firstAt)
	}
	c.first, c.firstAt, c.last, c.lastAt = earlier.first, earlier.firstAt, earlier.last, earlier.lastAt
	if later.lastAt >= earlier.lastAt {
		c.last, c.lastAt = later.last, later.lastAt
	}
	c.drop, c.skipped = f.add(earlier.drop, later.drop), earlier.skipped+later.skipped
	if !overlap {
		return
	}
	// Late rows have filled a gap. If there is any sign of a reset, nothing tells how the parts fit together.
	_, rose := f.increase(earlier.first, 0, later.first, 1)
	if c.skipped > 0 || !rose || c.cut {
		c.drop, c.skipped = f.subtract(c.first, c.last), c.lastAt-c.firstAt
	}
}

// loadFirst reads the columns from firstColumn on.
func (c *cell) loadFirst(columns []metric.Vector, row int, end metric.Time) {
	c.first, c.firstAt = columns[firstColumn].Bits[row], end+metric.Time(columns[firstAtColumn].Bits[row])
	c.drop, c.skipped = 0, 0
	if columns[skippedColumn].Known[row] {
		c.drop, c.skipped = columns[dropColumn].Bits[row], metric.Time(columns[skippedColumn].Bits[row])
	}
}

// skipUnrecordedReset leaves out all of a partial row that shows a reset which it does not record.
// It would no longer show once the row is combined with others, in which the counter passes its old value.
func (c *cell) skipUnrecordedReset(f *field) {
	if c.skipped > 0 || c.lastAt <= c.firstAt {
		return
	}
	increase, rose := f.increase(c.first, c.firstAt, c.last, c.lastAt)
	if !rose || c.low <= c.high && hidesReset(increase, c.low) {
		c.drop, c.skipped = f.subtract(c.first, c.last), c.lastAt-c.firstAt
	}
}

// growth returns how much a counter rose within the window, and in how long.
func (c *cell) growth(f *field) (delta float64, covered metric.Time) {
	if c.skipped == 0 {
		// Older roll-ups recorded no resets. Where one shows, the increase is unknown.
		increase, ok := f.increase(c.first, c.firstAt, c.last, c.lastAt)
		if !ok {
			return 0, 0
		}
		return increase.Delta, c.lastAt - c.firstAt
	}
	bits := f.add(f.subtract(c.last, c.first), c.drop)
	delta = float64(int64(bits))
	if f.Type == metric.Float {
		delta = math.Float64frombits(bits)
	}
	if math.IsNaN(delta) || math.IsInf(delta, 0) {
		return 0, 0
	}
	return max(0, delta), c.lastAt - c.firstAt - c.skipped
}

// hidesReset reports whether a counter rose more slowly over a window than in any of its intervals. Roll-ups
// from before resets were recorded show in this way one after which the counter passed its old value.
func hidesReset(within metric.Increase, lowestRate float64) bool {
	const rounding = 1e-6
	return within.Delta*1e6 < lowestRate*float64(within.To-within.From)*(1-rounding)
}
