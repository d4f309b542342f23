package store

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"strobe/metric"
)

// JobQuery selects runs. Each field narrows it when it is set. Package query explains the tags.
// A new field here, with its entry in Filters, is a flag, an HTTP parameter and a condition in ClickHouse.
// It may go by only the parts of a job that are in AllJobFields.
type JobQuery struct {
	Job        string        `param:"job" kong:"-" help:"Only the runs of this ID or alias."`
	IDs        metric.JobIDs `param:"id" name:"jobs" placeholder:"LIST" help:"Only these jobs, such as 4211,9_13,12_[1-5]. An array's ID stands for all its tasks."`
	Users      []string      `param:"user" name:"user" placeholder:"U" help:"Only these users' jobs, by name or UID."`
	Accounts   []string      `param:"account" name:"account" placeholder:"A" help:"Only these accounts' jobs."`
	Name       string        `param:"name" placeholder:"N" help:"Only jobs with this name."`
	Partitions []string      `param:"partition" name:"partition" placeholder:"P" help:"Only jobs in these partitions."`
	States     JobStates     `param:"state" name:"state" placeholder:"LIST" help:"Only jobs in these states, by sacct's long or short names, such as failed,to,oom."`
	Search     string        `param:"search" placeholder:"TEXT" help:"Only jobs with this in their ID, an alias, user, name or application."`
	Nodes      []string      `param:"nodes" name:"node" type:"hostlist" placeholder:"LIST" help:"Only jobs that held one of these nodes, such as n[01-04]."`
	Running    *bool         `param:"running" kong:"-" help:"Only jobs that are running, or only those that are not."`
	From       metric.Time   `param:"from" placeholder:"T" help:"Only jobs that ended at or after this time."`
	To         metric.Time   `param:"to" placeholder:"T" help:"Only jobs that began at or before this time."`
	// Exactly has IDs, which unlike those in IDs stand for no other job.
	Exactly []string `kong:"-"`
	// Damaged, if set, is told after the last run of each damaged file that may have hidden some, perhaps more than once.
	Damaged func(error) `kong:"-"`
}

// JobFilter is one condition on runs.
type JobFilter struct {
	// Texts, if it has any, lets a database skip most runs without merging their records:
	// a run can pass only if one of these is a string in the JSON of one of its records.
	Texts []string
	// Substring means that a text, which is in lower case, may be part of a string in any case.
	Substring bool

	passes func(*metric.Job) bool
}

// Filters returns the conditions of q but for Job and the period, those that leave the fewest runs first.
func (q *JobQuery) Filters() []JobFilter {
	filters := slices.Concat(
		oneOf(q.Exactly, func(job *metric.Job) []string { return []string{job.ID} }),
		oneOf(q.Users, func(job *metric.Job) []string { return []string{job.User, job.UID} }),
		oneOf(unlessEmpty(q.Name), func(job *metric.Job) []string { return []string{job.Name} }),
		oneOf(q.Nodes, (*metric.Job).Nodes),
		oneOf(q.Accounts, func(job *metric.Job) []string { return []string{job.Account} }),
		oneOf(q.Partitions, func(job *metric.Job) []string { return []string{job.Partition} }),
	)
	if q.IDs != "" {
		selection, _ := q.IDs.Parse() // Runs reports a mistake
		filters = append(filters, JobFilter{passes: selection.Has})
	}
	if q.States != "" {
		filters = append(filters, q.States.filter())
	}
	if search := strings.ToLower(q.Search); search != "" {
		filters = append(filters, JobFilter{Texts: []string{search}, Substring: true, passes: func(job *metric.Job) bool {
			texts := append([]string{job.ID, job.User, job.Name, job.Application}, job.Aliases...)
			return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
		}})
	}
	if q.Running != nil {
		running := JobFilter{passes: func(job *metric.Job) bool { return job.Running == *q.Running }}
		if *q.Running {
			running.Texts = []string{"open", "running"} // a record has these keys only if they are true
		}
		filters = append(filters, running)
	}
	return filters
}

