package jobindex

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"strobe/metric"
)

// MarkShared marks those of the run's spans that no node has reported, during
// which the records show another job on the node.
func (r *Run) MarkShared(records Changes) { neighboursIn(records, r.Cluster).MarkShared(r) }

// Neighbours has the spans of some runs by node, sorted by start.
type Neighbours map[string][]neighbour

type neighbour struct {
	run  *Run
	span *metric.Span
	// reach is the latest end of this span and those before it.
	reach metric.Time
}

func neighboursIn(records Changes, cluster string) Neighbours {
	// As runs, the others have no time left that only a lost end or a wrong clock gave them.
	merged := records.Merge(cluster)
	runs := make([]*Run, len(merged))
	for i := range merged {
		runs[i] = &merged[i]
	}
	return NewNeighbours(runs)
}

// NewNeighbours refers to the runs.
func NewNeighbours(runs []*Run) Neighbours {
	all := Neighbours{}
	for _, run := range runs {
		for i := range run.Spans {
			span := &run.Spans[i]
			all[span.Node] = append(all[span.Node], neighbour{run: run, span: span})
		}
	}
	for _, onNode := range all {
		slices.SortFunc(onNode, func(a, b neighbour) int { return cmp.Compare(a.span.From, b.span.From) })
		var reach metric.Time
		for i := range onNode {
			reach = max(reach, onNode[i].span.To)
			onNode[i].reach = reach
		}
	}
	return all
}

// MarkShared marks those of a run's spans that no node has reported, during which another job was on the node.
func (n Neighbours) MarkShared(r *Run) {
	for i := range r.Spans {
		span := &r.Spans[i]
		if !span.Unreported {
			continue
		}
		onNode := n[span.Node]
		begun := sort.Search(len(onNode), func(i int) bool { return onNode[i].span.From > span.To })
		for k := begun - 1; k >= 0 && onNode[k].reach >= span.From && !span.Shared; k-- {
			span.Shared = onNode[k].shares(r, span)
		}
	}
}

// shares reports whether the neighbour was at work during a run's span.
func (n neighbour) shares(r *Run, span *metric.Span) bool {
	// The scheduler's times are whole seconds, so jobs that follow each other may seem to overlap.
	const rounding = 2 * time.Second
	other, theirs := n.run, n.span
	if theirs.To < span.From || other.Cluster != "" && r.Cluster != "" && other.Cluster != r.Cluster || r.HasName(other.ID) {
		return false
	}
	suspended := metric.Union(slices.Concat(r.Suspensions, other.Suspensions))
	from, to := max(theirs.From, span.From), min(theirs.To, span.To)
	together := to.Sub(from + suspended.Overlap(from, to))
	enclosed := theirs.From < span.From && theirs.To > span.To && len(suspended) == 0
	return together > time.Duration(1+len(suspended))*rounding || enclosed
}

// Unreported returns the nodes for which MarkShared needs other jobs' records.
func (r *Run) Unreported() (nodes []string) {
	for i := range r.Spans {
		if r.Spans[i].Unreported {
			nodes = append(nodes, r.Spans[i].Node)
		}
	}
	return nodes
}

// Unshare corrects the spans that a node took for shared because it had not been told of
// another job's end. It needs named to give the runs of a job ID.
func (r *Run) Unshare(named func(id string) []Run) {
	runs := map[string][]Run{}
	for i, others := range r.sharedWith {
		span := &r.Spans[i]
		span.Shared = slices.ContainsFunc(strings.Fields(others), func(id string) bool {
			if runs[id] == nil {
				runs[id] = named(id)
			}
			return !hadEnded(runs[id], span)
		})
	}
}

// SharedWith returns the IDs of the jobs that Unshare asks for.
func (r *Run) SharedWith() (ids []string) {
	for _, others := range r.sharedWith {
		ids = append(ids, strings.Fields(others)...)
	}
	return ids
}

// hadEnded reports whether a job is known, and none of its runs held a span's node during the span.
func hadEnded(runs []Run, during *metric.Span) bool {
	for i := range runs {
		for _, span := range runs[i].Spans {
			// With no word from the scheduler, the node's own report stands.
			contradicted := len(runs[i].Allocations) > 0 && !span.Open && span.To <= during.From.Add(roundingSlack)
			if span.Node == during.Node && span.From <= during.To && span.To >= during.From && !contradicted {
				return false
			}
		}
	}
	return len(runs) > 0
}
