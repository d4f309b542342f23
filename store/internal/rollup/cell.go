package rollup

import (
	"math"

	"strobe/metric"
)

// sumScale keeps the sum of huge floats finite. Dividing by a power of two is exact.
const sumScale = 1 << 32

// cell is what is known of one metric in one window.
type cell struct {
	// count is 0 if all was null. It is exact only for a gauge.
	count uint64
	mean  float64
	// low is above high until there is an extreme.
	low, high       float64
	first, last     uint64
	firstAt, lastAt metric.Time
	text            string
}

func emptyCell() cell { return cell{low: math.Inf(1), high: math.Inf(-1)} }

func (c *cell) include(x float64) {
	// The built-in functions spend time on NaN, which cannot occur.
	if x < c.low {
		c.low = x
	}
	if x > c.high {
		c.high = x
	}
}

func (c *cell) addMean(mean float64, count uint64) {
	before := c.count
	c.count += count
	if before == 0 || mean == c.mean {
		c.mean = mean
		return
	}
	// One division, at the end, keeps a mean of whole numbers exact where it can be.
	sum := c.mean/sumScale*float64(before) + mean/sumScale*float64(count)
	c.mean = max(min(c.mean, mean), min(sum/float64(c.count)*sumScale, max(c.mean, mean)))
}

func toFloat(bits uint64, typ metric.Type) float64 {
	switch typ {
	case metric.Uint:
		return float64(bits)
	case metric.Int:
		return float64(int64(bits))
	}
	return math.Float64frombits(bits)
}

// standsStill reports whether all values are known, and equal. Most are.
func standsStill(values []uint64, known []bool) bool {
	known = known[:len(values)]
	for i, bits := range values {
		if bits != values[0] || !known[i] {
			return false
		}
	}
	return true
}

func (c *cell) addGauge(f *field, values []uint64, known []bool) {
	if standsStill(values, known) {
		x := toFloat(values[0], f.Type)
		c.include(x)
		c.addMean(x, uint64(len(values)))
		return
	}
	var sum float64
	var count uint64
	extremes := cell{low: c.low, high: c.high}
	for i, bits := range values {
		if known[i] {
			x := toFloat(bits, f.Type)
			extremes.include(x)
			sum, count = sum+x/sumScale, count+1
		}
	}
	c.low, c.high = extremes.low, extremes.high
	if count > 0 {
		c.addMean(max(c.low, min(sum/float64(count)*sumScale, c.high)), count)
	}
}

// addCounter takes readings, of which rising says that each was made later than the one before.
func (c *cell) addCounter(f *field, values []uint64, known []bool, moments []metric.Time, rising bool) {
	if last := len(values) - 1; last > 1 && rising && standsStill(values, known) {
		// Those in between add nothing to what the first two say.
		c.addCounter(f, values[:2], known, moments, false)
		c.lastAt = moments[last]
		return
	}
	highest := c.last
	for i, bits := range values {
		if !known[i] {
			continue
		}
		at := moments[i]
		switch {
		case c.count == 0:
			c.count, c.first, c.firstAt, highest = 1, bits, at, bits
		case f.Type == metric.Uint && bits >= highest && at > c.lastAt:
			c.include(metric.Increase{From: c.lastAt, To: at, Delta: float64(bits - highest)}.Rate())
			highest = bits
		default:
			rate, ok := f.rate(highest, c.lastAt, bits, at)
			if ok {
				c.include(rate)
			}
			if !ok || rate > 0 {
				highest = bits
			}
		}
		c.last, c.lastAt = bits, at
	}
}

// rate returns a counter's between two readings. There is none across a reset.
func (f *field) rate(before uint64, since metric.Time, after uint64, at metric.Time) (float64, bool) {
	if f.Type == metric.Uint && after >= before && at > since {
		return metric.Increase{From: since, To: at, Delta: float64(after - before)}.Rate(), true
	}
	readings := metric.Vector{Bits: []uint64{before, after}, Known: []bool{true, true}}
	tracker := metric.CounterTracker{Slack: f.Slack}
	tracker.Observe(since, readings.Get(0, f.Type))
	increase, ok := tracker.Observe(at, readings.Get(1, f.Type))
	rate := increase.Rate()
	return rate, ok && !math.IsInf(rate, 0)
}

