package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
	"strobe/view/tabular"
)

type jobCommands struct {
	Score   scoreCommand   `cmd:"" help:"Score a job's use of each resource, and say what to change."`
	Jobs    jobsCommand    `cmd:"" help:"List jobs, with their main scores."`
	Compare compareCommand `cmd:"" help:"Set the scores of runs side by side."`
	Summary summaryCommand `cmd:"" help:"Total use and waste by user, account, partition or application."`
}

// jobFilters select runs.
type jobFilters struct {
	User    []string      `placeholder:"U" help:"Only these users' jobs, by name or UID."`
	Account []string      `placeholder:"A" help:"Only these accounts' jobs."`
	Name    string        `placeholder:"N" help:"Only jobs with this name."`
	Node    hostlist.List `placeholder:"LIST" help:"Only jobs that held one of these nodes, such as n[01-04]."`
	From    instant       `placeholder:"T" help:"The period's start: RFC 3339, a date, Unix seconds, or -24h for a day ago."`
	To      instant       `placeholder:"T" help:"The period's end."`

	damage []error
}

func (f *jobFilters) query() (store.JobQuery, error) {
	const mostNodes = 1 << 17
	nodes, err := f.Node.Expand(mostNodes)
	q := store.JobQuery{Users: f.User, Accounts: f.Account, Name: f.Name, Nodes: nodes, From: f.From.Time, To: f.To.Time}
	q.Damaged = func(err error) {
		if !slices.ContainsFunc(f.damage, func(told error) bool { return strings.HasSuffix(told.Error(), err.Error()) }) {
			f.damage = append(f.damage, fmt.Errorf("some jobs may be missing or incomplete: %w", err))
		}
	}
	return q, cmp.Or(err, checkPeriod(f.From, f.To))
}

// finish fails a command that has printed all that it could read, if that was not all.
func (f *jobFilters) finish(err error) error { return errors.Join(append(f.damage, err)...) }

type jobsCommand struct {
	sourceFlags
	formatFlag
	jobFilters
	Partition string   `placeholder:"P" help:"Only jobs in this partition."`
	Finding   string   `placeholder:"KIND" help:"Only jobs with this kind of finding, such as idle."`
	Search    string   `placeholder:"TEXT" help:"Only jobs with this in their ID, user, name or application."`
	Running   bool     `xor:"state" help:"Only running jobs, each scored as far as it has got."`
	Ended     bool     `xor:"state" help:"Only jobs that have ended."`
	Sort      string   `placeholder:"KEY" help:"Sort by start (the default), end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct or a score such as cpu.usage_pct. Put - in front for the greatest first."`
	AtLeast   *float64 `placeholder:"X" help:"Only jobs for which the score that is sorted by is at least this."`
	AtMost    *float64 `placeholder:"X" help:"Only jobs for which it is at most this."`
	Limit     int      `placeholder:"N" help:"Print only the first N."`
	Job       string   `arg:"" optional:"" help:"Only the runs of this ID or array task."`
}

func (*jobsCommand) Help() string {
	return examples("Lists each run of each job, oldest first. A running job has no end, and has scores only with --running. Unknown figures sort last.",
		"strobe jobs --user ada --from -24h",
		"strobe jobs --from 2026-01-01 --sort -wasted_node_hours --limit 20",
		"strobe jobs --finding idle --node 'n[01-04]'",
		"strobe jobs --data /var/lib/strobe --format json")
}

func (c *jobsCommand) request() (query.JobQuery, error) {
	selection, err := c.query()
	selection.Job = c.Job
	q := query.JobQuery{JobQuery: selection, Search: c.Search, Partition: c.Partition, Finding: c.Finding, Limit: c.Limit}
	q.AtLeast, q.AtMost = c.AtLeast, c.AtMost
	q.Sort, q.Descending = strings.CutPrefix(c.Sort, "-")
	if c.Running || c.Ended {
		q.Running = &c.Running
	}
	return q, cmp.Or(err, q.Validate())
}

func (c *jobsCommand) Validate() error {
	_, err := c.request()
	return err
}

func (c *jobsCommand) Run() error {
	q, err := c.request()
	if err != nil {
		return err
	}
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	page, err := source.Jobs(ctx, q)
	switch {
	case err != nil:
		return err
	case c.Format == tabular.JSON:
		return c.finish(printJSONLines(page.Jobs))
	case c.Format == tabular.CSV:
		return c.finish(printJobsAsCSV(page.Jobs, q.Sort))
	}
	if err = printJobTable(page.Jobs, q.Sort); page.More {
		warn("%d of over %d jobs", len(page.Jobs), page.Total)
	} else if len(page.Jobs) < page.Total {
		warn("%d of %d jobs", len(page.Jobs), page.Total)
	}
	return c.finish(err)
}

