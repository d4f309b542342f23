package jobindex

import "strobe/metric"

// Subject is for an index that is kept elsewhere. Of changes that hold one
// record, it returns the names to list it under, and the period in which a
// listing must find it.
func (c *Changes) Subject() (names []string, from, to metric.Time) {
	about := c.records()[0].subject()
	return about.names, max(0, about.from.Add(-margin)), min(metric.MaxTime, about.to.Add(margin))
}

// Unreported returns the nodes for which MarkShared needs other jobs' records.
func (r *Run) Unreported() (nodes []string) {
	for _, i := range r.unreported {
		nodes = append(nodes, r.Spans[i].Node)
	}
	return nodes
}
