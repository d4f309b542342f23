package rollup

import (
	"math"

	"strobe/metric"
	"strobe/store/internal/merge"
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
	// drop is how far a counter fell at its resets, and skipped how long the intervals that held them were.
	drop    uint64
	skipped metric.Time
	// cut says that the clock was stepped between these readings and the next that are added.
	cut bool
	// These two carry on from one batch of raw rows to the next, so that no figure depends on where a page or a file
	// ends. sum is a gauge's over sumScale, once it has moved. highest is what a counter's next increase is measured from.
	sum     float64
	highest uint64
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

// addGauge takes readings, of which complete says that none is null. Most gauges stand still.
func (c *cell) addGauge(f *field, values []uint64, known []bool, complete bool) {
	if x := f.Type.Float(values[0]); (c.count == 0 || c.low == x && c.high == x) && complete && merge.IsConstant(values) {
		c.low, c.high, c.mean, c.count = x, x, x, c.count+uint64(len(values))
		return
	}
	sum, count := c.sum, c.count
	if c.low == c.high {
		// A product would be rounded differently.
		sum = 0
		for range count {
			sum += c.low / sumScale
		}
	}
	if complete && f.Type == metric.Uint {
		// Integers are compared without a branch.
		low, high := values[0], values[0]
		for _, value := range values {
			low, high = min(low, value), max(high, value)
			sum += float64(value) / sumScale
		}
		c.include(float64(low))
		c.include(float64(high))
		count += uint64(len(values))
	} else {
		for i, bits := range values {
			if known[i] {
				x := f.Type.Float(bits)
				c.include(x)
				sum, count = sum+x/sumScale, count+1
			}
		}
	}
	c.sum, c.count = sum, count
	if count > 0 {
		c.mean = max(c.low, min(sum/float64(count)*sumScale, c.high))
	}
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
	if f.role == counter {
		c.combineCounters(f, *c, *other)
	} else if other.lastAt >= c.lastAt {
		c.lastAt, c.text = other.lastAt, other.text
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
	if l.Extremes && s.Columns[f.high].Known[row] {
		c.include(math.Float64frombits(s.Columns[f.high].Bits[row]))
	}
	if (l.Extremes || l.checksRates(f.role)) && s.Columns[f.low].Known[row] {
		c.include(math.Float64frombits(s.Columns[f.low].Bits[row]))
	}
	if l.hasFirsts() && f.role == counter {
		c.loadFirst(columns, row, s.Times[row])
	}
	if l.checksRates(f.role) {
		c.skipUnrecordedReset(f)
	}
}

func push(v *metric.Vector, bits uint64, known bool) {
	// Apart, these store only a length. Together they would store pointers too, which is slow while the collector runs.
	v.Bits = append(v.Bits, bits)
	v.Known = append(v.Known, known)
}

// save appends the cell to the row that ends at end, and was last read at lastAt.
func (l *Layout) save(c *cell, f *field, out *metric.Series, end, lastAt metric.Time) {
	columns := out.Columns[f.at:]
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
	if l.Extremes || l.checksRates(f.role) {
		push(&out.Columns[f.low], low, c.low <= c.high)
	}
	if l.Extremes {
		push(&out.Columns[f.high], high, c.low <= c.high)
	}
	if l.hasFirsts() && f.role == counter {
		push(&columns[firstColumn], c.first, known)
		push(&columns[firstAtColumn], uint64(c.firstAt-end), known)
		push(&columns[dropColumn], c.drop, c.skipped > 0)
		push(&columns[skippedColumn], uint64(c.skipped), c.skipped > 0)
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
