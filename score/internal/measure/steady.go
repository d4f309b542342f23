package measure

import "strobe/quantity"

// AddAll is Add for each point in turn.
func (t *Track) AddAll(points []quantity.Point) {
	for len(points) > 0 {
		t.Add(&points[0])
		points = points[1+t.addSteady(points[1:]):]
	}
}

// addSteady is the quick way through the usual points: raw and known, with no tick missed, in the middle of a node's
// one span of a job that was never suspended. It must follow Add, and returns how many of the first points it has taken.
func (t *Track) addSteady(points []quantity.Point) (taken int) {
	if t.Reduced || len(t.Tallies) != 1 {
		return 0
	}
	tally, last := &t.Tallies[0], t.previous
	if tally.Span.Inferred || tally.phase != nil || len(tally.clock.suspensions) > 0 || last.at < tally.Span.From {
		return 0
	}
	from, to := max(tally.Span.From, t.period.From), min(tally.Span.To, t.period.To)
	for ; taken < len(points); taken++ {
		p := &points[taken]
		isInside := p.Tick > from && p.Tick <= to && p.At > last.at && p.At <= to
		if !p.Known || p.RolledUp || !isInside || 2*(p.Tick-last.tick) > 3*p.Interval {
			break
		}
		if p.Capacity > t.Capacity {
			t.Capacity = p.Capacity
		}
		tally.Received++
		tally.noteActive(p.Value, last.at, p.At)
		tally.weigh(p.Value, float64(p.At-last.at)*microsecond)
		tally.notePeak(p.Value, p.At)
		tally.resolution = max(tally.resolution, p.Interval)
		tally.Timeline.addRunning(p.Value, last.at, p.At)
		if tally.trace != nil {
			tally.trace.addRunning(p.Value, last.at, p.At)
		}
		last = reading{p.Tick, p.At, p.Interval}
	}
	t.previous = last
	return taken
}
