package merge

import (
	"slices"
	"time"

	"strobe/metric"
)

// Selection says which rows and columns a Source should give.
type Selection struct {
	// Schema has the columns, with types at least as wide as any source's.
	Schema *metric.Schema
	// Nodes and Instances are sorted. Empty means all.
	Nodes, Instances []string
	// FromNode and BeforeNode bound the nodes' names, unless they are empty.
	FromNode, BeforeNode string
	From, To             metric.Time
	// Margin widens From and To by this many sampling intervals.
	Margin int
	// Floor is a tick below which no margin reaches.
	Floor metric.Time
}

// All selects every row.
func All(schema *metric.Schema) *Selection { return &Selection{Schema: schema, To: metric.MaxTime} }

// Bounds returns the first and last tick wanted of rows with the given interval.
func (s *Selection) Bounds(interval time.Duration) (from, to metric.Time) {
	step := max(1, metric.Time(metric.AssumedInterval(interval).Microseconds()))
	margin := min(metric.Time(s.Margin), metric.MaxTime/step) * step
	return max(max(s.From, 0)-margin, s.Floor), min(s.To, metric.MaxTime) + margin
}

// HasNode reports whether a node is selected.
func (s *Selection) HasNode(node string) bool { return s.HasNodeWithin(node, node) }

// HasNodeWithin reports whether any node from first to last is selected.
func (s *Selection) HasNodeWithin(first, last string) bool {
	return last >= s.FromNode && (s.BeforeNode == "" || first < s.BeforeNode) && anyWithin(s.Nodes, first, last)
}

// HasAllSeries reports whether every node and instance is selected.
func (s *Selection) HasAllSeries() bool {
	return len(s.Nodes) == 0 && len(s.Instances) == 0 && s.FromNode == "" && s.BeforeNode == ""
}

// HasInstance reports whether an instance is selected.
func (s *Selection) HasInstance(instance string) bool {
	return anyWithin(s.Instances, instance, instance)
}

// HasInstanceWithin reports whether any instance from first to last is selected.
func (s *Selection) HasInstanceWithin(first, last string) bool {
	return anyWithin(s.Instances, first, last)
}

func anyWithin(names []string, first, last string) bool {
	if len(names) == 0 {
		return true
	}
	at, _ := slices.BinarySearch(names, first)
	return at < len(names) && names[at] <= last
}
