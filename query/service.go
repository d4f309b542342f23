// Package query declares the questions that users ask of stored data, their
// answers, and the Service that gives them. Commands and pages use only that, and
// so work alike on a directory or ClickHouse (package local), within a role
// (access) and through a server (remote).
//
// Each question is one struct. Its param tags name its HTTP parameters (see package
// urlquery), and a field that has none cannot be set over the network. Commands
// embed the same struct, in which every field but those tagged kong:"-" is a flag.
package query

import (
	"context"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// Service answers from data as it was at one moment. A question that is refused
// gives one of the errors of Refuse. A reference to a job is an ID, an alias or ID@START.
type Service interface {
	// Latest returns the same service, with the data as it is now.
	Latest(ctx context.Context) (Service, error)
	// Sets returns every column of every set that has rows, sorted by set.
	Sets(ctx context.Context) ([]*metric.Schema, error)
	// Scan returns rows as store.Reader's does.
	Scan(ctx context.Context, q RowQuery) iter.Seq2[*metric.Series, error]
	// Watch gives each row once, as it is stored. It returns nil only when q.Job has ended.
	Watch(ctx context.Context, q WatchQuery, emit func(Update) error) error
	Job(ctx context.Context, reference string) (metric.Job, error)
	Jobs(ctx context.Context, q JobQuery) (JobList, error)
	// Score gives the stored scores where they are up to date, and otherwise computes them.
	Score(ctx context.Context, reference string, part score.Part) (*score.Report, error)
	JobPage(ctx context.Context, reference string, q PageQuery) (*JobPage, error)
	Summary(ctx context.Context, q SummaryQuery) (Summary, error)
	Tree(ctx context.Context) (Tree, error)
}

// RowQuery selects rows.
type RowQuery struct {
	store.Query
	// Job narrows the query to that run's nodes and time, with the margin, and leaves out the series of other jobs.
	Job string `param:"job" example:"4211" placeholder:"J" help:"Only this job's nodes, while it held them. An ID or ID@START. Required below the role of staff."`
	// Confined is jobrows.Data.Confined.
	Confined bool `kong:"-"`
}

// WatchQuery selects the rows to watch.
type WatchQuery struct {
	Set       string      `param:"set" required:"" example:"meminfo" placeholder:"S" help:"The set or reduction."`
	Job       string      `param:"job" example:"4211" placeholder:"J" help:"Only this job's rows, until it ends. An ID or ID@START. Required below the role of staff."`
	Metrics   []string    `param:"metric" placeholder:"M" help:"Only these metrics, in this order."`
	Nodes     []string    `param:"nodes" type:"hostlist" kong:"-" help:"Only the nodes of this host list."`
	Instances []string    `param:"instance" name:"instance" sep:"none" placeholder:"I" help:"Only this instance. May be repeated."`
	From      metric.Time `param:"from" placeholder:"T" help:"The first tick; now by default."`
	Margin    int         `param:"margin" min:"0" max:"10" kong:"-" help:"Begin this many sampling intervals earlier."`
}

// Rows returns the query for the rows that are stored already.
func (q WatchQuery) Rows() RowQuery {
	return RowQuery{Job: q.Job, Query: store.Query{
		Set: q.Set, Metrics: q.Metrics, Nodes: q.Nodes, Instances: q.Instances, From: q.From, Margin: q.Margin, RawOnly: true,
	}}
}

// Update is a step of a watch, and has one of its fields. The first is a Resume, as is the last of each poll.
type Update struct {
	// Series is good until the next update.
	Series *metric.Series
	// Resume is a From with which a new watch gives all that this one has yet to, and repeats some rows.
	Resume metric.Time
	// Interrupted is why the connection to a server broke. The watch goes on, with no loss and no repeat.
	Interrupted error
}

// Data is a Service's rows as a quantity.Data.
type Data struct {
	Schemas []*metric.Schema
	// Job, if set, is RowQuery.Job for every scan.
	Job     string
	service Service
}

// OpenData asks for the sets that there are.
func OpenData(ctx context.Context, s Service) (Data, error) {
	schemas, err := s.Sets(ctx)
	return Data{Schemas: schemas, service: s}, err
}

// Sets implements quantity.Data.
func (d Data) Sets() []string {
	var names []string
	for _, schema := range d.Schemas {
		names = append(names, schema.Set)
	}
	return names
}

// Schema implements quantity.Data.
func (d Data) Schema(set string) *metric.Schema {
	if i := slices.IndexFunc(d.Schemas, func(s *metric.Schema) bool { return s.Set == set }); i >= 0 {
		return d.Schemas[i]
	}
	return nil
}

// Scan implements quantity.Data.
func (d Data) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return d.service.Scan(ctx, RowQuery{Query: q, Job: d.Job})
}
