package document

import (
	"math"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/metric"
)

// valueAxis also sets the chart's range.
func (c *chart) valueAxis() {
	p := c.panel
	for _, value := range slices.Concat(p.Min, p.Peak) {
		if value.Known() {
			c.low, c.high = min(c.low, float64(value)), max(c.high, float64(value))
		}
	}
	if p.Limit != nil {
		// A limit far above the values would flatten them, so it is then named but not drawn.
		c.write("limit "+units.FormatAmount(*p.Limit, p.Quantity.Unit), c.left+c.width, c.top-7, right, small())
		if *p.Limit < 3*c.high {
			c.high = max(c.high, *p.Limit)
		}
	}
	if c.high <= c.low {
		c.high = c.low + 1
	}
	c.high += 0.04 * (c.high - c.low)
	divisor, symbol := units.Scale(max(c.high, -c.low), p.Quantity.Unit)
	wanted := (c.high - c.low) / divisor / 4
	decade := math.Pow(10, math.Floor(math.Log10(wanted)))
	step := 10 * decade
	for _, multiple := range []float64{5, 2.5, 2, 1} {
		if multiple*decade >= wanted {
			step = multiple * decade
		}
	}
	for i := int(math.Ceil(c.low / divisor / step)); float64(i)*step*divisor <= c.high; i++ {
		y := c.yOf(float64(i) * step * divisor)
		c.box(c.left, y-0.2, c.width, 0.4, gridline)
		c.write(units.FormatNumber(float64(i)*step), c.left-4, y, right, small())
	}
	c.write(symbol, c.left-4, c.top-8, right, small())
}

func (c *chart) timeAxis(y float64) {
	const ms, s, m, h, day = time.Millisecond, time.Second, time.Minute, time.Hour, 24 * time.Hour
	period := c.page.Period
	wanted := period.To.Sub(period.From) / 6
	step := wanted.Truncate(day) + day
	for _, shorter := range []time.Duration{
		12 * h, 6 * h, 3 * h, 2 * h, h, 30 * m, 15 * m, 10 * m, 5 * m, 2 * m, m, 30 * s, 15 * s, 10 * s, 5 * s, 2 * s, s, 500 * ms, 200 * ms, 100 * ms,
	} {
		if shorter >= wanted {
			step = shorter
		}
	}
	c.write("UTC", c.left-axisWidth, y+7, left, small())
	for t := (period.From - 1).Truncate(step).Add(step); t <= period.To; t = t.Add(step) {
		c.box(c.xOf(t)-0.2, y, 0.4, 2.5, faint)
		c.write(tickName(t, step), c.xOf(t), y+7, centre, small())
	}
}

func tickName(t metric.Time, step time.Duration) string {
	switch {
	case step < time.Second:
		return t.UTC().Format("15:04:05.0")
	case step < time.Minute:
		return t.UTC().Format(time.TimeOnly)
	case t == t.Truncate(24*time.Hour):
		return t.UTC().Format("2 Jan")
	default:
		return t.UTC().Format("15:04")
	}
}
