package mounts

import (
	"math/bits"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// sums adds fields up into the columns of a row. One bad field makes its column
// null, since a partial sum would look like a reset and then a spike.
type sums struct {
	row     *metric.Row
	invalid []bool
	// malformed is set by any bad field, and is the caller's to clear.
	malformed bool
}

func (s *sums) begin(row *metric.Row) {
	s.row = row
	if len(s.invalid) != row.Len() {
		s.invalid = make([]bool, row.Len())
	}
	clear(s.invalid)
	clear(row.Bits)
	clear(row.Known)
}

func (s *sums) add(column int, field []byte, scale uint64) {
	number, ok := source.ParseUint(field)
	overflow, value := bits.Mul64(number, scale)
	if !ok || overflow != 0 {
		s.invalid[column], s.malformed = true, true
	}
	s.row.Bits[column] += value
	s.row.Known[column] = !s.invalid[column]
}

// splitFields fills fields from line, with empty ones past its end.
func splitFields(fields [][]byte, line []byte) {
	for i := range fields {
		fields[i], line = source.NextField(line)
	}
}
