package store

import (
	"bytes"
	"encoding/json"
	"errors"

	"strobe/metric"
	"strobe/store/internal/jobindex"
)

// runningSpans are the manifest's open spans. A job's are mostly the same on all its nodes, and are then written once.
type runningSpans []metric.Span

// spanGroup is a span, and those that differ from it only in the node and the times.
type spanGroup struct {
	metric.Span
	OtherNodes []string `json:"other_nodes,omitempty"`
	// OtherTimes has two for each: how much later it begins, and how much later it ends.
	OtherTimes []int64 `json:"other_times_us,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (spans runningSpans) MarshalJSON() ([]byte, error) {
	var groups []spanGroup
	for _, span := range jobindex.SortRunning(spans) {
		if len(groups) == 0 || !groups[len(groups)-1].add(span) {
			groups = append(groups, spanGroup{Span: span})
		}
	}
	return json.Marshal(groups)
}

// add takes a span if it belongs to the group, and reports whether it does.
func (g *spanGroup) add(span metric.Span) bool {
	alike := span
	alike.Node, alike.From, alike.To = g.Node, g.From, g.To
	if alike != g.Span {
		return false
	}
	g.OtherNodes, g.OtherTimes = append(g.OtherNodes, span.Node), append(g.OtherTimes, int64(span.From-g.From), int64(span.To-g.To))
	return true
}

// UnmarshalJSON implements json.Unmarshaler.
func (spans *runningSpans) UnmarshalJSON(text []byte) error {
	groups := make([]spanGroup, 0, bytes.Count(text, []byte(`"job":`)))
	if err := json.Unmarshal(text, &groups); err != nil {
		return err
	}
	count := len(groups)
	for i := range groups {
		count += len(groups[i].OtherNodes)
	}
	all := make(runningSpans, 0, count)
	for i := range groups {
		g := &groups[i]
		if len(g.OtherTimes) != 2*len(g.OtherNodes) {
			return errors.New("a running job's nodes and times do not match")
		}
		all = append(all, g.Span)
		for j, node := range g.OtherNodes {
			span := g.Span
			span.Node, span.From, span.To = node, g.From+metric.Time(g.OtherTimes[2*j]), g.To+metric.Time(g.OtherTimes[2*j+1])
			all = append(all, span)
		}
	}
	*spans = all
	return nil
}
