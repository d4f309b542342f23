package view

import (
	"slices"
	"strconv"
	"strings"

	"strobe/score"
	"strobe/view/tabular"
)

// scoreCSV prints a line for each resource. An unknown figure is an empty field,
// and the field "reasons" says why. The fields after that are of the whole job.
func (p Printer) scoreCSV(r *score.Report) error {
	headings := []string{"job_id", "cluster", "user", "name", "start", "end", "node_count", "resource", "instance", "unit", "shared"}
	for _, f := range new(score.Resource).Figures() {
		headings = append(headings, f.Name)
	}
	out := p.Table(append(headings, "energy_joules", "reduced", "reasons",
		"job_wasted_node_hours", "job_energy_joules", "job_energy_estimated", "job_coverage_pct", "job_findings", "findings")...)
	job := &r.Job
	for i := range r.Resources {
		res := &r.Resources[i]
		row := []string{
			job.ID, OrEmpty(job.Cluster), OrEmpty(job.User), OrEmpty(job.Name), job.Start.String(), timeText(job.End),
			strconv.Itoa(len(job.Nodes)), res.Name, res.Instance, res.Unit, strconv.FormatBool(res.Shared),
		}
		for _, f := range res.Figures() {
			row = append(row, decimal(f.Value))
		}
		row = append(row, decimal(res.EnergyJoules), strconv.FormatBool(res.Reduced), joinReasons(res),
			decimal(r.WastedNodeHours), decimal(r.EnergyJoules), strconv.FormatBool(r.EnergyEstimated), decimal(r.CoveragePct),
			findingKinds(new(r.Digest())), joinFindings(r, i))
		out.Add(tabular.Texts(row...)...)
	}
	return out.Flush()
}

// decimal gives all digits, and never an exponent.
func decimal(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

// joinFindings gives each finding once: on the first line of its resource, or else on the first of all.
func joinFindings(r *score.Report, line int) string {
	var texts []string
	for _, f := range r.Findings {
		if max(0, slices.IndexFunc(r.Resources, func(res score.Resource) bool { return res.Name == f.Resource })) == line {
			texts = append(texts, f.Kind+": "+f.Message+" Try: "+f.Advice)
		}
	}
	return strings.Join(texts, " | ")
}

// joinReasons gives each reason once, after the figures that it explains.
func joinReasons(r *score.Resource) string {
	var reasons []string
	explained := map[string][]string{}
	for _, f := range r.Figures() {
		if reason := r.Reasons[f.Name]; reason != "" {
			if explained[reason] == nil {
				reasons = append(reasons, reason)
			}
			explained[reason] = append(explained[reason], f.Name)
		}
	}
	for i, reason := range reasons {
		reasons[i] = strings.Join(explained[reason], " ") + ": " + reason
	}
	return strings.Join(reasons, "; ")
}
