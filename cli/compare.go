package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"slices"
	"strings"

	"strobe/internal/words"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

type compareCommand struct {
	sourceFlags
	formatFlag
	Step  string   `placeholder:"S" help:"Compare only this step of each."`
	Phase string   `placeholder:"P" help:"Compare only this phase of each."`
	User  string   `placeholder:"U" help:"Whose runs a name stands for (default yours)."`
	Last  int      `default:"4" placeholder:"N" help:"How many of its latest runs a name stands for (default ${default})."`
	Jobs  []string `arg:"" name:"job" help:"IDs, array tasks, ID@START or job names. An ID that has run several times stands for all its runs, if it is the only one."`
}

func (*compareCommand) Help() string {
	return examples("Prints a column for each run, and says why one was slower. A single run is held against the earlier ones of its name. "+
		"JSON is a line for each, as from strobe score.",
		"strobe compare lmp",
		"strobe compare 4211 4290 4302",
		"strobe compare 4211_1 4211_2 --step 0 --format csv")
}

func (c *compareCommand) Validate() error {
	const most = 100
	if c.Last < 1 || c.Last > most {
		return fmt.Errorf("--last must be from 1 to %d, not %d", most, c.Last)
	}
	return nil
}

// comparing is the state of one compareCommand.
type comparing struct {
	*compareCommand
	source  query.Service
	names   []string
	reports []*score.Report
	damage  query.Damage
}

