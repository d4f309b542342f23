package ldms

import (
	"fmt"
	"math"
	"math/bits"

	"strobe/metric"
)

// Convert returns a value of the column in our unit, and of the same type.
func (c *Column) Convert(value metric.Value) (metric.Value, error) {
	x, isNumber := value.Float()
	switch {
	case c.Scale == 1 || !isNumber:
		return value, nil
	case value.Type() == metric.Float && c.Scale < 1:
		return metric.FloatValue(x / math.Round(1/c.Scale)), nil
	case value.Type() == metric.Float:
		return metric.FloatValue(x * c.Scale), nil
	}
	n, unsigned := value.Uint()
	high, low := bits.Mul64(n, uint64(c.Scale))
	if !unsigned || high != 0 || c.Scale < 1 {
		return value, fmt.Errorf("%s times %g does not fit in 64 bits without a sign", value, c.Scale)
	}
	return metric.UintValue(low), nil
}

// unscale is the inverse of Convert.
func unscale(value metric.Value, scale uint64) metric.Value {
	if n, ok := value.Uint(); ok && n%scale == 0 {
		return metric.UintValue(n / scale)
	} else if x, ok := value.Float(); ok && scale != 1 {
		return metric.FloatValue(x / float64(scale))
	}
	return value
}
