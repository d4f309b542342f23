package wire

import (
	"fmt"
	"time"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/query"
	"strobe/store"
)

const (
	// MaxPage is the most jobs in one answer.
	MaxPage = 10_000
	// maxNodes is the most that a host list may stand for.
	maxNodes = 100_000
)

// Nodes is a list of names, written as a host list.
type Nodes struct{ Names []string }

func (n Nodes) String() string { return hostlist.Format(n.Names) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Nodes) UnmarshalText(text []byte) error {
	list, err := hostlist.Parse(string(text))
	if err == nil {
		n.Names, err = list.Expand(maxNodes)
	}
	if err == nil && len(n.Names) == 0 {
		return fmt.Errorf("%.40q names no node", text)
	}
	return err
}

func nodesOf(names []string) Nodes {
	if len(names) == 0 {
		return Nodes{}
	}
	return Nodes{names}
}

// RunParams select runs.
type RunParams struct {
	Job      string      `param:"job" help:"Only runs with this ID or alias."`
	Users    []string    `param:"user" help:"Only runs of these users, by name or UID."`
	Accounts []string    `param:"account" help:"Only runs of these accounts."`
	Nodes    Nodes       `param:"nodes" help:"Only runs that held any node of this host list."`
	Name     string      `param:"name" help:"Only runs of this name."`
	From     metric.Time `param:"from" help:"Only runs that ended at or after this time."`
	To       metric.Time `param:"to" help:"Only runs that began at or before this time."`
}

func runParamsOf(q store.JobQuery) RunParams {
	return RunParams{Job: q.Job, Users: q.Users, Accounts: q.Accounts, Nodes: nodesOf(q.Nodes), Name: q.Name, From: q.From, To: q.To}
}

func (p RunParams) query() store.JobQuery {
	return store.JobQuery{Job: p.Job, Users: p.Users, Accounts: p.Accounts, Nodes: p.Nodes.Names, Name: p.Name, From: p.From, To: p.To}
}

// JobsParams are those of jobs.
type JobsParams struct {
	RunParams
	Search     string   `param:"search" help:"Part of the ID, an alias, the user, name or application."`
	Partition  string   `param:"partition" help:"Only runs in this partition."`
	Finding    string   `param:"finding" help:"Only runs with a finding of this kind."`
	Running    *bool    `param:"running" help:"Only runs that are running, or only those that are not."`
	Sort       string   `param:"sort" help:"start (the default), end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct, or a figure such as cpu.usage_pct."`
	AtLeast    *float64 `param:"at_least" help:"Only runs in which the figure that is sorted by is at least this."`
	AtMost     *float64 `param:"at_most" help:"Only runs in which it is at most this."`
	Descending bool     `param:"descending" help:"The greatest first."`
	NoScores   bool     `param:"no_scores" help:"Compute no scores for the list, which is quicker."`
	Offset     int      `param:"offset" min:"0" help:"How many runs to skip."`
	Limit      int      `param:"limit" default:"100" min:"1" max:"10000" help:"The most runs to give."`
}

// JobsParamsOf is the inverse of Query.
func JobsParamsOf(q query.JobQuery) JobsParams {
	return JobsParams{
		RunParams: runParamsOf(q.JobQuery), Search: q.Search, Partition: q.Partition, Finding: q.Finding, Running: q.Running,
		Sort: q.Sort, AtLeast: q.AtLeast, AtMost: q.AtMost, Descending: q.Descending, Offset: q.Offset, Limit: q.Limit, NoScores: q.NoScores,
	}
}

// Query returns what p asks.
func (p JobsParams) Query() query.JobQuery {
	return query.JobQuery{
		JobQuery: p.query(), Search: p.Search, Partition: p.Partition, Finding: p.Finding, Running: p.Running,
		Sort: p.Sort, AtLeast: p.AtLeast, AtMost: p.AtMost, Descending: p.Descending, Offset: p.Offset, Limit: p.Limit, NoScores: p.NoScores,
	}
}

// SummaryParams are those of summary.
type SummaryParams struct {
	RunParams
	By string `param:"by" default:"user" enum:"user,account,partition,application" help:"What to total by."`
}

// SummaryParamsOf is the inverse of Query.
func SummaryParamsOf(q query.SummaryQuery) SummaryParams {
	return SummaryParams{RunParams: runParamsOf(q.JobQuery), By: q.By}
}

// Query returns what p asks.
func (p SummaryParams) Query() query.SummaryQuery {
	return query.SummaryQuery{JobQuery: p.query(), By: p.By}
}

// RowParams are those of rows.
type RowParams struct {
	Set        string        `param:"set,required" example:"meminfo" help:"The set."`
	Job        string        `param:"job" example:"4211" help:"Only this run's nodes, while it held them. Required below the role of staff."`
	Metrics    []string      `param:"metric" help:"Only these metrics, in this order."`
	Nodes      Nodes         `param:"nodes" help:"Only the nodes of this host list."`
	FromNode   string        `param:"from_node" help:"Only nodes whose names are not before this, byte by byte."`
	BeforeNode string        `param:"before_node" help:"Only nodes whose names are before this."`
	Instances  []string      `param:"instance" help:"Only these instances."`
	From       metric.Time   `param:"from" help:"The first tick."`
	To         metric.Time   `param:"to" help:"The last tick."`
	Margin     int           `param:"margin" min:"0" max:"10" help:"Widen the time by this many sampling intervals on each side."`
	Resolution time.Duration `param:"resolution" help:"Allow roll-ups whose windows are no longer than this."`
	Extremes   bool          `param:"extremes" help:"Add the lows and highs of rolled-up rows."`
	NoLows     bool          `param:"no_lows" help:"Let those lows be null, which is quicker."`
	RawOnly    bool          `param:"raw_only" help:"Give no roll-ups, not even where raw rows have expired."`
}

// RowParamsOf is the inverse of Query.
func RowParamsOf(q query.RowQuery) RowParams {
	return RowParams{
		Set: q.Set, Job: q.Job, Metrics: q.Metrics, Nodes: nodesOf(q.Nodes), Instances: q.Instances,
		From: q.From, To: q.To, Margin: q.Margin, Resolution: q.Resolution, Extremes: q.Extremes, RawOnly: q.RawOnly,
		FromNode: q.FromNode, BeforeNode: q.BeforeNode, NoLows: q.NoLows,
	}
}

// Query returns what p asks.
func (p RowParams) Query() query.RowQuery {
	return query.RowQuery{Job: p.Job, Query: store.Query{
		Set: p.Set, Metrics: p.Metrics, Nodes: p.Nodes.Names, Instances: p.Instances,
		From: p.From, To: p.To, Margin: p.Margin, Resolution: p.Resolution, Extremes: p.Extremes, RawOnly: p.RawOnly,
		FromNode: p.FromNode, BeforeNode: p.BeforeNode, NoLows: p.NoLows,
	}}
}
