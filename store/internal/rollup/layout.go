// Package rollup sums rows up by windows of time, each from just after its
// start up to its end.
//
// What is stored is partial: rows for one window can be combined whenever they
// meet. So late data only ever adds rows, and needs no raw row that came before.
package rollup

import (
	"time"

	"strobe/metric"
)

// Windows returns the lengths that are kept. Each divides the next.
func Windows() []time.Duration { return []time.Duration{time.Minute, 10 * time.Minute, time.Hour} }

// End returns the end of the window in which t lies.
func End(t metric.Time, window time.Duration) metric.Time {
	return min((max(t, 0).Add(window) - 1).Truncate(window), metric.MaxTime)
}

// The columns of a metric, from its first. Text has only the value.
const (
	// valueColumn has a gauge's mean, or the last reading.
	valueColumn = iota
	// weightColumn has a gauge's number of readings. For a counter it has when
	// the last was made, or null if that is the row's offset.
	weightColumn
	lowColumn
	highColumn
	// These are a counter's. The rate from the reading before comes from them.
	firstColumn
	firstAtColumn
)

type role uint8

const (
	gauge role = iota
	counter
	text
)

// Layout maps a set's metrics to the columns of its partial rows.
type Layout struct {
	// Partial is the schema of partial rows, and whole that of finished ones.
	Partial, whole   *metric.Schema
	extremes, noLows bool
	fields           []field
}

type field struct {
	metric.Metric
	role role
	// at is the position of its first column.
	at int
}

// NewLayout returns the Layout for raw rows of a schema. Only a query may do
// without extremes.
func NewLayout(raw *metric.Schema, extremes bool) *Layout {
	l := &Layout{Partial: &metric.Schema{Set: raw.Set}, whole: &metric.Schema{Set: raw.Set}, extremes: extremes}
	for _, m := range raw.Metrics {
		f := field{Metric: m, role: gauge, at: len(l.Partial.Metrics)}
		add := func(suffix string, typ metric.Type) {
			l.Partial.Metrics = append(l.Partial.Metrics, metric.Metric{Name: m.Name + suffix, Kind: metric.Gauge, Type: typ})
		}
		switch {
		case m.Type == metric.Text:
			f.role = text
			add("", m.Type)
		case m.Kind == metric.Counter:
			f.role = counter
			add("", m.Type)
			add(":last_us", metric.Int)
		default:
			m.Type = metric.Float
			add("", m.Type)
			add(":count", metric.Uint)
		}
		if extremes && f.role != text {
			add(":min", metric.Float)
			add(":max", metric.Float)
		}
		if extremes && f.role == counter {
			add(":first", m.Type)
			add(":first_us", metric.Int)
		}
		l.fields, l.whole.Metrics = append(l.fields, f), append(l.whole.Metrics, m)
	}
	return l
}

// DropLows makes a query's Lows null. Their columns get a name that no file has, so none is decoded.
func (l *Layout) DropLows() {
	l.noLows = true
	for _, f := range l.fields {
		if l.extremes && f.role != text {
			l.Partial.Metrics[f.at+lowColumn].Name += ":unread"
		}
	}
}
