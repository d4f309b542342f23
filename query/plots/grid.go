package plots

import (
	"math"

	"strobe/metric"
	"strobe/query"
)

// grid also has its step in microseconds.
type grid struct {
	query.Grid
	step metric.Time
}

// roundStep returns the shortest round step that gives at most about the given
// number of columns. Round steps are multiples of the store's roll-ups, so that no
// window straddles two columns, and a live picture does not flicker.
func roundStep(p query.Period, columns int) metric.Time {
	const ms, s, m, h = 1e3, 1e6, 60e6, 3600e6
	wanted := (p.To - p.From) / metric.Time(max(1, columns))
	for _, step := range [...]metric.Time{
		1 * ms, 2 * ms, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, 1 * s, 2 * s, 3 * s, 5 * s, 10 * s, 15 * s, 20 * s, 30 * s,
		1 * m, 2 * m, 3 * m, 5 * m, 10 * m, 20 * m, 30 * m, 1 * h, 2 * h, 3 * h, 6 * h, 12 * h,
	} {
		if step >= wanted {
			return step
		}
	}
	return roundUp(wanted, 24*h)
}

func roundUp(t, unit metric.Time) metric.Time { return (t + unit - 1) / unit * unit }

func newGrid(p query.Period, step metric.Time) grid {
	from := p.From / step * step
	return grid{query.Grid{From: from, StepSeconds: seconds(step), Columns: int(roundUp(p.To-from, step) / step)}, step}
}

func seconds(t metric.Time) float64 { return float64(t) / 1e6 }

func unknown() query.Number { return query.Number(math.Float32frombits(0x7fc00000)) }

func unknowns(n int) []query.Number {
	values := make([]query.Number, n)
	for i := range values {
		values[i] = unknown()
	}
	return values
}
