package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// firstJobStart is a day before the year, so that jobs are running when that begins.
var firstJobStart = metric.TimeOf(time.Date(2024, 12, 31, 0, 0, 0, 0, time.UTC))

const nodeMemoryBytes = 64 << 30

// yearOfJobs makes up the jobs of 300 users on 2,000 nodes, which some jobs share. They take two hours on average.
type yearOfJobs struct {
	jobs   int
	every  time.Duration
	random *rand.Rand
}

func (y *yearOfJobs) record(i int) metric.Accounting {
	const users, nodes, cpusPerNode = 300, 2000, 32
	start, user := firstJobStart.Add(y.every*time.Duration(i)).Truncate(time.Second), y.random.IntN(users)
	a := metric.Accounting{
		Job: strconv.Itoa(1 + i), User: "u" + strconv.Itoa(user), UID: strconv.Itoa(1000 + user), Account: "a" + strconv.Itoa(user/10),
		Partition: []string{"short", "long", "large"}[y.random.IntN(3)], Name: "run" + strconv.Itoa(y.random.IntN(1000)), State: "COMPLETED",
		Start: start, End: start.Add(time.Second + time.Duration(y.random.ExpFloat64()*float64(2*time.Hour))).Truncate(time.Second),
	}
	first := y.random.IntN(nodes)
	for n := range []int{4, 1, 1, 1, 1, 2, 1, 1, 1, 1}[i%10] {
		a.Nodes = append(a.Nodes, fmt.Sprintf("n%04d", (first+n)%nodes))
	}
	a.CPUs, a.MemoryBytes = cpusPerNode*len(a.Nodes), nodeMemoryBytes*uint64(len(a.Nodes))
	return a
}

func (y *yearOfJobs) report(job *metric.Job) *score.Report {
	percent := func() *float64 { return new(math.Round(1e4*y.random.Float64()) / 100) }
	nodeHours := job.RunningSeconds() / 3600 * float64(job.CountNodes())
	r := &score.Report{
		Job: score.Summarize(*job), DurationSeconds: job.RunningSeconds(), CoveragePct: new(90 + *percent()/10),
		WastedNodeHours: new(nodeHours * y.random.Float64()), EnergyJoules: new(nodeHours * 3600 * (200 + 3**percent())),
	}
	for _, name := range []string{"cpu", "memory"} {
		r.Resources = append(r.Resources, score.Resource{Name: name, CoveragePct: r.CoveragePct, UsagePct: percent(), MeanPct: percent(), PeakPct: percent()})
	}
	return r
}

// write gives a store the jobs and their scores, as a root with Slurm would, and a CSV file the same.
func (y *yearOfJobs) write(dir, csvPath string) {
	const batchJobs = 2000
	ctx := context.Background()
	w := harness.Must(store.Open(store.DefaultConfig(dir), slog.New(slog.DiscardHandler)))
	file := harness.Must(os.Create(csvPath))
	defer file.Close()
	csv := bufio.NewWriter(file)
	fmt.Fprintln(csv, "id,user,account,partition,name,state,start_s,end_s,nodes,cpus,byte_hours,"+
		"node_hours,core_hours,energy_joules,wasted_node_hours,coverage_pct,cpu_mean_pct,memory_peak_pct")
	for first := 0; first < y.jobs; first += batchJobs {
		var records store.JobRecords
		for i := first; i < min(first+batchJobs, y.jobs); i++ {
			records.Accounting = append(records.Accounting, y.record(i))
		}
		for i, run := range records.Merge("") {
			a, report, hours := &records.Accounting[i], y.report(&run.Job), run.HoursWithin(metric.Period{To: metric.MaxTime})
			records.Scored = append(records.Scored, harness.Must(storedscore.Encode(&run, report, score.Config{}, run.End)))
			fmt.Fprintf(csv, "%s,%s,%s,%s,%s,%s,%d,%d,%s,%d,%v,%v,%v,%v,%v,%v,%v,%v\n", a.Job, a.User, a.Account, a.Partition, a.Name, a.State,
				a.Start/1e6, a.End/1e6, strings.Join(a.Nodes, " "), a.CPUs, nodeMemoryBytes**hours.Node, *hours.Node, *hours.Core,
				*report.EnergyJoules, *report.WastedNodeHours, *report.CoveragePct, *report.Resources[0].MeanPct, *report.Resources[1].PeakPct)
		}
		harness.Check(w.AppendAccounting(ctx, records.Accounting...), w.AppendScored(ctx, records.Scored...))
	}
	harness.Check(errors.Join(csv.Flush(), w.Close(ctx)))
}

// makeYearOfJobs makes the store "store" and the file "jobs.parquet" in a group's directory.
func (b *bench) makeYearOfJobs(g *harness.Group, jobs int) {
	year := yearOfJobs{jobs, 366 * 24 * time.Hour / time.Duration(jobs), rand.New(rand.NewPCG(1, 2))}
	year.write(g.Path("store"), g.Path("jobs.csv"))
	harness.Output(exec.Command(filepath.Join(b.bin, "strobe"), "store", "compact", "--data", g.Path("store")))
	convert := exec.Command("duckdb", "-c",
		`COPY (SELECT * REPLACE (string_split(nodes, ' ') AS nodes) FROM read_csv('jobs.csv', types = {id: VARCHAR})) TO 'jobs.parquet'`)
	convert.Dir = g.Dir
	harness.Output(convert)
}
