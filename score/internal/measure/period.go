package measure

import (
	"sort"

	"strobe/metric"
)

// Period is a stretch of time.
type Period struct{ From, To metric.Time }

// Overlap returns how much of the time between from and to lies in p.
func (p Period) Overlap(from, to metric.Time) metric.Time {
	return max(0, min(to, p.To)-max(from, p.From))
}

// Periods are in order, and do not overlap.
type Periods []Period

// Extend adds a period that starts no earlier than the others.
func (p Periods) Extend(from, to metric.Time) Periods {
	if last := len(p) - 1; last >= 0 && from <= p[last].To {
		p[last].To = max(p[last].To, to)
		return p
	}
	return append(p, Period{from, to})
}

// Overlap returns how much of the time between from and to lies in p.
func (p Periods) Overlap(from, to metric.Time) metric.Time {
	var total metric.Time
	for i := sort.Search(len(p), func(i int) bool { return p[i].To > from }); i < len(p) && p[i].From < to; i++ {
		total += p[i].Overlap(from, to)
	}
	return total
}

// HoldMost reports whether most of the time between from and to lies in p.
func (p Periods) HoldMost(from, to metric.Time) bool { return 2*p.Overlap(from, to) > to-from }

// Widen returns the period that holds both. A zero one holds nothing.
func Widen(a, b Period) Period {
	switch {
	case a == Period{}:
		return b
	case b == Period{}:
		return a
	}
	return Period{min(a.From, b.From), max(a.To, b.To)}
}
