// Package growth asks every command and route of strobe on generated sites of several sizes.
package growth

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/internal/hostlist"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
	"strobe/test/simcluster"
)

// A site has rowsLength of rows and a week of earlier jobs, times its length.
const (
	rowsLength, rowsInterval = 2 * time.Hour, 10 * time.Second
	week                     = 7 * 24 * time.Hour
	weeklyJobsOfNode         = 24
	nodesPerUser             = 5
	// fewNodes is the size of the questions that are the same on every site.
	fewNodes = 16
)

// Programs are the paths of strobe's directory, and of the built bench/rusage.
type Programs struct{ Bin, Rusage string }

func (p Programs) strobe() string { return filepath.Join(p.Bin, "strobe") }

// Site is a compacted store of simcluster's, with earlier jobs, and files to import.
type Site struct {
	*harness.Group
	programs   Programs
	nodes      []string
	first, end metric.Time
	// variables are those of a Question, but for the directories that it may change.
	variables map[string]string
	mail      *mailSink
	// token and root are made when they are first needed.
	token string
	root  *liveRoot
}

// NewSite makes one in a directory under parent. Its history ends at end.
func NewSite(programs Programs, parent string, nodes, length int, end metric.Time) *Site {
	s := &Site{Group: harness.NewGroup(parent), programs: programs, end: end}
	ctx, rows := context.Background(), time.Duration(length)*rowsLength
	s.first = end.Add(-rows - time.Duration(length)*week)
	cluster := simcluster.New(simcluster.Config{Nodes: nodes, End: end, Length: rows, Interval: rowsInterval})
	harness.Check(cluster.Fill(ctx, s.store()))
	s.nodes = harness.Must(harness.Must(store.OpenReader(s.store())).NodeNames(ctx)).Reporting()
	s.write(func(w *store.Writer) error { return w.AppendAccounting(ctx, s.fixedJob()) })
	harness.Check(cluster.StoreScores(ctx, s.store()))
	earlier := s.earlierJobs(length * nodes * weeklyJobsOfNode)
	s.write(func(w *store.Writer) error { return w.AppendAccounting(ctx, earlier...) })
	s.write(func(w *store.Writer) error { return s.addEarlierDays(ctx, w, end.Add(-rows)) })
	s.scoreEarlierJobs(ctx, end.Add(-rows))
	harness.Check(store.Backup(ctx, s.store(), s.Path("uncompacted")))
	s.run("store", "compact", "--data", s.store())

	few, hour := hostlist.Format(s.nodes[:fewNodes]), end.Add(-time.Hour).String()
	fewRows := s.run("query", "--data", s.store(), "--set", "meminfo", "--format", "csv", "--node", few, "--from", hour)
	s.variables = map[string]string{
		"DATA": "--data=" + s.store(), "NODE": s.nodes[0], "NODES": few, "SUBJECT": "Slurm Job_id=4211 Name=wing-les Ended",
		// The starts of all jobs, of the rows, of the last week and of the last hour, and the end of them all.
		"FIRST": s.first.String(), "ROWS": end.Add(-rows).String(), "WEEK": end.Add(-week).String(), "HOUR": hour, "END": end.String(),
		"BEFOREROWS": end.Add(-rows - time.Second).String(),
		"CSV":        s.WriteFile("meminfo.csv", s.run("query", "--data", s.store(), "--set", "meminfo", "--format", "csv")),
		"LDMS":       s.WriteFile("meminfo", s.run("query", "--data", s.store(), "--set", "meminfo", "--format", "ldms")),
		// These rows are of new nodes, whose names come last.
		"FEWCSV": s.WriteFile("few.csv", strings.ReplaceAll(fewRows, ",n0", ",x0")),
		"SACCT":  s.WriteFile("sacct", sacctText(earlier, "")), "FEWSACCT": s.WriteFile("few.sacct", sacctText(earlier[:100], "9")),
		"CONFIG": s.WriteFile("score.toml", "[score]\n"),
		"POLICY": s.WriteFile("policy.toml", fmt.Sprintf("store.dir = %q\n%s", s.store(), lowMemoryPolicy)),
	}
	s.mail = newMailSink()
	s.variables["MAIL"] = s.WriteFile("mail.toml", fmt.Sprintf("from = 'hpc@example.org'\nsmtp.address = %q\n", s.mail.Addr()))
	return s
}

const lowMemoryPolicy = `[[policy]]
name = "low_memory"
set = "meminfo"
when = "mem_available_bytes < 0.1 * mem_total_bytes"
`

// Close ends the site's programs, and removes its files.
func (s *Site) Close() {
	s.mail.Close()
	if s.root != nil {
		s.root.close()
	}
	s.Remove()
}

