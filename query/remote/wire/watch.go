package wire

import (
	"strobe/metric"
	"strobe/query"
	"strobe/store"
)

// WatchParams are those of watch.
type WatchParams struct {
	Set       string      `param:"set,required" example:"meminfo" help:"The set or reduction."`
	Job       string      `param:"job" example:"4211" help:"Only this run's rows, until it ends. Required below the role of staff."`
	Metrics   []string    `param:"metric" help:"Only these metrics, in this order."`
	Nodes     Nodes       `param:"nodes" help:"Only the nodes of this host list."`
	Instances []string    `param:"instance" help:"Only these instances."`
	From      metric.Time `param:"from" help:"The first tick; now, if unset."`
	Margin    int         `param:"margin" min:"0" max:"10" help:"Begin this many sampling intervals earlier."`
}

// WatchParamsOf is the inverse of Query.
func WatchParamsOf(q query.RowQuery) WatchParams {
	return WatchParams{Set: q.Set, Job: q.Job, Metrics: q.Metrics, Nodes: nodesOf(q.Nodes), Instances: q.Instances, From: q.From, Margin: q.Margin}
}

// Query returns what p asks.
func (p WatchParams) Query() query.RowQuery {
	return query.RowQuery{Job: p.Job, Query: store.Query{
		Set: p.Set, Metrics: p.Metrics, Nodes: p.Nodes.Names, Instances: p.Instances, From: p.From, Margin: p.Margin,
	}}
}

// WatchLine is one line of the answer of watch. End means that the job has ended.
type WatchLine struct {
	RowLine
	Resume metric.Time `json:"resume,omitzero" jsonschema:"The from with which to ask again after a break"`
}
