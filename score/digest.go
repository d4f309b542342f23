package score

import (
	"cmp"
	"slices"

	"strobe/score/internal/calc"
)

// Digest has the few figures of a report that lists of jobs show and sort by.
type Digest struct {
	// Findings are the kinds that the report has, each once.
	Findings        []string `json:"findings"`
	WastedNodeHours *float64 `json:"wasted_node_hours"`
	EnergyJoules    *float64 `json:"energy_joules"`
	CoveragePct     *float64 `json:"coverage_pct"`
	// Figures has those of FigureNames that are known, by resource and then by
	// name: "cpu" and "usage_pct". A resource with instances is represented by its busiest.
	Figures map[string]map[string]float64 `json:"figures"`
}

// FigureNames returns the figures that a Digest may have for a resource.
func FigureNames() []string {
	return []string{"usage_pct", "usage_score", "peak_pct", "peak_score", "sigma_pct", "balance_score", "mean_pct"}
}

// ResourceNames returns the resources that a report may have, in its order.
func ResourceNames() []string {
	var names []string
	for _, f := range new(scorer).families() {
		for _, q := range f.quantities {
			names = append(names, q.Name)
		}
	}
	return names
}

// Digest returns r's digest.
func (r *Report) Digest() Digest {
	d := Digest{
		Findings: []string{}, WastedNodeHours: r.WastedNodeHours, EnergyJoules: r.EnergyJoules, CoveragePct: r.CoveragePct,
		Figures: map[string]map[string]float64{},
	}
	for _, finding := range r.Findings {
		if !slices.Contains(d.Findings, finding.Kind) {
			d.Findings = append(d.Findings, finding.Kind)
		}
	}
	busiest := map[string]float64{}
	for _, resource := range r.Resources {
		known := map[string]float64{}
		for _, f := range resource.Figures() {
			if f.Value != nil && slices.Contains(FigureNames(), f.Name) {
				const digits = 5
				known[f.Name] = *cmp.Or(calc.Round(*f.Value, digits), f.Value)
			}
		}
		var load float64
		if resource.UsageValue != nil && resource.ActivityPct != nil {
			load = *resource.UsageValue * *resource.ActivityPct
		}
		if len(known) > 0 && load >= busiest[resource.Name] {
			d.Figures[resource.Name], busiest[resource.Name] = known, load
		}
	}
	return d
}
