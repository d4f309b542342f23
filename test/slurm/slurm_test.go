//go:build !race

package slurm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/metric"
)

func TestSlurm(t *testing.T) {
	if !inBox() {
		runInBox(t, "mpirun", "lmp")
		return
	}
	c := startCluster(t, layout{nodes: 2, topology: "SwitchName=leaf Nodes=n[1-2]\nSwitchName=top Switches=leaf\n"})
	t.Run("untouched", func(t *testing.T) {
		s := c.install(t, setUp{accounting: true})
		t.Run("topology", s.testTopology)
		t.Run("lammps", s.testLAMMPS)
		t.Run("unbalanced", s.testUnbalanced)
		t.Run("unused node", s.testUnusedNode)
		t.Run("shared node", s.testSharedNode)
		t.Run("array", s.testArray)
		t.Run("heterogeneous", s.testHeterogeneous)
		t.Run("shrinking", s.testShrinking)
		t.Run("out of memory", s.testOutOfMemory)
		t.Run("report of a killed job", s.testReportOfAKilledJob)
	})
	// The rest has no accounting, which would cover up what nodes get wrong.
	t.Run("cgroups alone", func(t *testing.T) {
		s := c.install(t, setUp{})
		t.Run("steps", s.testSteps)
		t.Run("requeue", func(t *testing.T) { s.testRequeue(t, 0, 0) })
		t.Run("publishing", s.testPublishing)
		t.Run("restart", s.testRestart)
	})
	t.Run("hooks", func(t *testing.T) {
		s := c.install(t, setUp{hooks: true})
		t.Run("steps", s.testSteps)
		t.Run("unused node", s.testEpilogAlone)
		t.Run("requeue", func(t *testing.T) { s.testRequeue(t, 1, 2) })
		t.Run("shrinking", s.testShrinking)
		t.Run("daemon down", s.testHooksWithoutDaemon)
	})
	t.Run("slow hooks", func(t *testing.T) {
		s := c.install(t, setUp{hooks: true, slow: true})
		t.Run("requeue", func(t *testing.T) { s.testRequeue(t, 1, 2) })
	})
}

// The root is told nothing of the switches, and asks scontrol.
func (s *site) testTopology(t *testing.T) {
	await(t, func() string {
		if sets := s.strobe(t, "sets"); !strings.Contains(sets, "topology") {
			return "the store has " + sets
		}
		// The rows are stored one node at a time.
		var paths []string
		for _, row := range s.rows(t, "topology") {
			paths = append(paths, row["node"]+" "+row["switch"]+" "+row["parents"])
		}
		if got := strings.Join(paths, ", "); got != "n1 leaf top, n2 leaf top" {
			return "the switches are " + got
		}
		return ""
	})
}

// A Lennard-Jones fluid of 6,912 atoms.
const lammpsInput = `lattice fcc 0.8
region cube block 0 12 0 12 0 12
create_box 1 cube
create_atoms 1 region cube
mass * 1
pair_style lj/cut 2.5
pair_coeff * * 1 1
velocity all create 1.5 1
fix motion all nve
run 400
`

func (s *site) testLAMMPS(t *testing.T) {
	s.write(t, "fluid.in", lammpsInput, 0o644)
	id := s.run(t, "mpirun --bind-to none --mca mpi_yield_when_idle 1 --mca btl tcp,self --mca btl_tcp_if_include lo "+
		"--mca oob_tcp_if_include lo lmp -in fluid.in -log none", "--nodes=2", "--ntasks=2", "--job-name=fluid")
	job := s.runs(t, id, 1, inState("COMPLETED"))[0]
	if out := s.read(id + ".out"); !strings.Contains(out, "on 2 procs") {
		t.Fatalf("LAMMPS printed %s", out)
	}
	equal(t, "spans", spans(job), "n1 n2")
	for _, span := range job.Spans {
		equal(t, "on "+span.Node, fmt.Sprint(span.Application, " ", span.UID, " ", span.CPUs, " ", span.CPUList, " ", span.MemoryBytes>>20), "lmp 65534 1 0 400")
	}
	await(t, func() string { // the root looks the user's name up in its own time
		if listed := s.strobe(t, "jobs", "--user", "nobody", "--format", "json"); !strings.Contains(listed, `"name":"fluid"`) {
			return "strobe jobs lists " + listed
		}
		return ""
	})
	r := s.score(t, id)
	equal(t, "job", fmt.Sprint(r.Job), fmt.Sprintf("{%s nobody fluid COMPLETED lmp [n1 n2]}", id))
	if coverage := r.figure(t, "cpu", "coverage_pct"); coverage < 75 {
		t.Errorf("coverage is %g%%", coverage)
	}
	if !slices.ContainsFunc(s.rows(t, "job_processes"), func(row map[string]string) bool { return row["job_id"] == id && row["command"] == "lmp" }) {
		t.Errorf("job_processes has %v", s.rows(t, "job_processes"))
	}
}

