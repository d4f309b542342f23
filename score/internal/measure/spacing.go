package measure

import (
	"maps"
	"slices"

	"strobe/metric"
)

// fewestSpacings is the least from which a median can outvote a gap.
const fewestSpacings = 3

// spacings is a histogram of the time between rows. Its bins are three
// significant digits wide, which bounds its size whatever the jitter.
type spacings struct {
	bins  map[metric.Time]spacingBin
	count int64
}

type spacingBin struct {
	count int64
	total metric.Time
}

func (s *spacings) add(spacing metric.Time) {
	width := metric.Time(1)
	for spacing >= 1000*width {
		width *= 10
	}
	s.addBin(spacing-spacing%width, spacingBin{count: 1, total: spacing})
}

func (s *spacings) addBin(floor metric.Time, more spacingBin) {
	if s.bins == nil {
		s.bins = map[metric.Time]spacingBin{}
	}
	bin := s.bins[floor]
	s.bins[floor] = spacingBin{count: bin.count + more.count, total: bin.total + more.total}
	s.count += more.count
}

// median returns the lower median, since gaps only ever lengthen a spacing, or
// 0 if there is none.
func (s *spacings) median() metric.Time {
	var seen int64
	for _, floor := range slices.Sorted(maps.Keys(s.bins)) {
		bin := s.bins[floor]
		seen += bin.count
		if 2*seen >= s.count {
			return bin.total / metric.Time(bin.count)
		}
	}
	return 0
}

// medianSpacings gives a node with too few rows the median of all nodes.
func medianSpacings(nodes map[string]*spacings) map[string]metric.Time {
	var all spacings
	for _, s := range nodes {
		for floor, bin := range s.bins {
			all.addBin(floor, bin)
		}
	}
	common := all.median()
	medians := make(map[string]metric.Time, len(nodes))
	for node, s := range nodes {
		medians[node] = common
		if s.count >= fewestSpacings {
			medians[node] = s.median()
		}
	}
	return medians
}
