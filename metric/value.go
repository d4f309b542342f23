package metric

import (
	"math"
	"slices"
	"strconv"
)

// Value is one reading. The zero Value is null: unknown, which is never 0.
type Value struct {
	bits  uint64
	text  string
	typ   Type
	known bool
}

// UintValue returns a Value of type Uint.
func UintValue(x uint64) Value { return Value{bits: x, typ: Uint, known: true} }

// IntValue returns a Value of type Int.
func IntValue(x int64) Value { return Value{bits: uint64(x), typ: Int, known: true} }

// FloatValue returns a Value of type Float, or null if x is NaN or infinite.
func FloatValue(x float64) Value {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return Value{}
	}
	return Value{bits: math.Float64bits(x), typ: Float, known: true}
}

// TextValue returns a Value of type Text, or null if text is empty: CSV could
// not tell the two apart.
func TextValue(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{text: CleanText(text), typ: Text, known: true}
}

// Uint returns the value if it is a known Uint.
func (v Value) Uint() (x uint64, ok bool) { return v.bits, v.known && v.typ == Uint }

// IsNull reports whether v is unknown.
func (v Value) IsNull() bool { return !v.known }

// Type returns the type of a Value that is not null.
func (v Value) Type() Type { return v.typ }

// Float returns v as a number; ok is false for null and for text.
func (v Value) Float() (x float64, ok bool) {
	if !v.known || v.typ == Text {
		return 0, false
	}
	return v.typ.Float(v.bits), true
}

// As converts v to a type that Type.Widen gave for it.
func (v Value) As(wider Type) Value {
	switch {
	case !v.known || v.typ == wider:
		return v
	case wider == Text:
		return TextValue(v.String())
	default:
		x, _ := v.Float()
		return FloatValue(x)
	}
}

// Append appends v in a form that parses back exactly. Null appends nothing.
func (v Value) Append(dst []byte) []byte {
	switch {
	case !v.known:
		return dst
	case v.typ == Uint:
		return strconv.AppendUint(dst, v.bits, 10)
	case v.typ == Int:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	case v.typ == Text:
		return append(dst, v.text...)
	}
	x := math.Float64frombits(v.bits)
	if size := math.Abs(x); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, x, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, x, 'f', -1, 64)
}

func (v Value) String() string { return string(v.Append(nil)) }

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
