package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strobe/internal/disk"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
)

// storeOfThreeJobs has no root. Its nodes have 1000 bytes of memory, and are sampled each minute.
//
//	job    user  nodes   hours of 2026-01-31  memory in use
//	10     ada   n1      22 to 23             80%
//	20_1   ada   n2, n3  23 to 25             10%, and 50% from midnight
//	30     bo    n4      20 to 21             no rows
func storeOfThreeJobs(t *testing.T) string {
	const midnight = 1769904000
	dir := tempDir(t)
	store := filepath.Join(dir, "store")
	var rows strings.Builder
	rows.WriteString("time,node,mem_total_bytes,mem_available_bytes\n")
	for minute := -120; minute <= 60; minute++ {
		available := 900
		if minute > 0 {
			available = 500
		}
		fmt.Fprintf(&rows, "%[1]d,n1,1000,200\n%[1]d,n2,1000,%[2]d\n%[1]d,n3,1000,%[2]d\n", midnight+60*minute, available)
	}
	strobe(t, "import", "csv", "--data", store, "--set", "meminfo", write(t, dir, "rows.csv", rows.String()))
	strobe(t, "import", "sacct", "--data", store, "--timezone", "UTC", write(t, dir, "jobs.txt", `JobID|JobIDRaw|User|Account|Partition|State|Start|End|NodeList|AllocTRES|JobName
10|10|ada|physics|big|COMPLETED|2026-01-31T22:00:00|2026-01-31T23:00:00|n1|cpu=4,gres/gpu=2|lmp
20_1|21|ada|chemistry|big|FAILED|2026-01-31T23:00:00|2026-02-01T01:00:00|n[2-3]|cpu=8|=1+1
30|30|bo|physics|small|COMPLETED|2026-01-31T20:00:00|2026-01-31T21:00:00|n4|cpu=1|lmp
`))
	return store
}

func TestJobsAreFilteredAndSortedWithNoRoot(t *testing.T) {
	t.Parallel()
	store := storeOfThreeJobs(t)
	for flags, want := range map[string]string{
		"":                                       "30 10 21",
		"20_1":                                   "21",
		"--user ada":                             "10 21",
		"--account physics --partition small":    "30",
		"--name lmp --from 2026-01-31T21:30:00Z": "10",
		"--to 2026-01-31T21:30:00Z":              "30",
		"--node n[3-4]":                          "30 21",
		"--search 0_":                            "21",
		"--sort memory.peak_pct --at-least 60":   "10",
		"--running":                              "",
		"--sort memory.peak_pct":                 "21 10 30",
		"--sort -memory.peak_pct":                "10 21 30",
		"--sort -duration --limit 1":             "21",
	} {
		listed := parseCSV(t, strobe(t, append([]string{"jobs", "--data", store, "--format", "csv"}, strings.Fields(flags)...)...))
		equal(t, "jobs "+flags, strings.Join(columns(listed, "id"), " "), want)
	}
	contains(t, strobe(t, "jobs", "--data", store), "20_1", "n[2-3]", " 2 h ")
	fails(t, command("strobe", "jobs", "--data", store, "--sort", "cpu.use"), 2, "usage_pct")
	fails(t, command("strobe", "jobs", "--data", store, "--finding", "lazy"), 2, "idle")
	fails(t, command("strobe", "jobs", "--data", store, "--from", "2026-02-01", "--to", "2026-01-01"), 2, "later than")
}

func TestPartsOfJobsAreScoredAndCompared(t *testing.T) {
	t.Parallel()
	store := storeOfThreeJobs(t)
	mean := func(flags ...string) float64 {
		return parseReport(t, strobe(t, append([]string{"score", "--data", store, "--format", "json", "20_1"}, flags...)...)).figure(t, "memory", "mean_pct")
	}
	near(t, "the whole job", mean(), 30, 1e-6)
	near(t, "until midnight", mean("--to", "2026-02-01"), 10, 1e-6)
	near(t, "from midnight", mean("--from", "2026-02-01"), 50, 1e-6)
	fails(t, command("strobe", "score", "--data", store, "10", "--step", "3"), 1, "step")

	compared := columns(parseCSV(t, strobe(t, "compare", "--data", store, "--format", "csv", "10", "20_1", "30")), "job", "10", "20_1", "30")
	contains(t, strings.Join(compared, "\n")+"\n", "name lmp '=1+1 lmp\n", "nodes 1 2 1\n", "memory.mean_pct 80 30 \n")
	fails(t, command("strobe", "compare", "--data", store, "10", "11"), 1, "no job 11")
}

func TestSummaryClipsJobsToThePeriod(t *testing.T) {
	t.Parallel()
	store := storeOfThreeJobs(t)
	summary := func(by string, flags ...string) []string {
		rows := parseCSV(t, strobe(t, append([]string{"summary", "--data", store, "--format", "csv", "--by", by}, flags...)...))
		return columns(rows, by, "jobs", "node_hours", "core_hours", "gpu_hours", "energy_joules", "coverage_pct")
	}
	equal(t, "January", summary("user", "--to", "2026-02-01"), []string{"ada 2 3 12 2  100", "bo 1 1 1 0  0"})
	equal(t, "February", summary("user", "--from", "2026-02-01"), []string{"ada 1 2 8 0  100"})
	equal(t, "all time", summary("account"), []string{"chemistry 1 4 16 0  100", "physics 2 2 5 2  50"})
}

