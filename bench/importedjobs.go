package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/query"
)

// importedJobs lists and totals jobs that only the scheduler has told of, and that no root has scored.
func (b *bench) importedJobs() {
	for _, jobs := range []int{b.imported, 10 * b.imported} {
		b.listImported(jobs)
	}
}

func (b *bench) listImported(jobs int) {
	g := harness.NewGroup(b.dir)
	defer g.Remove()
	history := newSacctHistory(jobs)
	file := g.WriteFile("sacct", history.text)
	run := func(args ...string) (output string, cpuSeconds float64) {
		cmd := exec.Command(filepath.Join(b.bin, "strobe"), append(args, "--data", g.Path("store"))...)
		output = harness.Output(cmd)
		return output, (&harness.Process{Cmd: cmd}).CPU().Seconds()
	}
	var imports, lists, summaries []float64
	for range b.repeats {
		harness.Check(os.RemoveAll(g.Path("store")))
		_, seconds := run("import", "sacct", file)
		imports = append(imports, seconds)
		_, seconds = run("jobs")
		lists = append(lists, seconds)
		_, seconds = run("summary")
		summaries = append(summaries, seconds)
	}
	list, _ := run("jobs", "--format", "json")
	summary, _ := run("summary", "--format", "json")
	history.check(list, summary)
	b.add(ratio(fmt.Sprintf("`strobe jobs` of %d imported jobs, with no root", jobs), "CPU-s", lists, "the import", imports, atMost(1)))
	b.add(ratio("`strobe summary` of the same", "CPU-s", summaries, "the import", imports, atMost(1)))
}

// sacctHistory is the output of sacct, and what it adds up to.
type sacctHistory struct {
	text      string
	jobs      int
	nodeHours float64
	// findings counts the jobs that must have each kind.
	findings map[string]int
}

// newSacctHistory has 60 users, who each repeat a few kinds of job, on 200 nodes. A job starts about every two minutes.
func newSacctHistory(jobs int) sacctHistory {
	const users, kindsEach, nodes = 60, 5, 200
	random := rand.New(rand.NewPCG(1, 2))
	h := sacctHistory{jobs: jobs, findings: map[string]int{}}
	var text strings.Builder
	text.WriteString("JobIDRaw|JobID|User|UID|Account|Partition|JobName|State|ExitCode|Submit|Start|End|Timelimit|NodeList|AllocTRES|ReqMem|MaxRSS|TotalCPU\n")
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	for i := range jobs {
		// A few kinds of job are most of them.
		kind := int(users * kindsEach * math.Pow(random.Float64(), 2))
		user, width, cpus := kind%users, 1+kind%7/5*3, 4<<(kind%4)
		seconds := int64(120+kind*37%7000) * int64(80+random.IntN(40)) / 100
		limitMinutes := int64(240 << (kind % 3))
		end := "COMPLETED|0:0"
		switch random.IntN(25) {
		case 0, 1:
			end, seconds = "FAILED|1:0", 1+seconds/10
			h.findings["failed"]++
		case 2:
			end, seconds = "TIMEOUT|0:0", 60*limitMinutes
			h.findings["timeout"]++
		}
		start += int64(random.IntN(240))
		first := random.IntN(nodes - width)
		times := fmt.Sprintf("%d|%d|%d", start-int64(random.IntN(3600)), start, start+seconds)
		held := fmt.Sprintf("n[%03d-%03d]|cpu=%d,mem=%dG,node=%d", first, first+width-1, width*cpus, 2*width*cpus, width)
		cpuMinutes := seconds * int64(width*cpus) / 80
		used := fmt.Sprintf("%d-%02d:%02d:00", cpuMinutes/1440, cpuMinutes/60%24, cpuMinutes%60)
		fmt.Fprintf(&text, "%d|%[1]d|user%d|%d|project%d|batch|run%d|%s|%s|%02d:00:00|%s|%dG||%s\n",
			1000+i, user, 2000+user, user%12, kind/users, end, times, limitMinutes/60, held, 2*width*cpus, used)
		fmt.Fprintf(&text, "%d.batch|%[1]d.batch|||project%d||batch|%s|%s||n%03d|cpu=%d,node=1||%dM|%s\n",
			1000+i, user%12, end, times, first, cpus, 500+random.IntN(4000), used)
		h.nodeHours += float64(int64(width)*seconds) / 3600
	}
	h.text = text.String()
	return h
}

// check takes what the two commands print as JSON.
func (h *sacctHistory) check(list, summary string) {
	listed, findings := 0, map[string]int{}
	for line := range strings.Lines(list) {
		var job query.ListedJob
		harness.Check(json.Unmarshal([]byte(line), &job))
		if job.Scores == nil || len(job.Scores.Requests) == 0 {
			harness.Failf("a job is listed without what it requested: %s", line)
		}
		listed++
		for kind := range h.findings {
			if slices.Contains(job.Scores.Findings, kind) {
				findings[kind]++
			}
		}
	}
	totalled, nodeHours := 0, 0.0
	for line := range strings.Lines(summary) {
		var row query.SummaryRow
		harness.Check(json.Unmarshal([]byte(line), &row))
		totalled, nodeHours = totalled+row.Jobs, nodeHours+*row.NodeHours
	}
	if listed != h.jobs || totalled != h.jobs || !maps.Equal(findings, h.findings) || math.Abs(nodeHours/h.nodeHours-1) > 1e-6 {
		harness.Failf("of %d jobs with %v and %g node-hours, %d are listed with %v, and %d totalled with %g",
			h.jobs, h.findings, h.nodeHours, listed, findings, totalled, nodeHours)
	}
}
