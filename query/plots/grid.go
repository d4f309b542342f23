package plots

import (
	"math"
	"strconv"
	"time"

	"strobe/metric"
)

// Grid divides time into columns. Column i holds the ticks after From + i steps,
// up to and including its end.
type Grid struct {
	From        metric.Time `json:"from"`
	StepSeconds float64     `json:"step_seconds"`
	Columns     int         `json:"columns"`
	// IntervalSeconds is the shortest time between two readings. Where roll-ups
	// were read, it is their window.
	IntervalSeconds float64 `json:"interval_seconds"`

	step metric.Time
}

// Period is the time after From, up to and including To.
type Period struct {
	From metric.Time `json:"from"`
	To   metric.Time `json:"to"`
}

// roundStep returns the shortest round step that gives at most about the given
// number of columns. Round steps are multiples of the store's roll-ups, so that no
// window straddles two columns, and a live picture does not flicker.
func roundStep(p Period, columns int) metric.Time {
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

func newGrid(p Period, step metric.Time) Grid {
	from := p.From / step * step
	return Grid{From: from, StepSeconds: seconds(step), Columns: int(roundUp(p.To-from, step) / step), step: step}
}

// Start returns when a column begins.
func (g Grid) Start(column int) metric.Time {
	return g.From + metric.Time(math.Round(float64(column)*g.StepSeconds*1e6))
}

func seconds(t metric.Time) float64 { return float64(t) / 1e6 }

func duration(t metric.Time) time.Duration { return t.Sub(0) }

// Number is NaN where it is unknown, and null then in JSON.
type Number float32

func unknown() Number { return Number(math.Float32frombits(0x7fc00000)) }

// Known reports whether n is a number.
func (n Number) Known() bool { return n >= -math.MaxFloat32 && n <= math.MaxFloat32 }

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.Known() {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 32), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		*n = unknown()
		return nil
	}
	value, err := strconv.ParseFloat(string(text), 32)
	*n = Number(value)
	return err
}

func unknowns(n int) []Number {
	values := make([]Number, n)
	for i := range values {
		values[i] = unknown()
	}
	return values
}