// combine adds what is known of the same window, or of a part of it.
func (c *cell) combine(f *field, other *cell) {
	if other.count == 0 {
		return
	} else if c.count == 0 {
		*c = *other
		return
	}
	c.low, c.high = min(c.low, other.low), max(c.high, other.high)
	if f.role == gauge {
		c.addMean(other.mean, other.count)
		return
	}
	earlier, later := c, other
	if other.firstAt < c.firstAt {
		earlier, later = other, c
	}
	if f.role == counter {
		if rate, ok := f.rate(earlier.last, earlier.lastAt, later.first, later.firstAt); ok {
			c.include(rate)
		}
	}
	c.first, c.firstAt = earlier.first, earlier.firstAt
	if other.lastAt >= c.lastAt {
		c.last, c.lastAt, c.text = other.last, other.lastAt, other.text
	}
}

// load reads the cell from a partial row.
func (l *Layout) load(c *cell, f *field, s *metric.Series, row int) {
	columns := s.Columns[f.at:]
	*c = emptyCell()
	if !columns[valueColumn].Known[row] {
		return
	}
	c.count, c.last, c.lastAt = 1, columns[valueColumn].Bits[row], s.At(row)
	switch {
	case f.role == text:
		c.text = columns[valueColumn].Texts[row]
		return
	case f.role == gauge:
		c.mean = math.Float64frombits(c.last)
		if columns[weightColumn].Known[row] {
			c.count = columns[weightColumn].Bits[row]
		}
	case columns[weightColumn].Known[row]:
		c.lastAt = s.Times[row] + metric.Time(columns[weightColumn].Bits[row])
	}
	if !l.extremes {
		return
	}
	if columns[highColumn].Known[row] {
		c.include(math.Float64frombits(columns[highColumn].Bits[row]))
	}
	if columns[lowColumn].Known[row] {
		c.include(math.Float64frombits(columns[lowColumn].Bits[row]))
	}
	if f.role == counter {
		c.first, c.firstAt = columns[firstColumn].Bits[row], s.Times[row]+metric.Time(columns[firstAtColumn].Bits[row])
	}
}

func push(v *metric.Vector, bits uint64, known bool) {
	v.Bits, v.Known = append(v.Bits, bits), append(v.Known, known)
}

// save appends the cell to the row that ends at end, and was last read at lastAt.
func (l *Layout) save(c *cell, f *field, columns []metric.Vector, end, lastAt metric.Time) {
	known, low, high := c.count > 0, math.Float64bits(c.low), math.Float64bits(c.high)
	switch f.role {
	case text:
		push(&columns[valueColumn], 0, known)
		columns[valueColumn].Texts = append(columns[valueColumn].Texts, c.text)
		return
	case gauge:
		push(&columns[valueColumn], math.Float64bits(c.mean), known)
		push(&columns[weightColumn], c.count, known)
	case counter:
		push(&columns[valueColumn], c.last, known)
		push(&columns[weightColumn], uint64(c.lastAt-end), known && c.lastAt != lastAt)
		low, high = shorten(low), shorten(high)
	}
	if !l.extremes {
		return
	}
	push(&columns[lowColumn], low, c.low <= c.high)
	push(&columns[highColumn], high, c.low <= c.high)
	if f.role == counter {
		push(&columns[firstColumn], c.first, known)
		push(&columns[firstAtColumn], uint64(c.firstAt-end), known)
	}
}

// shorten rounds a rate to seven digits. The rest are noise from the clock, and
// would take half of its room.
func shorten(bits uint64) uint64 {
	const dropped = 28
	rounded := (bits + 1<<(dropped-1)) >> dropped << dropped
	if math.IsInf(math.Float64frombits(rounded), 0) {
		return bits
	}
	return rounded
}
