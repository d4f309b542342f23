//go:build !race

package slurm

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/metric"
	"strobe/store"
)

const mebibyte = 1 << 20

func TestHolding(t *testing.T) {
	testHolding(t, false, setUp{}, setUp{hooks: true}, setUp{squeue: true}, setUp{hooks: true, squeue: true})
}

func TestHoldingWithContain(t *testing.T) {
	testHolding(t, true, setUp{hooks: true}, setUp{squeue: true})
}

// trial is a cluster that several sites watch at once, so that all of them see the very same jobs.
type trial struct {
	*cluster
	sites []*site
	// judging leaves a CPU to the jobs that are still running.
	judging sync.Mutex
}

// testHolding runs the table of scenarios, and holds what each site says against sacct, getrusage and the other sites.
func testHolding(t *testing.T, contain bool, sites ...setUp) {
	if !inBox() {
		t.Parallel()
		runInBox(t, databasePrograms...)
		return
	}
	conf := holdingConf
	if contain {
		conf += "PrologFlags=Contain\n"
	}
	c := &trial{cluster: startCluster(t, layout{nodes: 4, database: true, conf: conf})}
	// A job's last reading races with its cgroup's removal, which not all of so many daemons can win. So a tick passes first.
	// Slurm runs a step's epilogs one after another, and if each waited, a job of many tasks would be idle for long.
	c.write(t, "task-epilog", "#!/bin/sh\n[ \"${SLURM_LOCALID:-0}\" != 0 ] || exec /bin/sleep 1.2\n", 0o755)
	for i, with := range sites {
		with.accounting, with.port = true, 7500+i
		c.sites = append(c.sites, c.install(t, with))
	}
	var running sync.WaitGroup
	lastInLane := map[string]chan struct{}{}
	for _, row := range scenarios {
		if contain && row.name == "growing" { // Slurm takes no nodes from a job that has a step, even an extern one
			continue
		}
		before, left := lastInLane[row.lane], make(chan struct{})
		lastInLane[row.lane] = left
		running.Go(func() {
			leave := sync.OnceFunc(func() { close(left) })
			defer leave()
			if before != nil {
				<-before
			}
			t.Run(row.name, func(t *testing.T) { c.try(t, row, leave) })
		})
	}
	running.Wait()
	t.Run("usage agrees with sreport", c.testUsage)
	t.Run("doctor", c.testDoctor)
	t.Run("step before the window", c.testStepBeforeTheWindow)
	t.Run("health check", c.testHealthCheck)
}

// try calls leave once the scenario's jobs have left their nodes.
func (c *trial) try(t *testing.T, row scenario, leave func()) {
	row.run(t, c)
	records := map[string][]record{}
	for _, job := range row.jobs {
		records[job.name] = awaitRecords(t, job.name)
	}
	leave()
	time.Sleep(3 * time.Second) // the last rows are on their way, so let others be judged meanwhile
	c.judging.Lock()
	defer c.judging.Unlock()
	for _, job := range row.jobs {
		t.Run(job.name, func(t *testing.T) { c.judge(t, job, records[job.name]) })
	}
}

func (s *site) String() string {
	source := "sacct"
	if s.squeue {
		source = "squeue"
	}
	if s.hooks {
		return source + " and hooks"
	}
	return source
}

func (c *trial) judge(t *testing.T, w want, records []record) {
	t.Logf("sacct: %+v", records)
	last := records[len(records)-1]
	if last.state != w.state || (last.suspended > 0) != w.suspended {
		t.Fatalf("Slurm did not do as the scenario needs; the job printed %q", c.read(last.id+".out"))
	}
	byID := map[string][]record{}
	for _, r := range records {
		byID[r.id] = append(byID[r.id], r)
	}
	first := map[string]report{}
	for _, s := range c.sites {
		t.Run(s.String(), func(t *testing.T) {
			for id, own := range byID {
				job := s.awaitWhole(t, id, w.state)
				r := s.score(t, "--wait", job.Reference()) // the last task of an array has the array's ID
				r.unread = s.unreadSeconds(t, job)
				lag := c.expectHolding(t, w, own, job, s.resizeError(own))
				s.expectUse(t, w, own, job, r)
				if w.also != nil {
					w.also(t, s, job, r)
				}
				if _, has := first[id]; !has {
					first[id] = r
				}
				expectAlike(t, r, first[id], lag)
			}
			s.expectBill(t, w.name, records)
		})
	}
}

