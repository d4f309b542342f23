package metric

// Op is what a column of a reduced set keeps of a metric's values in a window.
type Op string

// The operations that readers of reduced sets ask for.
const (
	OpMean Op = "mean"
	OpMin  Op = "min"
	OpMax  Op = "max"
	OpLast Op = "last"
)

// SamplesColumn is the column of a reduced set that counts the rows in a window.
const SamplesColumn = "samples"

// ReducedColumn returns the name of the column in which a reduced set keeps an
// operation on a metric of its source, or "" if it has none.
func (s *Schema) ReducedColumn(of string, op Op) string {
	if name := of + "_" + string(op); s.Index(name) >= 0 {
		return name
	}
	return ""
}
