package query

import (
	"io/fs"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/score"
	"strobe/score/findings"
)

// Check reports a sort key, finding or page that there cannot be.
func (q *JobQuery) Check() error {
	const mostPaged = 1 << 30
	switch {
	case min(q.Offset, q.Limit) < 0 || max(q.Offset, q.Limit) > mostPaged:
		return Refuse(fs.ErrInvalid, "the offset and limit must be from 0 to %d", mostPaged)
	case (q.AtLeast != nil || q.AtMost != nil) && !IsFigure(q.Sort):
		return Refuse(fs.ErrInvalid, "a bound applies to the score that jobs are sorted by, so sort by one, such as wasted_node_hours")
	case q.Finding != "" && !slices.Contains(findings.Kinds(), q.Finding):
		return Refuse(fs.ErrInvalid, "%.80q is no kind of finding; there are %s", q.Finding, strings.Join(findings.Kinds(), ", "))
	case !IsFigure(q.Sort) && q.SortKey(&metric.Job{}, nil) == nil:
		return Refuse(fs.ErrInvalid, "jobs cannot be sorted by %.80q; use start, end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct "+
			"or RESOURCE.FIGURE. The resources are %s. The figures are %s",
			q.Sort, strings.Join(score.ResourceNames(), ", "), strings.Join(score.FigureNames(), ", "))
	}
	return nil
}

// SortKey returns the number by which q sorts a run, or nil if that is unknown. scores may be nil.
func (q *JobQuery) SortKey(job *metric.Job, scores *score.Digest) *float64 {
	switch q.Sort {
	case "", "start":
		return new(float64(job.Start))
	case "end":
		return new(float64(job.End))
	case "duration":
		return new(float64(job.End - job.Start))
	case "nodes":
		return new(float64(len(job.Nodes())))
	}
	return Figure(scores, q.Sort)
}

// IsFigure reports whether a sort key is one of a run's scores.
func IsFigure(name string) bool {
	resource, figure, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"wasted_node_hours", "energy_joules", "coverage_pct"}, name) ||
		slices.Contains(score.ResourceNames(), resource) && slices.Contains(score.FigureNames(), figure)
}

// Figure returns the score that a sort key names, or nil if it is unknown. d may be nil.
func Figure(d *score.Digest, name string) *float64 {
	switch {
	case d == nil:
		return nil
	case name == "wasted_node_hours":
		return d.WastedNodeHours
	case name == "energy_joules":
		return d.EnergyJoules
	case name == "coverage_pct":
		return d.CoveragePct
	}
	resource, figure, _ := strings.Cut(name, ".")
	if value, known := d.Figures[resource][figure]; known {
		return &value
	}
	return nil
}