// awaitWhole returns a job's only run, once the store has its last state and all its rows.
func (s *site) awaitWhole(t *testing.T, id, state string) (job metric.Job) {
	t.Helper()
	job = s.runs(t, id, 1, inState(state))[0]
	// Rows and spans arrive in order, and a job's last row is that of the tick after its end.
	from := job.End.Add(2 * time.Second).String()
	for _, node := range job.Nodes() {
		await(t, func() string {
			if strings.Count(s.strobe(t, "query", "--set=meminfo", "--format=csv", "--node", node, "--from", from), "\n") < 2 {
				return node + " has no row after " + from
			}
			return ""
		})
	}
	s.runs(t, id, 1)
	reader, err := store.OpenReader(s.data())
	check(t, err)
	run, err := reader.Run(t.Context(), id)
	check(t, err)
	text, err := json.Marshal(run.Job)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s\n%s%s", text, s.read(id+".out"), s.strobe(t, "query", "--set=job", "--format=csv", "--job", id))
		}
	})
	return run.Job
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s: got %.3f, want %.3f ± %.3f", what, got, want, tolerance)
	}
}

func seconds(at metric.Time) float64 { return at.Sub(0).Seconds() }

// suspensions is how many there can have been, as none is shorter than a time slice.
func (r record) suspensions() float64 { return math.Ceil(r.suspended / 5) }

func between(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %.3f, want from %.3f to %.3f", what, got, least, most)
	}
}

// expectHolding compares when a run held each node with Slurm's records. A node's times may be
// later than those, by as long as Slurm took to start and end the job, which it returns.
func (c *cluster) expectHolding(t *testing.T, w want, records []record, job metric.Job, resizeError float64) (lag float64) {
	from, to := map[string]float64{}, map[string]float64{}
	var startLag, endLag float64
	for _, r := range records {
		for node := range strings.FieldsSeq(output(t, exec.Command("scontrol", "show", "hostnames", r.nodeList))) {
			from[node], to[node] = cmp.Or(from[node], r.start), r.end
		}
	}
	for node := range from {
		startLag = max(startLag, c.reached(job.ID, node, "prolog")-from[node], c.reached(job.ID, node, "task")-from[node])
		endLag = max(endLag, c.reached(job.ID, node, "epilog")-to[node])
	}
	equal(t, "nodes", len(job.Nodes()), len(from))
	for node, spans := range job.SpansByNode() {
		slack := 1 + resizeError // Slurm rounds down to a second
		between(t, "start on "+node, seconds(spans[0].From)-from[node], -resizeError, startLag+slack)
		between(t, "end on "+node, seconds(spans[len(spans)-1].To)-to[node], -slack, endLag+slack)
		for i := 1; i < len(spans); i++ {
			equal(t, "start of a later span on "+node, spans[i].From, spans[i-1].To)
		}
	}
	last := records[len(records)-1]
	// Slurm rounds the start and the end of each suspension.
	near(t, "suspended seconds", job.SuspendedSeconds(), last.suspended, last.suspensions())
	// Only a job that is suspended before it is launched has a suspension that no node sees.
	between(t, "undated suspended seconds", job.UndatedSuspendedSeconds, 0, last.suspensions()+startLag)
	if w.alone || w.shared {
		equal(t, "shared", slices.ContainsFunc(job.Spans, func(span metric.Span) bool { return span.Shared }), w.shared)
	}
	return startLag + endLag
}

// resizeError is by how many seconds a site may misdate a job's change of size. Without sacct, it may take the second in which it last asked.
func (s *site) resizeError(records []record) float64 {
	if s.squeue && records[0].state == "RESIZING" {
		return 1
	}
	return 0
}

// expectBill wants Slurm's own hours.
func (s *site) expectBill(t *testing.T, name string, records []record) {
	var nodeSeconds, coreSeconds float64
	tolerance := 0.001 + s.resizeError(records)
	for _, r := range records {
		nodeSeconds += r.elapsed * r.nodes
		coreSeconds += r.coreSeconds
	}
	var row struct {
		NodeHours float64  `json:"node_hours"`
		CoreHours float64  `json:"core_hours"`
		GPUHours  *float64 `json:"gpu_hours"`
	}
	text := s.strobe(t, "summary", "--name", name, "--format=json")
	if err := json.Unmarshal([]byte(text), &row); err != nil {
		t.Fatalf("the summary is %s", text)
	}
	near(t, "node-seconds", 3600*row.NodeHours, nodeSeconds, tolerance)
	near(t, "core-seconds", 3600*row.CoreHours, coreSeconds, tolerance)
	equal(t, "GPU-hours, for which this Slurm does not account", row.GPUHours, nil)
}

// runningNodeSeconds is the time that a job's means are of. expectHolding checks what it is made of.
func runningNodeSeconds(job metric.Job) (total float64) {
	for _, span := range job.Spans {
		total += span.To.Sub(span.From).Seconds()
	}
	return total - (job.SuspendedSeconds()-job.UndatedSuspendedSeconds)*float64(len(job.Nodes()))
}

