package plots

import (
	"cmp"
	"math"
	"slices"
)

const (
	panelHeight = 128
	maxOutliers = 4
)

// Panel is one quantity over time, with its spread across nodes or ranks.
type Panel struct {
	Quantity Quantity `json:"quantity"`
	Instance string   `json:"instance"`
	// Across is "nodes" or "ranks".
	Across string `json:"across"`
	// Limit is what a member was given, where that is known.
	Limit *float64 `json:"limit"`
	Grid  Grid     `json:"grid"`
	// Min to Max are quartiles of the members' means in each column.
	Min    []Number `json:"min"`
	Lower  []Number `json:"lower"`
	Median []Number `json:"median"`
	Upper  []Number `json:"upper"`
	Max    []Number `json:"max"`
	// Peak is the highest single reading of any member in each column.
	Peak []Number `json:"peak"`
	// Outliers are the members furthest from the median, of the OutliersTotal that stand out.
	Outliers      []Outlier `json:"outliers"`
	OutliersTotal int       `json:"outliers_total"`
	// Picture has the members' means. A row shows the one furthest from the median.
	Picture Picture `json:"picture"`
}

// Outlier is a member that differs from the others.
type Outlier struct {
	Name string `json:"name"`
	// Difference is its mean distance above the median, or below if negative.
	Difference Number   `json:"difference"`
	Values     []Number `json:"values"`
}

// newPanel takes members with no track for missing ones.
func newPanel(q Quantity, f *field, members []string) *Panel {
	p := &Panel{Quantity: q, Across: "nodes", Grid: f.Grid, Peak: unknowns(f.Columns)}
	lines, absent := make([][]Number, len(members)), unknowns(f.Columns)
	for i, member := range members {
		lines[i] = absent
		if t := f.tracks[member]; t != nil {
			lines[i] = t.mean
			for column, high := range t.high {
				if high > p.Peak[column] || !p.Peak[column].Known() {
					p.Peak[column] = high
				}
			}
		}
	}
	p.setQuartiles(lines)
	p.setOutliers(members, lines)
	p.Picture = newPicture(members, lines, panelHeight, func(c cell) int { return c.furthestFrom(p.Median[c.column]) })
	return p
}

func (p *Panel) setQuartiles(lines [][]Number) {
	quartiles := []*[]Number{&p.Min, &p.Lower, &p.Median, &p.Upper, &p.Max}
	for _, quartile := range quartiles {
		*quartile = unknowns(p.Grid.Columns)
	}
	var sorted []Number
	for column := range p.Grid.Columns {
		sorted = sorted[:0]
		for _, line := range lines {
			if line[column].Known() {
				sorted = append(sorted, line[column])
			}
		}
		slices.Sort(sorted)
		for i, quartile := range quartiles {
			(*quartile)[column] = quantile(sorted, float64(i)/4)
		}
	}
}

func quantile(sorted []Number, share float64) Number {
	if len(sorted) == 0 {
		return unknown()
	}
	whole, fraction := math.Modf(share * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + (high-low)*Number(fraction)
}

// setOutliers names the members whose mean distance from the median is several
// times the usual one, and large enough to matter. Medians keep outliers from
// hiding one another, and distances catch one that is slow for only a while.
func (p *Panel) setOutliers(members []string, lines [][]Number) {
	const timesUsual, shareOfLevel = 4, 0.05
	type candidate struct {
		Outlier
		distance Number
	}
	var candidates []candidate
	differences, distances := make([]Number, p.Grid.Columns), make([]Number, p.Grid.Columns)
	for i, line := range lines {
		for column, value := range line {
			differences[column] = value - p.Median[column]
			distances[column] = abs(differences[column])
		}
		if distance := average(distances); distance.Known() {
			candidates = append(candidates, candidate{Outlier{members[i], average(differences), line}, distance})
		}
	}
	p.Outliers = []Outlier{}
	if len(candidates) < 3 {
		return
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.distance, a.distance) })
	threshold := max(timesUsual*candidates[len(candidates)/2].distance, shareOfLevel*max(abs(average(p.Median)), abs(average(p.Max))))
	for _, c := range candidates {
		if c.distance > threshold {
			p.OutliersTotal++
			if p.OutliersTotal <= maxOutliers {
				p.Outliers = append(p.Outliers, c.Outlier)
			}
		}
	}
}

// idle reports whether nothing but zero was measured.
func (p *Panel) idle() bool {
	return !slices.ContainsFunc(p.Peak, func(n Number) bool { return n.Known() && n != 0 })
}

func abs(n Number) Number { return Number(math.Abs(float64(n))) }
