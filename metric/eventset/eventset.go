// Package eventset declares the set in which policies record that they fired.
package eventset

import "strobe/metric"

// Schema has a row for each event, on the node that it concerns. Its instance is
// the policy's name, and then a slash and the instance concerned, if there is one.
// Like every schema, it is never changed.
var Schema = &metric.Schema{Set: "events", Metrics: []metric.Metric{
	Message:    {Name: "message", Kind: metric.Gauge, Type: metric.Text, Help: "The condition, and the values that met it"},
	Held:       {Name: "held_us", Kind: metric.Gauge, Unit: "us", Help: "How long it had held"},
	Aggregator: {Name: "aggregator", Kind: metric.Gauge, Type: metric.Text, Help: "Where the policy ran"},
}}

// The columns of Schema.
const (
	Message = iota
	Held
	Aggregator
)
