package source

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
	"unsafe"

	"strobe/metric"
)

// NextLine splits data after its first line, dropping the newline.
func NextLine(data []byte) (line, rest []byte) {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return data[:end], data[end+1:]
	}
	return data, nil
}

// NextField splits line after its first word. The word is empty only if the
// line holds nothing but blanks.
func NextField(line []byte) (field, rest []byte) {
	start := 0
	for start < len(line) && line[start] <= ' ' {
		start++
	}
	end := start
	for end < len(line) && line[end] > ' ' {
		end++
	}
	return line[start:end], line[end:]
}

// ParseUint parses a whole field of decimal digits.
func ParseUint(field []byte) (value uint64, ok bool) {
	for _, c := range field {
		digit := uint64(c - '0')
		if digit > 9 || value >= math.MaxUint64/10 && (value > math.MaxUint64/10 || digit > math.MaxUint64%10) {
			return 0, false
		}
		value = value*10 + digit
	}
	return value, len(field) > 0
}

// ParseInt parses a whole field of decimal digits, which may follow a minus.
func ParseInt(field []byte) (value int64, ok bool) {
	digits, negative := bytes.CutPrefix(field, []byte("-"))
	size, ok := ParseUint(digits)
	if !ok || size > math.MaxInt64 {
		return 0, false
	}
	if negative {
		return -int64(size), true
	}
	return int64(size), true
}

// ParseFloat parses a whole field as a finite number.
func ParseFloat(field []byte) (value float64, ok bool) {
	value, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(field), len(field)), 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// SetScaled sets a column to the number in field times scale. If the field is
// no number, or the product overflows, it leaves the null and returns false.
func SetScaled(row *metric.Row, column int, field []byte, scale uint64) bool {
	value, ok := ParseUint(field)
	overflow, product := bits.Mul64(value, scale)
	if !ok || overflow != 0 {
		return false
	}
	row.SetUint(column, product)
	return true
}

// SetFields fills the first columns of row from the numbers in line, each
// times its scale. It returns how many fields there were, up to len(scales),
// and whether all were good.
func SetFields(row *metric.Row, line []byte, scales []uint64) (count int, ok bool) {
	ok = true
	for column, scale := range scales {
		var field []byte
		if field, line = NextField(line); len(field) == 0 {
			return column, ok
		}
		ok = SetScaled(row, column, field, scale) && ok
	}
	return len(scales), ok
}
