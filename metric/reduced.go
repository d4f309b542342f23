package metric

// Reduction says what a reduced set was made from. Its tables have the window
// as their interval, and the window's end as their time.
type Reduction struct {
	Set string `json:"set"`
	// By is ByNode, ByJob, ByGroup or ByCluster.
	By string `json:"by"`
}

// What a reduction keeps a row for, in each window.
const (
	ByNode    = "node"
	ByJob     = "job"
	ByGroup   = "group"
	ByCluster = "cluster"
)

// Op is what a column of a reduced set keeps of a metric's values in a window.
type Op string

// The operations that readers of reduced sets ask for.
const (
	OpMean Op = "mean"
	OpMin  Op = "min"
	OpMax  Op = "max"
	OpLast Op = "last"
)

// The bookkeeping columns, which every reduced set has.
const (
	// SamplesColumn counts the raw rows in the window.
	SamplesColumn = "samples"
	// NodesSeenColumn counts the nodes that those rows came from.
	NodesSeenColumn = "nodes_seen"
	// NodesExpectedColumn counts the nodes that should have had rows.
	NodesExpectedColumn = "nodes_expected"
	// RevisionColumn counts how often late data has replaced the row. Readers take the highest.
	RevisionColumn = "revision"
)

// ReducedColumn returns the name of the column in which a reduced set keeps an
// operation on a metric of its source, or "" if it has none.
func (s *Schema) ReducedColumn(of string, op Op) string {
	if name := of + "_" + string(op); s.Index(name) >= 0 {
		return name
	}
	return ""
}
