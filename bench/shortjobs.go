package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// arrayCost is the CPU-seconds that one array took.
type arrayCost struct {
	// scorings are the root's, for each time that it scores the tasks.
	scorings [3]float64
	// report is that of `strobe score`.
	report float64
}

func (c *arrayCost) atRoot() float64 { return c.scorings[0] + c.scorings[1] + c.scorings[2] }

func (b *bench) shortJobs() {
	sizes := []int{b.tasks / 10, b.tasks}
	var costs []arrayCost
	for _, tasks := range sizes {
		cost := b.scoreArray(tasks)
		costs = append(costs, cost)
		const unit = "tasks a CPU-second"
		b.add(figure(fmt.Sprintf("A root scores an array of %d short tasks, each three times", tasks), unit, []float64{float64(tasks) / cost.atRoot()}, atLeast(500)))
		for i, when := range []string{"as the nodes report them", "with the scheduler's records", "with a slow sampler's rows"} {
			b.add(figure("The same, only "+when, unit, []float64{float64(tasks) / cost.scorings[i]}, goal{}))
		}
		b.add(figure("`strobe score` of that array", "CPU-s", []float64{cost.report}, goal{}))
	}
	b.add(figure("The root's CPU for each task, with ten times the tasks", "×", []float64{costs[1].atRoot() / costs[0].atRoot() / 10}, atMost(1.25)))
	b.add(figure("The same for `strobe score`", "×", []float64{costs[1].report / costs[0].report / 10}, atMost(1.25)))
}

// scoreArray has a root score each task as often as it does at a site. The rows come first, so that all
// that the root does from then on is for the jobs: storing their records, naming their owner, scoring and archiving.
func (b *bench) scoreArray(tasks int) (cost arrayCost) {
	const nodes = 50
	c := harness.StartCluster(b.bin, b.dir, "accounting.enabled = false")
	defer c.Remove()
	t := b.startTrial(c, c.Address, nodes, usualNode)
	defer t.abandon()
	owner := harness.Must(user.Current())
	// These tasks are too old for the root to score them again by the clock. Late rows make it do so at once.
	array := load.NewArray(tasks, nodes, metric.TimeOf(time.Now()).Add(-10*time.Minute), owner.Username, owner.Uid)
	strobe := func(args ...string) *exec.Cmd {
		return exec.Command(filepath.Join(b.bin, "strobe"), append(args, "--data", c.Store())...)
	}
	harness.Check(t.fleet.SendRows(array))
	awaitIdle(c.Root)

	before := c.Root.CPU()
	harness.Check(t.fleet.SendSpans(array))
	awaitIdle(c.Root)
	cost.scorings[0] = (c.Root.CPU() - before).Seconds()
	checkTasks(c, array, func(_ *load.Task, run *store.Run) bool { return run.User == owner.Username })

	before = c.Root.CPU()
	harness.Output(strobe("import", "sacct", c.WriteFile("sacct", array.Sacct())))
	awaitIdle(c.Root)
	c.Stop() // which moves all rows from the journal to Parquet
	cost.scorings[1] = (c.Root.CPU() - before).Seconds()
	checkTasks(c, array, func(task *load.Task, run *store.Run) bool { return (run.State == "COMPLETED") != task.Failed })

	restarted := metric.TimeOf(time.Now())
	c.StartRoot()
	harness.Check(t.fleet.SendSlowRows(array))
	t.drain()
	awaitIdle(c.Root)
	c.Stop()
	cost.scorings[2] = c.Root.CPU().Seconds()
	checkTasks(c, array, func(task *load.Task, run *store.Run) bool {
		// The slow rows may say nothing of a shorter task, whose scores then stay as they are.
		return run.Scored.At > restarted || task.To.Sub(task.From) < 2*load.SlowInterval
	})

	scoring := strobe("score", array.ID(), "--format", "json")
	var report score.Report
	harness.Check(json.Unmarshal([]byte(harness.Output(scoring)), &report))
	if !report.IsWholeArray() || report.Array.Tasks != tasks || report.Array.Unscored > 0 {
		harness.Failf("the report of %d tasks has the array %+v", tasks, report.Array)
	}
	cost.report = (&harness.Process{Cmd: scoring}).CPU().Seconds()
	return cost
}

// awaitIdle returns once a root has had little to do for longer than it waits for late rows. It looks for hangs every few seconds.
func awaitIdle(root *harness.Process) {
	const seconds, mostBusy, idle = 8, 2, 30 * time.Millisecond
	var busy []int
	for second := 1; ; second++ {
		before := root.CPU()
		time.Sleep(time.Second)
		busy = slices.DeleteFunc(busy, func(earlier int) bool { return earlier <= second-seconds })
		if root.CPU()-before > idle {
			busy = append(busy, second)
		} else if second >= seconds && len(busy) <= mostBusy {
			return
		}
	}
}

// checkTasks fails unless each task has stored scores that are up to date and show what it used, and isRight accepts it.
func checkTasks(c *harness.Cluster, array *load.Array, isRight func(*load.Task, *store.Run) bool) {
	unseen := map[string]*load.Task{}
	for i := range array.Tasks {
		unseen[array.Tasks[i].ID] = &array.Tasks[i]
	}
	for run, err := range harness.Must(store.OpenReader(c.Store())).Runs(context.Background(), store.JobQuery{}) {
		harness.Check(err)
		task, stored := unseen[run.ID], storedscore.Listed(&run)
		delete(unseen, run.ID)
		var digest score.Digest
		if task == nil || json.Unmarshal(stored, &digest) != nil || !isRight(task, &run) || !showsUse(&digest, task) ||
			slices.Contains(digest.Findings, "failed") != (run.State == "FAILED") {
			harness.Failf("the task %+v is stored as %+v, with the scores %s", task, run.Job, stored)
		}
	}
	if len(unseen) > 0 {
		harness.Failf("the store lacks %d tasks", len(unseen))
	}
}

func showsUse(d *score.Digest, task *load.Task) bool {
	isNear := func(value, want float64) bool { return math.Abs(value-want) < 0.01 }
	return d.CoveragePct != nil && *d.CoveragePct == 100 &&
		isNear(d.Figures["cpu"]["mean_pct"], 100*task.BusyCPUs/load.TaskCPUs) &&
		isNear(d.Figures["memory"]["peak_pct"], 100*float64(task.MemoryBytes)/load.TaskMemory)
}
