package score

import (
	"io"
	"strconv"
	"strings"

	"strobe/internal/csvtext"
)

// WriteCSV writes a header and a line for each resource. An unknown figure is
// an empty field, and the last field gives the reasons.
func (r *Report) WriteCSV(w io.Writer) error {
	out := []byte("job_id,cluster,user,name,start,end,node_count,resource,instance,unit,shared,")
	for _, f := range new(Resource).figures() {
		out = append(out, f.name+","...)
	}
	out = append(out, "energy_joules,reduced,reasons\n"...)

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
		for _, f := range append(res.figures(), figure{value: res.EnergyJoules}) {
			if f.value != nil {
				out = strconv.AppendFloat(out, *f.value, 'f', -1, 64)
			}
			out = append(out, ',')
		}
		out = append(strconv.AppendBool(out, res.Reduced), ',')
		out = append(csvtext.Append(out, res.joinReasons()), '\n')
	}
	_, err := w.Write(out)
	return err
}

// joinReasons gives each reason once, after the figures that it explains.
func (r *Resource) joinReasons() string {
	var reasons []string
	explained := map[string][]string{}
	for _, f := range r.figures() {
		if reason := r.Reasons[f.name]; reason != "" {
			if explained[reason] == nil {
				reasons = append(reasons, reason)
			}
			explained[reason] = append(explained[reason], f.name)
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
