package view

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"strobe/internal/csvtext"
	"strobe/score"
)

// WriteScoreCSV writes a header and a line for each resource. An unknown figure is
// an empty field, and the field "reasons" says why. Those after it are of the whole job.
func WriteScoreCSV(r *score.Report, w io.Writer) error {
	out := []byte("job_id,cluster,user,name,start,end,node_count,resource,instance,unit,shared,")
	for _, f := range new(score.Resource).Figures() {
		out = append(out, f.Name+","...)
	}
	out = append(out, "energy_joules,reduced,reasons,job_wasted_node_hours,job_energy_joules,job_energy_estimated,job_coverage_pct,job_findings,findings\n"...)
	totals := appendFigures(nil, score.Figure{Value: r.WastedNodeHours}, score.Figure{Value: r.EnergyJoules})
	totals = append(strconv.AppendBool(totals, r.EnergyEstimated), ',')
	totals = appendFigures(totals, score.Figure{Value: r.CoveragePct})
	totals = append(csvtext.Append(totals, strings.Join(r.Digest().Findings, " ")), ',')

	var end string
	if r.Job.End != nil {
		end = r.Job.End.String()
	}
	for i := range r.Resources {
		res := &r.Resources[i]
		for _, text := range []string{
			r.Job.ID, orEmpty(r.Job.Cluster), orEmpty(r.Job.User), orEmpty(r.Job.Name), r.Job.Start.String(), end,
			strconv.Itoa(len(r.Job.Nodes)), res.Name, res.Instance, res.Unit, strconv.FormatBool(res.Shared),
		} {
			out = append(csvtext.Append(out, text), ',')
		}
		out = appendFigures(out, append(res.Figures(), score.Figure{Value: res.EnergyJoules})...)
		out = append(strconv.AppendBool(out, res.Reduced), ',')
		out = append(csvtext.Append(out, joinReasons(res)), ',')
		out = append(csvtext.Append(append(out, totals...), joinFindings(r, i)), '\n')
	}
	_, err := w.Write(out)
	return err
}

func appendFigures(out []byte, figures ...score.Figure) []byte {
	for _, f := range figures {
		if f.Value != nil {
			out = strconv.AppendFloat(out, *f.Value, 'f', -1, 64)
		}
		out = append(out, ',')
	}
	return out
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

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
