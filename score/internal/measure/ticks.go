package measure

import "strobe/metric"

// ticks is an evenly spaced run of ticks that have no reading. Counting them
// gap by gap keeps coverage exact when the interval changes or imported times drift.
type ticks struct {
	first, step metric.Time
	count       int64
}

func ticksBefore(r *reading) ticks {
	if r.interval == 0 {
		return ticks{}
	}
	return ticks{first: r.tick % r.interval, step: r.interval, count: int64(r.tick / r.interval)}
}

func ticksAfter(r *reading) ticks {
	if r.interval == 0 {
		return ticks{}
	}
	return ticks{first: r.tick + r.interval, step: r.interval, count: int64(metric.MaxTime / r.interval)}
}

// ticksBetween takes a spacing of up to one and a half intervals as jitter.
func ticksBetween(a, b *reading) ticks {
	gap, interval := b.tick-a.tick, max(a.interval, b.interval)
	if interval == 0 || 2*gap <= 3*interval {
		return ticks{}
	}
	steps := (gap + interval/2) / interval
	return ticks{first: a.tick + gap/steps, step: gap / steps, count: int64(steps - 1)}
}

// within counts the ticks between from and to, inclusive.
func (t ticks) within(from, to metric.Time) int64 {
	if t.count == 0 {
		return 0
	}
	return max(0, t.upTo(to)-t.upTo(from-1))
}

func (t ticks) upTo(limit metric.Time) int64 {
	if limit < t.first {
		return 0
	}
	return min(t.count, int64((limit-t.first)/t.step)+1)
}

// firstDue returns the earliest tick at which a span is due a sample. One at
// its very start tells of the time before, unless the span is made of such ticks.
func firstDue(span *metric.Span) metric.Time {
	if span.Inferred {
		return span.From
	}
	return span.From + 1
}

// Due returns how many samples a node that sent none should have sent in a span.
func Due(span metric.Span, interval metric.Time) int64 {
	switch {
	case interval == 0:
		return 1
	case span.Inferred:
		return int64((span.To-span.From+interval/2)/interval) + 1
	default:
		return max(1, int64(span.To/interval-span.From/interval))
	}
}
