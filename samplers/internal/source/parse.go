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

// SplitFields fills fields from line, with empty ones past its end.
func SplitFields(fields [][]byte, line []byte) {
	for i := range fields {
		fields[i], line = NextField(line)
	}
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
	switch {
	case ok && negative && size <= -math.MinInt64:
		return -int64(size), true
	case ok && size <= math.MaxInt64:
		return int64(size), true
	}
	return 0, false
}

// ParseFloat parses a whole field as a finite decimal number.
func ParseFloat(field []byte) (value float64, ok bool) {
	if value, ok := parseShortDecimal(field); ok {
		return value, true
	}
	// strconv allocates its errors, and takes NaN, Inf and hexadecimal.
	if !isDecimal(field) {
		return 0, false
	}
	value, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(field), len(field)), 64)
	if err != nil {
		return 0, false
	}
	return value, true
}

// parseShortDecimal reads the likes of "0.52" without touching strconv's code
// and tables. Both operands of the division are exact, so it rounds as strconv does.
func parseShortDecimal(field []byte) (value float64, ok bool) {
	const exactDigits = 15
	digits, divisor, afterPoint := 0, 1.0, false
	for _, c := range field {
		switch {
		case c == '.' && !afterPoint:
			afterPoint = true
		case c-'0' > 9 || digits == exactDigits:
			return 0, false
		default:
			value, digits = value*10+float64(c-'0'), digits+1
			if afterPoint {
				divisor *= 10
			}
		}
	}
	return value / divisor, digits > 0
}

func isDecimal(field []byte) bool {
	digits, rest := CutDigits(skipSign(field))
	ok := len(digits) > 0
	if len(rest) > 0 && rest[0] == '.' {
		digits, rest = CutDigits(rest[1:])
		ok = ok || len(digits) > 0
	}
	if ok && len(rest) > 0 && (rest[0] == 'e' || rest[0] == 'E') {
		digits, rest = CutDigits(skipSign(rest[1:]))
		ok = len(digits) > 0
	}
	return ok && len(rest) == 0
}

func skipSign(field []byte) []byte {
	if len(field) > 0 && (field[0] == '+' || field[0] == '-') {
		return field[1:]
	}
	return field
}

// CutDigits splits text after the decimal digits that it begins with.
func CutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return text[:n], text[n:]
}

// ParseScaled returns the number in field times scale, unless the field is no number or the product overflows.
func ParseScaled(field []byte, scale uint64) (product uint64, ok bool) {
	value, ok := ParseUint(field)
	overflow, product := bits.Mul64(value, scale)
	return product, ok && overflow == 0
}

// SetScaled sets a column to the result of ParseScaled. If there is none, it leaves the null and returns false.
func SetScaled(row *metric.Row, column int, field []byte, scale uint64) bool {
	product, ok := ParseScaled(field, scale)
	if ok {
		row.SetUint(column, product)
	}
	return ok
}

// SetFields fills the first columns of row from the numbers in line, each
// times its scale. It returns how many fields there were, up to len(scales),
// and whether all were good.
func SetFields(row *metric.Row, line []byte, scales []uint64) (count int, ok bool) {
	ok = true
	for count < len(scales) {
		count, line = setPlainFields(row, count, line, scales)
		var field []byte
		field, line = NextField(line)
		if count == len(scales) || len(field) == 0 {
			break
		}
		ok = SetScaled(row, count, field, scales[count]) && ok
		count++
	}
	return count, ok
}

// setPlainFields is the fast path of SetFields, from a column on, for what the kernel nearly always
// prints: spaces, then a number that ends at a blank. It returns where it had to stop.
func setPlainFields(row *metric.Row, column int, line []byte, scales []uint64) (next int, rest []byte) {
	const safeDigits = 19
	values, known := row.Bits[:len(scales)], row.Known[:len(scales)]
	at := 0
	for ; column < len(scales); column++ {
		for at < len(line) && line[at] == ' ' {
			at++
		}
		start, value := at, uint64(0)
		for ; at < len(line) && line[at]-'0' <= 9; at++ {
			value = value*10 + uint64(line[at]-'0')
		}
		overflow, product := bits.Mul64(value, scales[column])
		if at == start || at-start > safeDigits || overflow != 0 || at < len(line) && line[at] > ' ' {
			return column, line[start:]
		}
		values[column], known[column] = product, true
	}
	return column, nil
}