func (s *site) testUnbalanced(t *testing.T) {
	// Nodes are compared only if they held the job for about as long, so the work has to outlast srun's launch.
	s.write(t, "unbalanced", `#!/bin/sh
case $SLURM_PROCID in
0) exec burner -cpu $((3000 + 6 * ($(date +%s%3N) - $1)))ms -megabytes 250 touch done ;;
*) exec burner -until done -pause 100ms ;;
esac
`, 0o755)
	id := s.run(t, "exec burner srun ./unbalanced $(date +%s%3N)", "--nodes=2")
	s.runs(t, id, 1, inState("COMPLETED"))
	s.expectCPU(t, "job", id, s.ownCPUSeconds(t, id, ""))
	// On a busy machine neither rank gets enough of a CPU for a finding, so they differ in memory too.
	r := s.score(t, id)
	nodes, _ := r.finding("imbalance")
	if sigma := r.figure(t, "cpu", "sigma_pct"); !slices.Contains(nodes, "n1") || sigma < 10 {
		t.Errorf("CPU use spreads by %.0f%%, and imbalance names %v", sigma, nodes)
	}
}

func (s *site) testUnusedNode(t *testing.T) {
	id := s.run(t, "exec burner -cpu 2s", "--nodes=2")
	equal(t, "spans", spans(s.runs(t, id, 1, inState("COMPLETED"))[0]), "n1 (n2)")
	s.expectCPU(t, "job", id, s.ownCPUSeconds(t, id, ""))
	await(t, func() string { // n2's last batch may be yet to come
		if nodes, _ := s.score(t, id).finding("idle"); !slices.Equal(nodes, []string{"n2"}) {
			return fmt.Sprintf("the idle nodes are %v, want n2", nodes)
		}
		return ""
	})
}

func (s *site) testSharedNode(t *testing.T) {
	idle := s.submit(t, "echo up; exec burner -until released -pause 1s", "--nodelist=n1")
	s.awaitOutput(t, idle, "up", 1)
	busy := s.submit(t, "exec burner -cpu 3s -megabytes 200 touch released", "--nodelist=n1")
	s.awaitIdle(t)
	for _, id := range []string{idle, busy} {
		equal(t, "shared", s.runs(t, id, 1, inState("COMPLETED"))[0].Spans[0].Shared, true)
	}
	s.expectCPU(t, "job", busy, s.ownCPUSeconds(t, busy, ""))
	ofIdle, ofBusy := s.score(t, "--wait", idle), s.score(t, busy)
	if little, much := ofIdle.figure(t, "memory", "peak_value")/(1<<20), ofBusy.figure(t, "memory", "peak_value")/(1<<20); little > 20 || much < 200 || much > 220 {
		t.Errorf("the jobs used %.0f and %.0f MiB, and filled 0 and 200", little, much)
	}
	if little, much := ofIdle.figure(t, "cpu", "mean_pct"), ofBusy.figure(t, "cpu", "mean_pct"); little > much/4 {
		t.Errorf("the idle job used %.1f%% of its CPU, and the busy one %.1f%%", little, much)
	}
	if _, found := ofIdle.finding("idle"); !found {
		t.Error("the idle job has no such finding")
	}
}

func (s *site) testArray(t *testing.T) {
	id := s.run(t, "sleep 2; exit $((SLURM_ARRAY_TASK_ID == 2))", "--array=1-3")
	raw := map[string]bool{}
	for task, state := range map[string]string{"1": "COMPLETED", "2": "FAILED", "3": "COMPLETED"} {
		job := s.runs(t, id+"_"+task, 1, inState(state))[0]
		equal(t, "UID from the cgroup", job.Spans[0].UID, nobody)
		equal(t, "ID of the scored task", s.score(t, id+"_"+task).Job.ID, job.ID)
		raw[job.ID] = true
	}
	equal(t, "distinct jobs", len(raw), 3)
	if whole := s.strobe(t, "score", "--wait", id); !strings.Contains(whole, "3 tasks: 2 COMPLETED, 1 FAILED. Failed: "+id+"_2.") {
		t.Errorf("the array's report is\n%s", whole)
	}
}

func (s *site) testOutOfMemory(t *testing.T) {
	id := s.run(t, "exec burner -megabytes 300", "--mem=100M")
	s.runs(t, id, 1, inState("OUT_OF_MEMORY"))
	await(t, func() string {
		if kills := s.growth(t, "job", id, "oom_kills"); kills != 1 {
			return fmt.Sprintf("%g kills in\n%s", kills, s.strobe(t, "query", "--set", "job", "--job", id))
		}
		return ""
	})
	nodes, _ := s.score(t, id).finding("out_of_memory")
	equal(t, "nodes out of memory", nodes, []string{"n1"})
}

