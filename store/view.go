package store

import (
	"context"
	"iter"
	"slices"

	"strobe/metric"
)

// View is stored data as it was at one moment, wherever it lies. It is safe for
// concurrent use. Reader's methods say what each of these promises.
type View interface {
	Sets() []string
	Schema(set string) *metric.Schema
	Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error]
	Run(ctx context.Context, reference string) (Run, error)
	Runs(ctx context.Context, q JobQuery) iter.Seq2[Run, error]
}

// Run is a run of a job, with its stored scores if it has any.
type Run struct {
	metric.Job
	Scored *metric.Scored
	// Outdated means that rows of the run were imported after it was scored.
	Outdated bool
	// Damaged means that some of what was said of the run cannot be read. Lists leave it unset.
	Damaged bool
}

// JobQuery selects runs. Each field narrows it when it is set. Package query explains the tags.
type JobQuery struct {
	Job      string      `param:"job" kong:"-" help:"Only the runs of this ID or alias."`
	Users    []string    `param:"user" name:"user" placeholder:"U" help:"Only these users' jobs, by name or UID."`
	Accounts []string    `param:"account" name:"account" placeholder:"A" help:"Only these accounts' jobs."`
	Name     string      `param:"name" placeholder:"N" help:"Only jobs with this name."`
	Nodes    []string    `param:"nodes" name:"node" type:"hostlist" placeholder:"LIST" help:"Only jobs that held one of these nodes, such as n[01-04]."`
	From     metric.Time `param:"from" placeholder:"T" help:"Only jobs that ended at or after this time."`
	To       metric.Time `param:"to" placeholder:"T" help:"Only jobs that began at or before this time."`
	// Damaged, if set, is told after the last run of each damaged file that may
	// have hidden some, perhaps more than once. It never crosses the network.
	Damaged func(error) `kong:"-"`
}

func (q *JobQuery) selects(job *metric.Job) bool {
	among := func(wanted []string, names ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(names, func(name string) bool { return name != "" && slices.Contains(wanted, name) })
	}
	return among(q.Users, job.User, job.UID) && among(q.Accounts, job.Account) && (q.Name == "" || q.Name == job.Name) &&
		(job.End >= q.From || job.Running) && (q.To == 0 || job.Start <= q.To)
}