func (c *compareCommand) Run(source query.Service) error {
	ctx, all := context.Background(), &comparing{compareCommand: c, source: source}
	var failures []error
	for _, job := range c.Jobs {
		failures = append(failures, all.add(ctx, job))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	why, err := all.explain(ctx)
	if err != nil {
		return err
	}
	failures = []error{c.printer().Compare(all.names, all.reports, why), all.damage.Err()}
	for _, report := range all.reports {
		failures = append(failures, lostRecord(report.Damaged, report.Job.ID))
	}
	return errors.Join(failures...)
}

func (c *comparing) part() score.Part { return score.Part{Step: c.Step, Phase: c.Phase} }

func (c *comparing) list(ctx context.Context, q query.JobQuery) ([]query.ListedJob, error) {
	q.NoScores = true
	page, err := c.source.Jobs(ctx, q)
	c.damage = append(c.damage, slices.DeleteFunc(page.Damage, func(message string) bool { return slices.Contains(c.damage, message) })...)
	return page.Jobs, err
}

// add takes an argument for a reference to a job if there is such a job, and otherwise for a name.
func (c *comparing) add(ctx context.Context, argument string) error {
	_, noJob := c.source.Job(ctx, argument)
	if noJob == nil {
		return c.addReference(ctx, argument)
	}
	if !query.IsRefusal(noJob) || argument == "" {
		return noJob
	}
	runs, err := c.runsNamed(ctx, argument)
	switch {
	case err != nil:
		return err
	case len(runs) > 0:
	case strings.Contains(argument, "@") || strings.Trim(argument, "0123456789_+") == "":
		return noJob
	default:
		return query.Refuse(fs.ErrNotExist, "there is no job with the ID or name %.80q; `strobe jobs` lists them", argument)
	}
	for _, run := range runs {
		name := run.Label()
		if slices.Contains(c.names, name) { // it was requeued
			name = run.Reference()
		}
		if err := c.addRun(ctx, name, run.Reference()); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparing) addReference(ctx context.Context, reference string) error {
	if len(c.Jobs) > 1 || strings.Contains(reference, "@") {
		return c.addRun(ctx, reference, reference)
	}
	runs, err := c.list(ctx, query.JobQuery{JobQuery: store.JobQuery{Job: reference}})
	if err != nil {
		return err
	}
	if len(runs) < 2 {
		return c.addRun(ctx, reference, reference)
	}
	for _, run := range runs {
		one := reference + "@" + run.Start.String()
		if err := c.addRun(ctx, one, one); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparing) addRun(ctx context.Context, name, reference string) error {
	report, err := c.source.Score(ctx, reference, c.part())
	if err == nil {
		c.names, c.reports = append(c.names, name), append(c.reports, report)
	}
	return err
}

// runsNamed returns one user's latest, the earliest first. Another user's job of the same name is seldom the same work.
func (c *comparing) runsNamed(ctx context.Context, name string) ([]query.ListedJob, error) {
	q := store.JobQuery{Name: name}
	owner := c.User
	if me, err := user.Current(); err == nil {
		owner = cmp.Or(owner, me.Username)
	}
	if owner != "" {
		q.Users = []string{owner}
		runs, err := c.latest(ctx, q, c.Last)
		if err != nil || len(runs) > 0 || c.User != "" {
			return runs, err
		}
	}
	// Staff, and those whose token has another name than their login, have no runs of their own.
	const mostLookedAt = 100
	runs, err := c.latest(ctx, store.JobQuery{Name: name}, mostLookedAt)
	var owners []string
	for _, run := range runs {
		if run.User != nil && !slices.Contains(owners, *run.User) {
			owners = append(owners, *run.User)
		}
	}
	if len(owners) > 1 {
		return nil, query.Refuse(fs.ErrInvalid, "%s have jobs named %.80q, such as %.80q and %.80q; choose one with --user",
			words.Count(len(owners), "user"), name, owners[0], owners[1])
	}
	return runs[max(0, len(runs)-c.Last):], err
}

// latest returns them with the earliest first.
func (c *comparing) latest(ctx context.Context, q store.JobQuery, count int) ([]query.ListedJob, error) {
	runs, err := c.list(ctx, query.JobQuery{JobQuery: q, Descending: true, Limit: count, NoTotal: true})
	slices.Reverse(runs)
	return runs, err
}

// explain returns nil if no run was slower than others.
func (c *comparing) explain(ctx context.Context) (*score.Comparison, error) {
	why := score.Compare(c.reports)
	if len(c.reports) == 1 {
		earlier, err := c.earlierReports(ctx, &c.reports[0].Job)
		if err != nil {
			return nil, err
		}
		why = score.CompareWith(c.reports[0], earlier)
	}
	if why == nil || !why.SharedNodes {
		return why, nil
	}
	// The list has only the jobs that the caller may see.
	job := &why.Slower.Job
	const mostLookedAt = 1000
	others, err := c.list(ctx, query.JobQuery{JobQuery: store.JobQuery{Nodes: job.Nodes, From: job.Start, To: *job.End}, Limit: mostLookedAt})
	for _, other := range others {
		ran := metric.Period{From: other.Start, To: *cmp.Or(other.End, job.End)}
		if other.ID != job.ID && len(why.OtherJobs) < findings.MostOtherJobs && findings.AreNeighbours(metric.Period{From: job.Start, To: *job.End}, ran) {
			why.OtherJobs = append(why.OtherJobs, other.ID)
		}
	}
	return why, err
}

// earlierReports returns those of the runs of a job's name that came just before it.
func (c *comparing) earlierReports(ctx context.Context, job *score.JobSummary) ([]*score.Report, error) {
	if job.Name == nil || job.User == nil || job.Label() != job.ID {
		return nil, nil // the other tasks of an array are no earlier runs
	}
	runs, err := c.latest(ctx, store.JobQuery{Name: *job.Name, Users: []string{*job.User}, To: job.Start - 1}, max(1, c.Last-1))
	if err != nil {
		return nil, err
	}
	var reports []*score.Report
	for _, run := range runs {
		report, err := c.source.Score(ctx, run.Reference(), c.part())
		switch {
		case query.IsRefusal(err): // it lacks the step or phase
		case err != nil:
			return nil, err
		default:
			reports = append(reports, report)
		}
	}
	return reports, nil
}
