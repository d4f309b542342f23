package rollup

import (
	"cmp"
	"math"
	"slices"
	"time"

	"strobe/metric"
)

// The extremes of a sum do not follow from those of its parts: user time and
// system time may each have reached 64 CPUs, on a node that never had more than
// 64 busy. So the sums that readers show are rolled up too, beside their set.

// Summer works out sums from a set's raw rows.
type Summer interface {
	// Add takes rows of one node, sorted by instance and time.
	Add(*metric.Series)
	// Take returns the sums of the rows added since the last call, sorted by key.
	// They are good until the next Add.
	Take() []Sum
}

// Sum is what some of a node's columns and instances added up to, at each tick.
type Sum struct {
	// Key names what was added up, and Parts is how many values that was, if the number is fixed.
	Key    string
	Parts  int
	Times  []metric.Time
	Values []float64
	// First and Last are set for a sum of rates. Rows are rolled up in batches, and the
	// rate between two batches comes from the Last of one and the First of the next.
	First, Last *Reading
}

// Reading is what the counters of a sum stood at, at one moment.
type Reading struct {
	Tick, At metric.Time
	// Names is a hash of the counters' names, in their order.
	Names    uint32
	Counters []uint64
	// Divisor converts the rate of the counters to the unit of the sum.
	Divisor uint64
}

// rateUntil returns the sum of the counters' rates, unless one was reset or replaced.
func (r *Reading) rateUntil(next *Reading) (float64, bool) {
	if r.Names != next.Names || len(r.Counters) != len(next.Counters) || next.At <= r.At {
		return 0, false
	}
	increase := metric.Increase{From: r.At, To: next.At}
	for i, after := range next.Counters {
		if after < r.Counters[i] {
			return 0, false
		}
		increase.Delta += float64(after - r.Counters[i])
	}
	return increase.Rate() / float64(next.Divisor), true
}

// SumWindow has the extremes of a sum in one window. Low is above High if it had no value there.
type SumWindow struct {
	End       metric.Time
	Length    time.Duration
	Parts     int
	Low, High float64
	// first and last are the readings, if any, at which a batch began or ended in the window.
	first, last *Reading
}

func (w *SumWindow) include(x float64) {
	if x < w.Low {
		w.Low = x
	}
	if x > w.High {
		w.High = x
	}
}

// appendWindows appends the partial windows of a sum, in order.
func appendWindows(windows []SumWindow, sum *Sum, length time.Duration) []SumWindow {
	start := len(windows)
	enter := func(tick metric.Time) *SumWindow {
		if len(windows) == start || tick > windows[len(windows)-1].End {
			windows = append(windows, SumWindow{End: End(tick, length), Length: length, Parts: sum.Parts, Low: math.Inf(1), High: math.Inf(-1)})
		}
		return &windows[len(windows)-1]
	}
	if sum.First != nil {
		enter(sum.First.Tick).first = sum.First
	}
	for i, tick := range sum.Times {
		enter(tick).include(sum.Values[i])
	}
	if sum.Last != nil {
		enter(sum.Last.Tick).last = sum.Last
	}
	return windows
}

// join makes one window of the partial ones with the same end. It reuses their memory.
//
// Late rows may yet come between two batches. So what is to be stored joins only the batches that meet
// within a window, and leaves the rest to queries.
func join(windows []SumWindow, acrossWindows bool) []SumWindow {
	for i := 1; i < len(windows); i++ {
		if windows[i].End < windows[i-1].End {
			slices.SortStableFunc(windows, func(a, b SumWindow) int { return cmp.Compare(a.End, b.End) })
			break
		}
	}
	bridgeBatches(windows, acrossWindows)
	kept := 0
	for i := range windows {
		w := &windows[i]
		if kept == 0 || windows[kept-1].End != w.End {
			if kept != i {
				windows[kept] = *w
			}
			kept++
			continue
		}
		// A batch that lacked a part did not have the whole sum.
		switch same := &windows[kept-1]; {
		case w.Parts > same.Parts:
			*same = *w
		case w.Parts == same.Parts:
			same.absorb(w)
		}
	}
	return windows[:kept]
}

func (w *SumWindow) absorb(other *SumWindow) {
	w.Low, w.High = min(w.Low, other.Low), max(w.High, other.High)
	if other.first != nil && (w.first == nil || other.first.At < w.first.At) {
		w.first = other.first
	}
	if other.last != nil && (w.last == nil || other.last.At > w.last.At) {
		w.last = other.last
	}
}

// bridgeBatches adds the rate from the end of each batch to the start of the next, and drops those two readings.
func bridgeBatches(windows []SumWindow, acrossWindows bool) {
	type edge struct {
		*Reading
		window  *SumWindow
		isFirst bool
		// rank counts the different ends up to the window's.
		rank int
	}
	var edges []edge
	rank := 0
	for i := range windows {
		w := &windows[i]
		if i > 0 && w.End != windows[i-1].End {
			rank++
		}
		if w.first != nil {
			edges = append(edges, edge{w.first, w, true, rank})
		}
		if w.last != nil {
			edges = append(edges, edge{w.last, w, false, rank})
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(edges); i++ {
		end, start := edges[i-1], edges[i]
		meet := start.rank == end.rank || acrossWindows && start.rank == end.rank+1
		if end.isFirst || !start.isFirst || !meet {
			continue
		}
		if rate, ok := end.rateUntil(start.Reading); ok {
			start.window.include(rate)
		}
		end.window.last, start.window.first = nil, nil
	}
}