func TestADamagedRecordHidesNoOtherJob(t *testing.T) {
	t.Parallel()
	store := storeOfThreeJobs(t)
	const log = "jobs/000000000000.log"
	write(t, store, log, strings.Replace(read(t, filepath.Join(store, log)), "chemistry", "chemistrz", 1))
	listed, err := command("strobe", "jobs", "--data", store, "--format", "csv").Output()
	equal(t, "jobs", columns(parseCSV(t, string(listed)), "id"), []string{"30", "10"})
	equal(t, "the status", fmt.Sprint(err), "exit status 1")
	fails(t, command("strobe", "score", "--data", store, "20_1"), 1, log+" is damaged")
	strobe(t, "score", "--data", store, "10")
}

func TestARunThatLostARecordSaysSo(t *testing.T) {
	t.Parallel()
	store := storeOfThreeJobs(t)
	strobe(t, "import", "sacct", "--data", store, "--timezone", "UTC", write(t, tempDir(t), "more.txt", "JobID|Start|End\n30|2026-01-31T20:00:00|2026-01-31T21:00:00\n"))
	const log = "jobs/000000000000.log"
	write(t, store, log, strings.Replace(read(t, filepath.Join(store, log)), "small", "smalk", 1))
	compared, err := command("strobe", "compare", "--data", store, "10", "30").CombinedOutput()
	contains(t, fmt.Sprint(string(compared), err), "ada", "job 30: a record of this job is damaged", "exit status 1")
	printed, err := command("strobe", "score", "--data", store, "--format", "json", "30").Output()
	contains(t, string(printed), `"id":"30"`, `"damaged":true`)
	equal(t, "the status", fmt.Sprint(err), "exit status 1")
}

func TestAStoreIsScoredAsItsRootSays(t *testing.T) {
	t.Parallel()
	store, dir := storeOfThreeJobs(t), tempDir(t)
	checks := func(flags ...string) bool {
		return strings.Contains(strobe(t, append([]string{"score", "--data", store, "--format", "json", "10"}, flags...)...), "memory_growth")
	}
	equal(t, "with no root", checks("--from", "2026-01-31T22:10:00Z"), true)
	if err := storedscore.SaveConfig(disk.OS(store), score.Config{Config: findings.Config{SkipFindings: []string{"memory_growth"}}, Power: 700, MemoryBandwidth: 4e11}); err != nil {
		t.Fatal(err)
	}
	equal(t, "a part", checks("--from", "2026-01-31T22:10:00Z"), false)
	equal(t, "the whole", checks(), false)

	// The key is the root's alone to read.
	file := write(t, dir, "aggregate.toml", "[aggregator]\nname = 'head'\n[metrics]\n[security]\nkey_file = '/no/such/key'\n")
	equal(t, "a file with no [score]", checks("--config", file), true)
	if err := os.Mkdir(filepath.Join(dir, "aggregate.conf.d"), 0o755); err != nil {
		t.Fatal(err)
	}
	write(t, dir, "aggregate.conf.d/a.toml", "[[host]]\nnames = 'head'\nscore.skip_findings = ['memory_growth']\n")
	equal(t, "a drop-in", checks("--config", file), false)
	fails(t, command("strobe", "score", "--data", store, "--config", write(t, dir, "typo.toml", "[scores]\n"), "10"), 1, `nearest valid key is "score"`)
}

func TestSacctWithNoTimesNamesTheJobsThatAreKnown(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	store := filepath.Join(dir, "store")
	load := func(text string) string {
		return strobe(t, "import", "sacct", "--data", store, write(t, dir, "jobs.txt", text))
	}
	load("JobID|Start|End|Elapsed|State|ExitCode\n7|1769904000|1769904060|01:00||\n8|1769904000|1769904060|01:00||\n8|1769905000|1769905060|01:00||\n" +
		"9|1769906000|Unknown|01:00|RUNNING|0:0\n")
	const untimed = "JobID|JobName|Account|AllocCPUS|State|ExitCode\n7|a|b|physics|2|FAILED|3:0\n7.batch|batch|physics|1|FAILED|3:0\n" +
		"8|twice|physics|1|COMPLETED|0:0\n9|long|physics|1|RUNNING|0:0\n10|unknown|physics|1|COMPLETED|0:0\n"
	contains(t, load(untimed), "imported 2 jobs")
	contains(t, load(untimed), "imported 0 jobs; 2 were there already")
	listed := parseCSV(t, strobe(t, "jobs", "--data", store, "--format", "csv"))
	equal(t, "jobs", columns(listed, "id", "name", "account", "exit_code"), []string{"7 a|b physics 3:0", "8   ", "8   ", "9 long physics "})
}
