package measure

import (
	"math"

	"strobe/metric"
	"strobe/quantity"
)

// window is the part of a reduction's window that lies in a span.
type window struct {
	overlap metric.Time
	samples float64
	active  bool
}

// addWindow takes a row of a reduction, which stands for the window that it ends.
func (t *Track) addWindow(p *quantity.Point, r *reading) {
	if step := float64(r.interval) / p.Samples; t.step == 0 || step < t.step {
		t.step = step
	}
	start := r.tick - r.interval
	if t.started {
		start = max(start, t.previous.tick)
	}
	for i := range t.Tallies {
		t.Tallies[i].addWindow(p, start, r)
	}
}

func (t *Tally) addWindow(p *quantity.Point, start metric.Time, r *reading) {
	if !t.add(p.Value, &reading{tick: start, at: start}, r) {
		if t.Span.Inferred && t.holds(r) {
			t.addInstant(p.Value, r)
		}
		return
	}
	t.notePeak(p.High, r.tick)
	if t.windows == nil {
		t.windows = map[window]int{}
	}
	t.windows[window{min(r.tick, t.Span.To) - max(start, t.Span.From), p.Samples, p.Value > 0}]++
}

// countWindows turns windows into the samples behind them, a step apart, so that
// a node weighs the same whether or not it was reduced.
func (t *Tally) countWindows(step float64, last *reading) {
	if step == 0 {
		return
	}
	const slack = 1e-6
	var covered float64
	t.Samples, t.ActiveSamples = 0, 0
	for w, count := range t.windows {
		samples := float64(w.overlap) / step
		// A window that is no multiple of the step has one sample less at times.
		if w.samples+1+slack < samples {
			samples = w.samples
		}
		covered += samples * float64(count)
		whole := count * max(1, int(math.Ceil(samples-slack)))
		t.Samples += whole
		if w.active {
			t.ActiveSamples += whole
		}
	}
	due := t.Span.To
	if t.Span.Open {
		// The latest window that has ended may still be on its way.
		settled := max(0, due-last.interval)
		due = min(due, max(last.tick, settled-settled%max(1, last.interval)))
	}
	t.Received = int64(math.Ceil(covered - slack))
	t.Missed = max(0, int64(float64(due-t.Span.From)/step-covered+slack))
}
