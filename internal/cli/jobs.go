package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"strobe/internal/tabular"
	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// nodesShown is how many of a job's nodes a table has room for.
const nodesShown = 4

type jobCommands struct {
	Score scoreCommand `cmd:"" help:"Score a job's use of each resource."`
	Jobs  jobsCommand  `cmd:"" help:"List the jobs in a store."`
}

type jobsCommand struct {
	dataFlag
	formatFlag
}

func (*jobsCommand) Help() string {
	return examples("Lists each run of each job, oldest first. A running job has no end.",
		"strobe jobs --data /var/lib/strobe",
		"strobe jobs --data /var/lib/strobe --format json")
}

func (c *jobsCommand) Run() error {
	reader, err := store.OpenReader(c.Data)
	if err != nil {
		return err
	}
	var jobs []metric.Job
	for run, err := range reader.Runs(context.Background(), store.JobQuery{}) {
		if err != nil {
			return err
		}
		jobs = append(jobs, run.Job)
	}
	if c.Format == tabular.JSON {
		summaries := make([]score.JobSummary, len(jobs))
		for i, job := range jobs {
			summaries[i] = score.Summarize(job)
		}
		return printJSONLines(summaries)
	}
	out := tabular.New(os.Stdout, c.Format, "id", "cluster", "user", "name", "start", "end", "nodes")
	for _, job := range jobs {
		nodes := job.Nodes()
		if c.Format == tabular.Table && len(nodes) > nodesShown {
			nodes = append(nodes[:nodesShown-1], fmt.Sprintf("and %d more", len(nodes)-nodesShown+1))
		}
		end := ""
		if !job.Running {
			end = job.End.String()
		}
		if err := out.TextRow(job.ID, job.Cluster, job.User, job.Name, job.Start.String(), end, strings.Join(nodes, " ")); err != nil {
			return err
		}
	}
	return out.Flush()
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
