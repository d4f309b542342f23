// Package summary keeps what a reduction needs of one metric's samples, in a
// form that merges: two summaries give the summary of both their samples.
// Aggregators merge them on the way up the tree, and readers of ClickHouse merge
// those of several roots.
package summary

import (
	"math"
	"slices"

	"strobe/metric"
)

// Fields says which fields of a Summary are in use, beside its count. Its values are stored.
type Fields uint8

// The fields.
const (
	Min Fields = 1 << iota
	Max
	Sum
	NodeMeans
	Last
	Spread
	Bins
)

// rankScale is the rank of the 100th percentile. Ranks are integers, so that no
// rounding can move one to the next sample.
const rankScale = 100_000

// Op is an operation, ready to be applied.
type Op struct {
	metric.Op
	// Rank is a percentile, out of 100,000. It is 0 in other operations.
	Rank uint64
}

// NewOp prepares an operation.
func NewOp(op metric.Op) Op { return Op{op, uint64(math.Round(op.Percentile() * rankScale / 100))} }

// Needs returns the fields from which Result works the operation out.
func (o Op) Needs() Fields {
	switch o.Op {
	case metric.OpMin:
		return Min
	case metric.OpMax:
		return Max
	case metric.OpMean, metric.OpSum:
		return Sum
	case metric.OpLast:
		return Last
	case metric.OpStddev:
		return Spread
	case metric.OpOutliers:
		return 0
	}
	// The extremes bound a percentile, which makes that of a constant exact.
	return Bins | Min | Max
}

// Moments gives a mean and variance without the cancellation of a sum of squares.
type Moments struct {
	Count uint64
	Mean  float64
	// Squares is the sum of the squared deviations from the mean.
	Squares float64
}

// Plus is the pairwise update of Chan, Golub and LeVeque.
func (a Moments) Plus(b Moments) Moments {
	switch {
	case a.Count == 0:
		return b
	case b.Count == 0:
		return a
	}
	count, delta := a.Count+b.Count, b.Mean-a.Mean
	shift := delta * (float64(b.Count) / float64(count))
	return Moments{count, a.Mean + shift, a.Squares + b.Squares + delta*shift*float64(a.Count)}
}

// Stddev returns the sample standard deviation, or NaN if there is none.
func (a Moments) Stddev() float64 {
	if a.Count < 2 {
		return math.NaN()
	}
	return math.Sqrt(a.Squares / float64(a.Count-1))
}

// Summary stands for some samples of one metric in one window. The zero value stands for none.
type Summary struct {
	Moments
	Min, Max, Sum float64
	// NodeMeans is the sum of some nodes' means. The caller sets it, and Merge adds it up.
	NodeMeans float64
	Last      float64
	// LastAge is how long before the window's end Last was sampled, in microseconds.
	LastAge uint64
	Sketch  Sketch
}

// Add takes a sample, whose age is like LastAge. It skips the work of fields that are not in use.
func (s *Summary) Add(fields Fields, x float64, age uint64) {
	if s.Count == 0 {
		s.Min, s.Max, s.Last, s.LastAge = x, x, x, age
	}
	s.Min, s.Max, s.Sum = min(s.Min, x), max(s.Max, x), s.Sum+x
	if fields&Last != 0 {
		s.keepLatest(x, age)
	}
	if fields&Bins != 0 {
		s.Sketch = s.Sketch.add(keyOf(x))
	}
	if fields&Spread != 0 {
		s.Moments = s.Plus(Moments{Count: 1, Mean: x})
	} else {
		s.Count++
	}
}

func (s *Summary) keepLatest(x float64, age uint64) {
	if age < s.LastAge {
		s.Last, s.LastAge = x, age
	} else if age == s.LastAge {
		s.Last = max(s.Last, x)
	}
}

// Merge adds the samples of other, with which it shares no memory afterwards.
func (s *Summary) Merge(other *Summary) {
	switch {
	case other.Count == 0:
	case s.Count == 0:
		*s = *other
		s.Sketch = slices.Clone(other.Sketch)
	default:
		s.Moments = s.Plus(other.Moments)
		s.Min, s.Max = min(s.Min, other.Min), max(s.Max, other.Max)
		s.Sum += other.Sum
		s.NodeMeans += other.NodeMeans
		s.keepLatest(other.Last, other.LastAge)
		s.Sketch = s.Sketch.merge(other.Sketch)
	}
}

// Result applies an operation other than outliers. NaN means that it has no result.
func (s *Summary) Result(op Op) float64 {
	if s.Count == 0 {
		return math.NaN()
	}
	switch op.Op {
	case metric.OpMin:
		return s.Min
	case metric.OpMax:
		return s.Max
	case metric.OpMean:
		return s.Sum / float64(s.Count)
	case metric.OpSum:
		return s.Sum
	case metric.OpLast:
		return s.Last
	case metric.OpStddev:
		return s.Stddev()
	}
	return max(s.Min, min(s.Sketch.percentile(op.Rank, s.Count), s.Max))
}
