package metric

import (
	"math"
	"slices"
)

// Vector is a run of values: a row across metrics, or a column across time.
// It is laid out for bulk work, and leaves the values' types to the schema.
type Vector struct {
	// Bits holds integers as they are and floats as IEEE 754. Where Known is
	// false it means nothing.
	Bits  []uint64
	Known []bool
	// Texts is empty until a text is set, and from then on as long as Bits.
	Texts []string
}

// Len returns the number of values.
func (v *Vector) Len() int { return len(v.Bits) }

// Reset makes v hold n nulls, reusing its memory.
func (v *Vector) Reset(n int) {
	v.Bits = slices.Grow(v.Bits[:0], n)[:n]
	v.Known = slices.Grow(v.Known[:0], n)[:n]
	clear(v.Known)
	v.Texts = v.Texts[:0]
}

// SetUint sets value i, of a metric of type Uint.
func (v *Vector) SetUint(i int, x uint64) { v.Bits[i], v.Known[i] = x, true }

// Set sets value i. The value must be null or of the metric's type.
func (v *Vector) Set(i int, value Value) {
	v.Bits[i], v.Known[i] = value.bits, value.known
	if value.typ == Text {
		v.growTexts()
		v.Texts[i] = value.text
	}
}

// Get returns value i, which has the given type.
func (v *Vector) Get(i int, typ Type) Value {
	switch {
	case !v.Known[i]:
		return Value{}
	case typ == Text:
		return Value{text: v.Texts[i], typ: Text, known: true}
	default:
		return Value{bits: v.Bits[i], typ: typ, known: true}
	}
}

// Append adds a value at the end.
func (v *Vector) Append(value Value) {
	v.Bits, v.Known = append(v.Bits, value.bits), append(v.Known, value.known)
	if value.typ == Text || len(v.Texts) > 0 {
		v.growTexts()
		v.Texts[len(v.Texts)-1] = value.text
	}
}

func (v *Vector) growTexts() {
	for len(v.Texts) < len(v.Bits) {
		v.Texts = append(v.Texts, "")
	}
}

// CopyFrom makes v a copy of other, reusing its memory.
func (v *Vector) CopyFrom(other *Vector) {
	v.Bits = append(v.Bits[:0], other.Bits...)
	v.Known = append(v.Known[:0], other.Known...)
	v.Texts = append(v.Texts[:0], other.Texts...)
}

// Float returns the number that some Bits of this type hold.
func (t Type) Float(bits uint64) float64 {
	switch t {
	case Uint:
		return float64(bits)
	case Int:
		return float64(int64(bits))
	}
	return math.Float64frombits(bits)
}
