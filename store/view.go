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

// JobQuery selects runs. Each field narrows it when it is set.
type JobQuery struct {
	// Job is an ID or an alias.
	Job string
	// Users are names or UIDs.
	Users    []string
	Accounts []string
	// Nodes selects runs that held any of them.
	Nodes []string
	Name  string
	// From and To select runs that overlap the period. A To of 0 is no bound.
	From, To metric.Time
	// Damaged, if set, is told after the last run of each damaged file that may
	// have hidden some, perhaps more than once. It never crosses the network.
	Damaged func(error) `json:"-"`
}

func (q *JobQuery) selects(job *metric.Job) bool {
	among := func(wanted []string, names ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(names, func(name string) bool { return name != "" && slices.Contains(wanted, name) })
	}
	return among(q.Users, job.User, job.UID) && among(q.Accounts, job.Account) && (q.Name == "" || q.Name == job.Name) &&
		(job.End >= q.From || job.Running) && (q.To == 0 || job.Start <= q.To)
}
