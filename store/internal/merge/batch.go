package merge

import "strobe/metric"

// Batch is the rows of one or more series, in order. Short series that have many columns cost less
// when they are taken together. The Node and Instance of Rows are those of the last.
type Batch struct {
	Rows *metric.Series
	// Earlier has the series before the last.
	Earlier []Part
}

// Part is a series in a Batch. It ends before the row End.
type Part struct {
	Node, Instance string
	End            int
}

// Parts yields all series.
func (b Batch) Parts(yield func(Part) bool) {
	for _, part := range b.Earlier {
		if !yield(part) {
			return
		}
	}
	yield(Part{b.Rows.Node, b.Rows.Instance, b.Rows.Len()})
}

// IsConstant reports whether all values are equal, as those of most columns are. There must be at least one.
func IsConstant(values []uint64) bool {
	last := values[len(values)-1]
	if values[0] != last {
		return false
	}
	// Arrays are compared by vector instructions.
	const long = 32
	for ; len(values) > long; values = values[long:] {
		if *(*[long]uint64)(values) != *(*[long]uint64)(values[1:]) {
			return false
		}
	}
	var differ uint64
	for ; len(values) >= 4; values = values[4:] {
		differ |= (values[0] ^ last) | (values[1] ^ last) | (values[2] ^ last) | (values[3] ^ last)
	}
	for _, v := range values {
		differ |= v ^ last
	}
	return differ == 0
}
