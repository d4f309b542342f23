package site

import (
	"bytes"
	"math"
	"math/bits"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// maxExactFloat is where floats stop holding every integer.
const maxExactFloat = 1 << 53

// number is a value whose column has no type yet. The zero number is null.
type number struct {
	needs needs
	// size is an integer's absolute value.
	size  uint64
	float float64
	known bool
}

// needs is what a type must be able to hold.
type needs uint8

const (
	needsSign needs = 1 << iota
	needsTopBit
	needsFraction
)

// narrowestType starts gauges signed, so that crossing zero changes no schema.
func (n needs) narrowestType(kind metric.Kind) metric.Type {
	switch {
	case n == needsTopBit, n == 0 && kind == metric.Counter:
		return metric.Uint
	case n == needsSign, n == 0:
		return metric.Int
	}
	return metric.Float
}

// parseNumber returns null for all but a finite decimal number.
func parseNumber(field []byte) number {
	digits, negative := bytes.CutPrefix(field, []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(field, []byte("+"))
	}
	if size, ok := source.ParseUint(digits); ok {
		return integer(size, negative)
	}
	x, ok := source.ParseFloat(field)
	switch {
	case !ok:
		return number{}
	case bytes.ContainsAny(field, "eE") && isWhole(x):
		// Prometheus clients print a million as 1e+06.
		return integer(uint64(math.Abs(x)), negative)
	}
	return fraction(x)
}

func isWhole(x float64) bool { return x == math.Trunc(x) && math.Abs(x) < maxExactFloat }

func integer(size uint64, negative bool) number {
	n := number{size: size, float: float64(size), known: true}
	switch {
	case negative && size > -math.MinInt64:
		return fraction(-n.float)
	case negative && size > 0:
		n.needs, n.float = needsSign, -n.float
	case size > math.MaxInt64:
		n.needs = needsTopBit
	}
	return n
}

func fraction(x float64) number {
	if math.IsInf(x, 0) {
		return number{}
	}
	return number{needs: needsFraction, float: x, known: true}
}

// times keeps an integer exact if the scale is whole and the product fits.
func (n number) times(scale float64) number {
	if !n.known {
		return n
	}
	if n.needs != needsFraction && isWhole(scale) {
		if overflow, size := bits.Mul64(n.size, uint64(math.Abs(scale))); overflow == 0 {
			return integer(size, (n.needs == needsSign) != (scale < 0))
		}
	}
	// 0.001 is no exact float but 1000 is, and 41300 should give 41.3.
	if divisor := math.Round(1 / scale); isWhole(divisor) && 1/divisor == scale {
		return fraction(n.float / divisor)
	}
	return fraction(n.float * scale)
}

// as converts n to a type that meets its needs.
func (n number) as(typ metric.Type) metric.Value {
	switch {
	case !n.known:
		return metric.Value{}
	case typ == metric.Float:
		return metric.FloatValue(n.float)
	case typ == metric.Uint:
		return metric.UintValue(n.size)
	case n.needs == needsSign:
		return metric.IntValue(-int64(n.size))
	}
	return metric.IntValue(int64(n.size))
}
