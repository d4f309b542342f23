package measure

import "strobe/metric"

// termState follows one column of one instance.
type termState struct {
	seen bool
	// growth and restarts are a counter's since the scan began.
	growth   float64
	restarts int

	tracker metric.CounterTracker
	// Nearly always, an unsigned counter just rises. That needs no tracker, which
	// is then behind: last is the reading that it lacks.
	rising bool
	last   uint64
	lastAt metric.Time
}

// addTo adds a column to the readings of a chunk's rows.
func (t *termState) addTo(readings []reading, chunk *metric.Series, column int, probe *Probe) {
	values, declared, term := &chunk.Columns[column], &chunk.Schema.Metrics[column], &probe.Terms[column]
	if declared.Type == metric.Text {
		return
	}
	t.tracker.Slack = declared.Slack
	unsigned, isCounter, sign := declared.Type == metric.Uint, probe.Kind == metric.Counter, 1.0
	if term.Subtract {
		sign = -1
	}
	for row, bits := range values.Bits {
		r := &readings[row]
		if r.ignored || !values.Known[row] {
			continue
		}
		var x float64
		switch {
		case isCounter && unsigned && t.rising && bits >= t.last && r.at > t.lastAt:
			t.growth += float64(bits - t.last)
			x, t.last, t.lastAt = t.growth, bits, r.at
		case isCounter:
			t.observe(r.at, values.Get(row, declared.Type), bits)
			x = t.growth
		case unsigned:
			x = float64(bits)
		default:
			x, _ = values.Get(row, declared.Type).Float()
		}
		if term.Mask != 0 {
			x = float64(min(1, uint64(x)&term.Mask))
		}
		r.value += sign * x
		r.restarts += t.restarts
		r.terms++
		t.seen = true
	}
}

func (t *termState) observe(at metric.Time, value metric.Value, bits uint64) {
	if t.rising {
		t.tracker.Observe(t.lastAt, metric.UintValue(t.last))
	}
	increase, ok := t.tracker.Observe(at, value)
	t.growth += increase.Delta
	if !ok {
		t.restarts++
	}
	// With no growth the counter may have dipped, and only the tracker knows from where.
	t.rising, t.last, t.lastAt = value.Type() == metric.Uint && (!ok || increase.Delta > 0), bits, at
}