// expectUse compares a run's rows and scores with what its processes reported.
func (s *site) expectUse(t *testing.T, w want, records []record, job metric.Job, r report) {
	var cpuSeconds, largest, together float64
	for _, u := range s.rusages(job.ID + ".out") {
		cpuSeconds += u.cpuSeconds
		largest = max(largest, u.peak)
		together += u.peak
	}
	last := records[len(records)-1]
	cpus := last.cpus / last.nodes
	equal(t, "CPUs of a node", r.figure(t, "cpu", "limit"), cpus)
	equal(t, "memory of a node", r.figure(t, "memory", "limit")/mebibyte, cmp.Or(w.megabytes, 400))
	near(t, "coverage", r.figure(t, "cpu", "coverage_pct"), 100, 25)

	const shellSeconds = 0.1
	near(t, "CPU seconds in the rows", s.growth(t, "job", job.ID, "cpu_us")/1e6, cpuSeconds, 0.05*cpuSeconds+shellSeconds)
	// An interval that straddles the edge of a suspension counts in part.
	straddling := last.suspensions() * 0.5 * cpuSeconds / last.elapsed
	near(t, "CPU seconds in the score", r.figure(t, "cpu", "mean_pct")/100*cpus*runningNodeSeconds(job), cpuSeconds, 0.1*cpuSeconds+shellSeconds+straddling)

	// A process's peak has its program's pages, which are not the job's. The job's has Slurm's step daemons.
	const programBytes, slurmBytes = 12 * mebibyte, 24 * mebibyte
	if peak := r.figure(t, "memory", "peak_value"); peak < largest-programBytes || peak > together+slurmBytes {
		t.Errorf("the peak is %.0f MiB; by getrusage it is from %.0f to %.0f", peak/mebibyte, largest/mebibyte, together/mebibyte)
	}

	idle, _ := r.finding("idle")
	slices.Sort(idle)
	if cpus == 1 || w.idle != nil { // a job that works on one CPU of two has idle CPUs
		equal(t, "idle nodes", slices.Compact(idle), w.idle)
	}
	_, killed := r.finding("out_of_memory")
	equal(t, "out of memory", killed, w.state == "OUT_OF_MEMORY")
}

// expectAlike compares two sites' reports of one job.
func expectAlike(t *testing.T, got, first report, lag float64) {
	near(t, "seconds, against the first site's", got.Seconds, first.Seconds, lag+1)
	// Hooks and cgroups date the edges a little differently, and one site may have missed the last reading.
	apart := math.Abs(got.Seconds-first.Seconds) + math.Abs(got.unread-first.unread)
	edges := apart / min(got.Seconds, first.Seconds)
	mean := first.figure(t, "cpu", "mean_pct")
	near(t, "mean CPU, against the first site's", got.figure(t, "cpu", "mean_pct"), mean, (0.1+edges)*mean+0.5)
	near(t, "peak MiB, against the first site's", got.figure(t, "memory", "peak_value")/mebibyte, first.figure(t, "memory", "peak_value")/mebibyte, 8)
	if got.Wasted == nil || first.Wasted == nil {
		t.Fatal("the waste is unknown")
	}
	wasted, longer := 3600**first.Wasted, apart*float64(len(got.Job.Nodes))
	near(t, "wasted node-seconds, against the first site's", 3600**got.Wasted, wasted, 0.1*wasted+longer+0.5)
}

func expectAllWasted(t *testing.T, _ *site, job metric.Job, r report) {
	stat, err := os.ReadFile("/proc/stat")
	check(t, err)
	share := r.figure(t, "cpu", "limit") / float64(len(regexp.MustCompile(`(?m)^cpu\d`).FindAll(stat, -1)))
	if r.Wasted == nil {
		t.Fatal("the waste is unknown")
	}
	held := share * runningNodeSeconds(job)
	near(t, "wasted node-seconds", 3600**r.Wasted, held, 0.05*held)
}

func expectIO(t *testing.T, s *site, job metric.Job, _ report) {
	var read, written float64
	for _, u := range s.rusages(job.ID + ".out") {
		read += u.read
		written += u.written
	}
	if written < 64*mebibyte {
		t.Fatalf("the job wrote %.0f bytes; is %s on a disk?", written, s.dir)
	}
	near(t, "MiB read", s.growth(t, "job", job.ID, "read_bytes")/mebibyte, read/mebibyte, 2)
	near(t, "MiB written", s.growth(t, "job", job.ID, "write_bytes")/mebibyte, written/mebibyte, 2)
}

func expectRunToKnowItsLimits(t *testing.T, s *site, _ metric.Job, _ report) {
	var r report
	own := s.rusages("run.out")
	if err := json.Unmarshal([]byte(s.read("run.json")), &r); err != nil || len(own) != 1 {
		t.Fatalf("strobe run printed %q, and its command %q", s.read("run.json"), s.read("run.out"))
	}
	equal(t, "CPUs of strobe run", r.figure(t, "cpu", "limit"), 1)
	near(t, "peak of strobe run, in percent", r.figure(t, "memory", "peak_pct"), 100*own[0].peak/(400*mebibyte), 2)
}

func expectBothSteps(t *testing.T, s *site, job metric.Job, _ report) {
	equal(t, "steps", ownSteps(job), []string{"0 on n3", "1 on n3", "batch on n3"})
	if !s.squeue { // which has no steps
		equal(t, "ranks", job.Ranks, 8)
	}
}