// On n2, Slurm makes the job's cgroup anew for each step.
func (s *site) testSteps(t *testing.T) {
	const step = "srun --nodes=1 --ntasks=1 --nodelist=n2 burner -cpu 1500ms"
	id := s.run(t, "exec burner sh -c '"+step+"; sleep 0.6; "+step+"'", "--nodes=2")
	job := s.runs(t, id, 1, onNodes(2))[0]
	equal(t, "spans", spans(job), "n1 n2")
	equal(t, "steps", steps(job), []string{"0 on n2", "1 on n2", "batch on n1"})
	s.expectCPU(t, "job", id, s.ownCPUSeconds(t, id, ""))
	var last float64
	_, err := fmt.Sscanf(strings.Split(s.read(id+".out"), "\n")[1], "getrusage %g", &last)
	check(t, err)
	s.expectCPU(t, "job_step", id+".1", last)
	await(t, func() string { // the last row may be yet to come
		part := s.score(t, id, "--step", "1")
		if scored := part.figure(t, "cpu", "mean_pct") / 100 * part.measuredSeconds("cpu"); scored < 0.9*last || scored > 1.1*last {
			return fmt.Sprintf("step 1 is scored as %.3f s of CPU, and used %.3f s", scored, last)
		}
		return ""
	})
}

func (s *site) testRequeue(t *testing.T, attempts ...int) {
	id := s.submit(t, `echo up; [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 600; burner -cpu 100ms`, "--requeue")
	s.awaitOutput(t, id, "up", 1)
	requeued := metric.TimeOf(time.Now())
	s.requeue(t, id)
	s.awaitOutput(t, id, "up", 2)
	s.awaitIdle(t)
	// Now and then Slurm 22.05 starts a requeued job without its Prolog, and only that knows the attempt.
	lacksProlog := strings.Count(s.read(id+".n1"), "prolog 40-site") == 1
	if lacksProlog {
		attempts[1] = 0
	}
	// A hook's word may come late.
	heard := func(job metric.Job) bool {
		return !s.hooks || job.Spans[0].Attempt != 0 || lacksProlog && job.Start > requeued
	}
	for i, job := range s.runs(t, id, 2, heard) {
		equal(t, "spans", spans(job), "n1")
		equal(t, "attempt", job.Spans[0].Attempt, attempts[i])
	}
}

// The daemon is killed three times: it keeps its state, loses it, and misses the job's end.
func (s *site) testRestart(t *testing.T) {
	id := s.submit(t, "exec burner -until finish -pause 100ms", "--nodelist=n1")
	awaitRows := func() {
		want := len(s.rows(t, "job")) + 2
		await(t, func() string {
			if len(s.rows(t, "job")) < want {
				return "the job has no new rows"
			}
			return ""
		})
	}
	for _, forget := range []bool{false, true} {
		awaitRows()
		s.killNode("n1")
		if forget {
			check(t, os.RemoveAll(s.home+"/n1"))
		}
		s.startNode(t, "n1")
	}
	awaitRows()
	s.killNode("n1")
	s.write(t, "finish", "", 0o644)
	s.awaitIdle(t)
	s.startNode(t, "n1")
	job := s.runs(t, id, 1)[0]
	equal(t, "spans", spans(job), "n1")
	for _, row := range s.rows(t, "job") {
		tick, err := time.Parse(time.RFC3339, row["time"])
		check(t, err)
		if row["instance"] == id && tick.After(job.End.UTC()) {
			t.Errorf("the job ends at %s, before its row of %s", job.End, row["time"])
		}
	}
}

func (s *site) testEpilogAlone(t *testing.T) {
	id := s.run(t, "burner -cpu 1500ms; exit 3", "--nodes=2", "--account=physics")
	job := s.runs(t, id, 1, onNodes(2), func(job metric.Job) bool { return job.Spans[0].ExitCode != "" })[0]
	equal(t, "spans", spans(job), "n1 (n2)")
	equal(t, "details", []string{job.User, job.Partition, job.Spans[0].ExitCode}, []string{"nobody", "main", "3:0"})
	// A job that fails while it may be starting up is not called idle.
	s.write(t, "started.toml", "[score.thresholds]\nstartup_seconds = 1\n", 0o644)
	nodes, _ := s.score(t, "--wait", "--config", "started.toml", id).finding("idle")
	equal(t, "idle nodes", nodes, []string{"n2"})
	// docs/admin/slurm.md relies on this order.
	equal(t, "the site's own hooks", s.read(id+".n1"), "prolog 50-site\nprolog 40-site\nepilog 50-site\nepilog 40-site\n")
}

func (s *site) testHooksWithoutDaemon(t *testing.T) {
	s.killNode("n1")
	id := s.run(t, "echo ran", "--nodelist=n1")
	equal(t, "output", s.read(id+".out"), "ran\n")
}
