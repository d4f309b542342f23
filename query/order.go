package query

import (
	"cmp"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/score"
)

// Validate reports a sort key, finding or page that there cannot be.
func (q *JobQuery) Validate() error {
	_, err := q.order()
	return err
}

// jobOrder sorts runs by a number, which may be unknown.
type jobOrder struct {
	key                  func(*metric.Job, *score.Digest) *float64
	byScores, descending bool
}

func (q *JobQuery) order() (jobOrder, error) {
	const mostPaged = 1 << 30
	switch {
	case min(q.Offset, q.Limit) < 0 || max(q.Offset, q.Limit) > mostPaged:
		return jobOrder{}, invalidf("the offset and limit must be from 0 to %d", mostPaged)
	case (q.AtLeast != nil || q.AtMost != nil) && !IsFigure(q.Sort):
		return jobOrder{}, invalidf("a bound applies to the score that jobs are sorted by, so sort by one, such as wasted_node_hours")
	case q.Finding != "" && !slices.Contains(score.Kinds(), q.Finding):
		return jobOrder{}, invalidf("%.80q is no kind of finding; there are %s", q.Finding, strings.Join(score.Kinds(), ", "))
	}
	order := jobOrder{descending: q.Descending}
	if number := map[string]func(*metric.Job) float64{
		"start":    func(job *metric.Job) float64 { return float64(job.Start) },
		"end":      func(job *metric.Job) float64 { return float64(job.End) },
		"duration": func(job *metric.Job) float64 { return float64(job.End - job.Start) },
		"nodes":    func(job *metric.Job) float64 { return float64(len(job.Nodes())) },
	}[cmp.Or(q.Sort, "start")]; number != nil {
		order.key = func(job *metric.Job, _ *score.Digest) *float64 { return new(number(job)) }
		return order, nil
	}
	if !IsFigure(q.Sort) {
		return order, invalidf("jobs cannot be sorted by %.80q; use start, end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct "+
			"or RESOURCE.FIGURE. The resources are %s. The figures are %s",
			q.Sort, strings.Join(score.ResourceNames(), ", "), strings.Join(score.FigureNames(), ", "))
	}
	order.byScores, order.key = true, func(_ *metric.Job, d *score.Digest) *float64 { return Figure(d, q.Sort) }
	return order, nil
}

func (o jobOrder) compare(a, b candidate) int {
	switch {
	case a.key == nil && b.key != nil:
		return 1
	case a.key != nil && b.key == nil:
		return -1
	case o.descending:
		a, b = b, a
	}
	if a.key != nil && *a.key != *b.key {
		return cmp.Compare(*a.key, *b.key)
	}
	return cmp.Compare(a.number, b.number)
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
