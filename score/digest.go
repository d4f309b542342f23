package score

// Digest has the few figures of a report that lists of jobs show and sort by.
type Digest struct {
	// Findings are the kinds that the report has.
	Findings        []string `json:"findings"`
	WastedNodeHours *float64 `json:"wasted_node_hours"`
	EnergyJoules    *float64 `json:"energy_joules"`
	CoveragePct     *float64 `json:"coverage_pct"`
	// Figures has those that are known, by resource and then by name: "cpu" and
	// "usage_pct". A resource with instances is represented by its busiest.
	Figures map[string]map[string]float64 `json:"figures"`
}

// Digest returns r's digest.
func (r *Report) Digest() Digest {
	d := Digest{
		Findings: []string{}, WastedNodeHours: r.WastedNodeHours, EnergyJoules: r.EnergyJoules, CoveragePct: r.CoveragePct,
		Figures: map[string]map[string]float64{},
	}
	for _, finding := range r.Findings {
		d.Findings = append(d.Findings, finding.Kind)
	}
	for _, resource := range r.Resources {
		known := map[string]float64{}
		for _, f := range resource.figures() {
			if f.value != nil {
				known[f.name] = *f.value
			}
		}
		if len(known) > 0 && known["mean_pct"] >= d.Figures[resource.Name]["mean_pct"] {
			d.Figures[resource.Name] = known
		}
	}
	return d
}
