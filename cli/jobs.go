package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	"strobe/view/tabular"
)

type jobCommands struct {
	Score   scoreCommand   `cmd:"" help:"Score a job's use of each resource, and say what to change."`
	Jobs    jobsCommand    `cmd:"" help:"List jobs, with their main scores."`
	Compare compareCommand `cmd:"" help:"Set the scores of runs side by side."`
	Summary summaryCommand `cmd:"" help:"Total use and waste by user, account, partition or application."`
}

type jobsCommand struct {
	sourceFlags
	formatFlag
	query.JobQuery
	OnlyRunning bool   `name:"running" xor:"state" help:"Only running jobs, each scored as far as it has got."`
	OnlyEnded   bool   `name:"ended" xor:"state" help:"Only jobs that have ended."`
	Order       string `name:"sort" placeholder:"KEY" help:"Sort by start (the default), end, duration, nodes, wasted_node_hours, energy_joules, coverage_pct or a score such as cpu.usage_pct. Put - in front for the greatest first."`
	ID          string `arg:"" name:"job" optional:"" help:"Only the runs of this ID or array task."`
}

func (*jobsCommand) Help() string {
	return examples("Lists each run of each job, oldest first. A running job has no end, and has scores only with --running. Unknown figures sort last.",
		"strobe jobs --user ada --from -24h",
		"strobe jobs --from 2026-01-01 --sort -wasted_node_hours --limit 20",
		"strobe jobs --finding idle --node 'n[01-04]'",
		"strobe jobs --data /var/lib/strobe --format json")
}

// Validate also completes the query from the flags that are not its fields.
func (c *jobsCommand) Validate() error {
	c.Job = c.ID
	c.Sort, c.Descending = strings.CutPrefix(c.Order, "-")
	if c.OnlyRunning || c.OnlyEnded {
		c.Running = &c.OnlyRunning
	}
	return cmp.Or(checkPeriod(c.From, c.To), c.Check())
}

func (c *jobsCommand) Run() error {
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	page, err := source.Jobs(ctx, c.JobQuery)
	switch {
	case err != nil:
		return err
	case c.Format == tabular.JSON:
		return errors.Join(page.Damage.Err(), printJSONLines(page.Jobs))
	case c.Format == tabular.CSV:
		return errors.Join(page.Damage.Err(), printJobsAsCSV(page.Jobs, c.Sort))
	}
	if err = printJobTable(page.Jobs, c.Sort); page.More {
		warn("%d of over %d jobs", len(page.Jobs), page.Total)
	} else if len(page.Jobs) < page.Total {
		warn("%d of %d jobs", len(page.Jobs), page.Total)
	}
	return errors.Join(page.Damage.Err(), err)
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