// JobStates is a list of states by their long names, with commas between them.
type JobStates string

// UnmarshalText takes any of sacct's names. It adds to the list, so that a flag may be repeated.
func (s *JobStates) UnmarshalText(text []byte) error {
	for name := range strings.SplitSeq(string(text), ",") {
		state, err := metric.ParseState(name)
		if err != nil {
			return err
		}
		*s = JobStates(strings.TrimPrefix(string(*s)+","+state, ","))
	}
	return nil
}

// filter takes RUNNING to include suspended jobs, as sacct does.
func (s JobStates) filter() JobFilter {
	wanted := strings.Split(string(s), ",")
	wantsRunning := slices.Contains(wanted, metric.StateRunning)
	texts := append(strings.Split(strings.ToLower(string(s)), ","), "+") // that ends a state which was cut short
	if wantsRunning {
		texts = append(texts, "open")
	}
	return JobFilter{Texts: texts, Substring: true, passes: func(job *metric.Job) bool {
		return wantsRunning && job.Running || slices.Contains(wanted, metric.FullState(job.State, job.Running))
	}}
}

// oneOf returns the filter for runs that have one of the wanted values, or none if nothing is wanted.
func oneOf(wanted []string, values func(*metric.Job) []string) []JobFilter {
	if len(wanted) == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(wanted))
	isWanted := func(value string) bool {
		_, found := slices.BinarySearch(sorted, value)
		return found && value != ""
	}
	return []JobFilter{{Texts: sorted, passes: func(job *metric.Job) bool { return slices.ContainsFunc(values(job), isWanted) }}}
}

func unlessEmpty(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

// fields returns the parts of a job that the filters need.
func (q *JobQuery) fields() JobFields {
	switch {
	case len(q.Nodes) > 0:
		return AllJobFields
	case len(q.Filters()) > 0:
		return AllJobFields &^ JobHolding
	}
	return 0
}

// selector returns the test of whether a run is in the period and passes all filters.
func (q *JobQuery) selector() func(*metric.Job) bool {
	filters := q.Filters()
	return func(job *metric.Job) bool {
		for i := range filters {
			if !filters[i].passes(job) {
				return false
			}
		}
		return (job.End >= q.From || job.Running) && (q.To == 0 || job.Start <= q.To)
	}
}

// LatestFirst returns what a View's Runs does, in the opposite order. It reads
// back a period at a time, so a caller that stops early has paid for little more than it took.
func LatestFirst(ctx context.Context, runs func(context.Context, JobQuery) iter.Seq2[Run, error], q JobQuery) iter.Seq2[Run, error] {
	// A period with few runs is followed by a longer one. One with too many is read again in a shorter one.
	const shortest, few, tooMany, growth = metric.Time(600e6), 500, 5000, 4
	return func(yield func(Run, error) bool) {
		now := metric.TimeOf(time.Now())
		for last, length := cmp.Or(q.To, metric.MaxTime), shortest; last >= q.From; {
			stretch := q
			stretch.To = last
			if q.Job == "" && q.IDs == "" && min(last, now)-length > q.From+1 {
				stretch.From = min(last, now) - length
			}
			var found []Run
			crowded := false
			for run, err := range runs(ctx, stretch) {
				if err != nil {
					yield(Run{}, err)
					return
				}
				if run.Start <= last && (run.Start >= stretch.From || stretch.From == q.From) {
					found = append(found, run)
				}
				crowded = len(found) > tooMany && length > shortest
				if crowded {
					break
				}
			}
			if crowded {
				length /= growth
				continue
			}
			for _, run := range slices.Backward(found) {
				if !yield(run, nil) {
					return
				}
			}
			last = stretch.From - 1
			if len(found) < few {
				length *= growth
			}
		}
	}
}
