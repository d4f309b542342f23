package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
)

// jobQuestion is asked of both programs. Strobe's answer must have each of DuckDB's columns, with the same values.
type jobQuestion struct {
	what, command, sql string
	goal               goal
}

const summarySQL = `SELECT "user", count(*) AS jobs, sum(node_hours * share) AS node_hours, sum(core_hours * share) AS core_hours,
	sum(energy_joules * share) AS energy_joules, sum(wasted_node_hours * share) AS wasted_node_hours,
	sum(node_hours * share * coverage_pct) / sum(node_hours * share) AS coverage_pct,
	sum(core_hours * share * coverage_pct * cpu_mean_pct) / sum(core_hours * share * coverage_pct) AS cpu_efficiency_pct,
	sum(byte_hours * share * coverage_pct * memory_peak_pct) / sum(byte_hours * share * coverage_pct) AS memory_efficiency_pct
	FROM (%s) GROUP BY ALL ORDER BY node_hours DESC`

// usageSQL counts a node once while several jobs share it, as Strobe does.
const usageSQL = `WITH months AS (
		SELECT strftime(m, '%Y-%m') AS month, epoch(m)::BIGINT AS first, epoch(m + INTERVAL 1 MONTH)::BIGINT AS last
		FROM range(TIMESTAMP '2025-01-01', TIMESTAMP '2026-01-01', INTERVAL 1 MONTH) AS t(m)),
	clipped AS (
		SELECT month, nodes, cpus, greatest(start_s, first) AS since, least(end_s, last) AS until
		FROM 'jobs.parquet' JOIN months ON start_s < last AND end_s > first),
	held AS (
		SELECT month, node, greatest(0, until - greatest(since,
			max(until) OVER (PARTITION BY month, node ORDER BY since ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS seconds
		FROM (SELECT month, unnest(nodes) AS node, since, until FROM clipped))
	SELECT * FROM (SELECT month, count(*) AS jobs, sum(cpus * (until - since)) / 3600 AS allocated_core_hours FROM clipped GROUP BY month)
	JOIN (SELECT month, count(DISTINCT node) AS nodes, sum(seconds) / 3600 AS allocated_node_hours FROM held GROUP BY month) USING (month)
	ORDER BY month`

var jobQuestions = []jobQuestion{
	{"`summary`", "summary", fmt.Sprintf(summarySQL, `SELECT *, 1 AS share FROM 'jobs.parquet'`), atMost(2)},
	// This is how -S now-365days asks, but at a moment that DuckDB can be told.
	{"`summary` since a moment, which cuts running jobs", "summary --from 2025-01-01", fmt.Sprintf(summarySQL,
		`SELECT *, (end_s - greatest(start_s, 1735689600)) / (end_s - start_s) AS share FROM 'jobs.parquet' WHERE end_s > 1735689600`), atMost(2)},
	{"`summary` of the year, which cuts them at both ends", "summary --from 2025-01-01 --to 2026-01-01", fmt.Sprintf(summarySQL,
		`SELECT *, (least(end_s, 1767225600) - greatest(start_s, 1735689600)) / (end_s - start_s) AS share FROM 'jobs.parquet'
		WHERE end_s > 1735689600 AND start_s < 1767225600`), atMost(2)},
	{"`usage` by month", "usage --from 2025-01-01 --to 2026-01-01 --by month", usageSQL, atMost(2)},
	{"The 20 jobs that wasted most", "jobs --sort -wasted_node_hours --limit 20",
		`SELECT id, "user", account, partition, name, state, node_hours, energy_joules, wasted_node_hours, coverage_pct
		FROM 'jobs.parquet' ORDER BY wasted_node_hours DESC LIMIT 20`, atMost(2)},
}

// jobLists times whole processes, in turns, with their files in the page cache.
func (b *bench) jobLists() {
	if _, err := exec.LookPath("duckdb"); err != nil {
		b.add(row{what: "Totals and lists over a year of jobs", goal: "≤ 2 × DuckDB", verdict: noPeer})
		return
	}
	for _, jobs := range []int{max(1, b.yearJobs/10), max(1, b.yearJobs)} {
		g := harness.NewGroup(b.dir)
		defer g.Remove()
		b.makeYearOfJobs(g, jobs)
		for _, q := range jobQuestions {
			b.askOfJobs(g, jobs, q)
		}
	}
}

func (b *bench) askOfJobs(g *harness.Group, jobs int, q jobQuestion) {
	var ours, theirs timings
	for range 2*b.repeats + 1 {
		strobe := exec.Command(filepath.Join(b.bin, "strobe"), append(strings.Fields(q.command), "--data", g.Path("store"), "--format", "csv")...)
		strobe.Env = append(os.Environ(), "TZ=UTC")
		duckdb := exec.Command("duckdb", "-csv", "-c", q.sql)
		duckdb.Dir = g.Dir
		checkSameTable(q.what, ours.run(strobe), theirs.run(duckdb))
	}
	what := fmt.Sprintf("%s, of %d jobs", q.what, jobs)
	b.add(ratio(what, "ms", ours.wall, "DuckDB", theirs.wall, q.goal))
	b.add(ratio("Its CPU", "ms", ours.cpu, "DuckDB", theirs.cpu, goal{}))
}

// timings are in milliseconds.
type timings struct{ wall, cpu []float64 }

// run returns the CSV that a program prints.
func (t *timings) run(cmd *exec.Cmd) [][]string {
	var out, log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &log
	began := time.Now()
	if err := cmd.Run(); err != nil {
		harness.Failf("%q: %w\n%s", cmd.Args, err, &log)
	}
	t.wall = append(t.wall, 1e3*time.Since(began).Seconds())
	t.cpu = append(t.cpu, 1e3*(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds())
	return harness.Must(csv.NewReader(&out).ReadAll())
}

func checkSameTable(what string, ours, theirs [][]string) {
	if len(ours) != len(theirs) || len(ours) < 2 {
		harness.Failf("%s has %d lines, and DuckDB's answer %d", what, len(ours), len(theirs))
	}
	for line := 1; line < len(ours); line++ {
		values := map[string]string{}
		for i, name := range ours[0] {
			values[name] = ours[line][i]
		}
		for i, name := range theirs[0] {
			if !isSameValue(values[name], theirs[line][i]) {
				harness.Failf("%s has %q for %s in line %d, and DuckDB %q", what, values[name], name, line, theirs[line][i])
			}
		}
	}
}

// isSameValue allows for the digits that Strobe rounds off.
func isSameValue(a, b string) bool {
	x, xErr := strconv.ParseFloat(a, 64)
	y, yErr := strconv.ParseFloat(b, 64)
	return a == b || xErr == nil && yErr == nil && math.Abs(x-y) <= 1e-8*math.Abs(y)
}