// withSortKey returns figures, and the one that is sorted by if that is another.
func withSortKey(sort string, figures ...string) []string {
	if query.IsFigure(sort) && !slices.Contains(figures, sort) {
		return append(figures, sort)
	}
	return figures
}

func printJobsAsCSV(jobs []query.ListedJob, sort string) error {
	figures := withSortKey(sort, "cpu.mean_pct", "memory.peak_pct", "gpu.mean_pct", "wasted_node_hours", "energy_joules", "coverage_pct")
	out := tabular.New(os.Stdout, tabular.CSV, slices.Concat([]string{
		"id", "cluster", "user", "name", "start", "end", "nodes", "aliases", "account", "partition", "application", "state", "exit_code", "findings",
	}, figures)...)
	for _, job := range jobs {
		end := ""
		if job.End != nil {
			end = job.End.String()
		}
		row := []string{
			job.ID, orEmpty(job.Cluster), orEmpty(job.User), orEmpty(job.Name), job.Start.String(), end, strings.Join(job.Nodes, " "),
			strings.Join(job.Aliases, " "), orEmpty(job.Account), orEmpty(job.Partition), orEmpty(job.Application),
			orEmpty(job.State), orEmpty(job.ExitCode), findingKinds(job.Scores),
		}
		for _, name := range figures {
			row = append(row, figureValue(query.Figure(job.Scores, name), tabular.CSV).String())
		}
		if err := out.TextRow(row...); err != nil {
			return err
		}
	}
	return out.Flush()
}

func printJobTable(jobs []query.ListedJob, sort string) error {
	figures := withSortKey(sort, "cpu.mean_pct", "memory.peak_pct", "wasted_node_hours")
	out := tabular.New(os.Stdout, tabular.Table, slices.Concat([]string{"id", "user", "name", "start", "duration", "nodes"}, figures, []string{"findings"})...)
	for _, job := range jobs {
		duration := "running"
		if job.End != nil {
			duration = roundedDuration(job.End.Sub(job.Start))
		}
		row := textValues(displayID(&job.JobSummary), orEmpty(job.User), orEmpty(job.Name), job.Start.UTC().Format(time.RFC3339), duration, briefNodes(job.Nodes))
		for _, name := range figures {
			row = append(row, figureValue(query.Figure(job.Scores, name), tabular.Table))
		}
		if err := out.Row(append(row, textValues(findingKinds(job.Scores))...)...); err != nil {
			return err
		}
	}
	return out.Flush()
}

// displayID prefers the name of an array task or a heterogeneous job's part, which its owner knows it by.
func displayID(job *score.JobSummary) string {
	if i := slices.IndexFunc(job.Aliases, func(alias string) bool { return strings.ContainsAny(alias, "_+") }); i >= 0 {
		return job.Aliases[i]
	}
	return job.ID
}

func briefNodes(nodes []string) string {
	const widest = 24
	if list := hostlist.Format(nodes); len(list) <= widest || len(nodes) == 1 {
		return list
	}
	return nodes[0] + " and " + strconv.Itoa(len(nodes)-1) + " more"
}

func roundedDuration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func findingKinds(scores *score.Digest) string {
	if scores == nil {
		return ""
	}
	return strings.Join(scores.Findings, " ")
}

func orEmpty(text *string) string { return *cmp.Or(text, new("")) }

// textValues makes null of an empty text.
func textValues(texts ...string) []metric.Value {
	values := make([]metric.Value, len(texts))
	for i, text := range texts {
		if text != "" {
			values[i] = metric.TextValue(text)
		}
	}
	return values
}

// figureValue keeps three digits for a table, or all those before the point.
func figureValue(x *float64, format tabular.Format) metric.Value {
	switch {
	case x == nil:
		return metric.Value{}
	case format != tabular.Table:
		return metric.FloatValue(*x)
	case math.Abs(*x) >= 100 && math.Abs(*x) < 1<<62:
		return metric.IntValue(int64(math.Round(*x)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(*x, 'g', 3, 64), 64) // it is a number
	return metric.FloatValue(math.Round(rounded*1e4) / 1e4)
}

func printJSONLines[T any](values []T) error {
	out := bufio.NewWriter(os.Stdout)
	for _, value := range values {
		if err := json.NewEncoder(out).Encode(value); err != nil {
			return err
		}
	}
	return out.Flush()
}