func (s *Site) store() string { return s.Path("store") }

// run returns the standard output of a command that is not measured.
func (s *Site) run(args ...string) string {
	cmd := exec.Command(s.programs.strobe(), args...)
	cmd.Stderr = os.Stderr
	return string(harness.Must(cmd.Output()))
}

func (s *Site) write(add func(*store.Writer) error) {
	w := harness.Must(store.Open(quantity.StoreConfig(s.store()), slog.New(slog.DiscardHandler)))
	harness.Check(add(w), w.Close(context.Background()))
}

// fixedJob has the same size on every site.
func (s *Site) fixedJob() metric.Accounting {
	return metric.Accounting{
		Cluster: "simulated", Job: "9", User: "fixed", Name: "fixed", State: "COMPLETED",
		Start: s.end.Add(-time.Hour), End: s.end.Add(-10 * time.Minute), Nodes: s.nodes[:fewNodes],
	}
}

// earlierJobs follow each other on each node, from before the rows begin. Each user has as many in a week on every site.
func (s *Site) earlierJobs(count int) []metric.Accounting {
	const turn, names = week / weeklyJobsOfNode, 8
	jobs := make([]metric.Accounting, count)
	for i := range jobs {
		node, round := i%len(s.nodes), i/len(s.nodes)
		start := s.first.Add(time.Duration(round)*turn + time.Duration(node%600)*time.Second)
		jobs[i] = metric.Accounting{
			Cluster: "simulated", Job: fmt.Sprint(1_000_000 + i), User: fmt.Sprint("u", node/nodesPerUser), Account: fmt.Sprint("project", node%10),
			Partition: "compute", Name: fmt.Sprint("task", round%names), State: "COMPLETED", ExitCode: "0:0",
			Start: start, End: start.Add(turn * 9 / 10), Nodes: s.nodes[node : node+1], CPUs: 128, MemoryBytes: 256 << 30,
		}
	}
	return jobs
}

// scoreEarlierJobs gives each job that ended before a time the scores of one that leaked memory, as if its own rows had expired.
func (s *Site) scoreEarlierJobs(ctx context.Context, before metric.Time) {
	reader := harness.Must(store.OpenReader(s.store()))
	report := storedscore.Report(new(harness.Must(reader.Run(ctx, "4330"))))
	// These have one node, so they blame none.
	report.Findings, report.Pace = report.Findings[:min(1, len(report.Findings))], nil
	for i := range report.Findings {
		report.Findings[i].Nodes = nil
	}
	s.write(func(w *store.Writer) error {
		var records []metric.Scored
		for run, err := range reader.Runs(ctx, store.JobQuery{To: before - 1}) {
			harness.Check(err)
			report.Job = score.Summarize(run.Job)
			records = append(records, harness.Must(storedscore.Encode(&run, report, score.Config{}, metric.TimeOf(time.Now()))))
		}
		return w.AppendScored(ctx, records...)
	})
}

// addEarlierDays gives each day before the rows its directories and files, as a store has whose older roll-ups are kept.
// One node restarts on each day, and has one reading. The first day of the rows gets none, which would put its scores out of date.
func (s *Site) addEarlierDays(ctx context.Context, w *store.Writer, before metric.Time) error {
	const day = 24 * time.Hour
	host, cpu := rowtext.Schema("host", "online_cpus"), rowtext.Schema("cpu", "online_cpus")
	var tables []metric.Table
	for tick := s.first.Add(day / 2); tick < before.Truncate(day); tick = tick.Add(day) {
		for schema, instance := range map[*metric.Schema]string{host: "", cpu: metric.AllInstances} {
			table := metric.Table{Schema: schema, Time: tick, Interval: rowsInterval}
			table.Add(instance).SetUint(0, 128)
			tables = append(tables, table)
		}
	}
	return w.AppendOwn(ctx, s.nodes[len(s.nodes)-1], tables, func() {})
}

func sacctText(jobs []metric.Accounting, idPrefix string) string {
	var text strings.Builder
	text.WriteString("JobID|Cluster|User|Account|Partition|JobName|State|Start|End|NodeList|AllocCPUS\n")
	for _, j := range jobs {
		fmt.Fprintf(&text, "%s%s|%s|%s|%s|%s|%s|%s|%d|%d|%s|%d\n",
			idPrefix, j.Job, j.Cluster, j.User, j.Account, j.Partition, j.Name, j.State, j.Start.UTC().Unix(), j.End.UTC().Unix(), j.Nodes[0], j.CPUs)
	}
	return text.String()
}
