package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"strobe/bench/internal/growth"
	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/store"
)

// besideRows is how many seconds the queries of rows ask for.
const besideRows = 10

// besideCommands each ask the same of a cluster of any size. The answer must have a text a number of times.
var besideCommands = []struct {
	text, want string
	times      int
}{
	{"sets --format json", `"meminfo"`, 1},
	{"query --set meminfo --node $NODE --from $FROM --to $TO --format csv", "$NODE", besideRows},
	{"query --set cpu --instance all --job $JOB --from $FROM --to $TO --format csv", "$NODE", besideRows},
	{"jobs $JOB --format csv", "$USER", 1},
	{"score $JOB --format json", `"id":"$JOB"`, 1},
}

// besideRoot runs commands on the store of a root under the fleet's load, and then on that of a root with ten times the nodes.
func (b *bench) besideRoot() {
	const fewestNodes = 100 // so that some run jobs of one node
	programs := growth.Programs{Bin: b.bin, Rusage: b.compile("rusage")}
	nodes := max(fewestNodes, b.nodes/10)
	usual, larger := b.costsBeside(programs, nodes), b.costsBeside(programs, 10*nodes)
	for i, command := range besideCommands {
		name, _, _ := strings.Cut(command.text, " --f")
		b.add(growthCase{fmt.Sprintf("`%s` beside a root, %d nodes to %d", name, nodes, 10*nodes), 1, usual[i], larger[i]}.row())
	}
}

// costsBeside returns each command's medians over rounds that are spread out, since the journal's size keeps changing.
func (b *bench) costsBeside(programs growth.Programs, nodes int) (costs []growth.Cost) {
	const rounds, arrival = 7, 3 * time.Second
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	t := b.startTrial(c, c.Address, nodes, usualNode)
	defer t.abandon()
	harness.Check(t.fleet.Introduce())
	begin := nextSecond()
	t.fleet.Schedule = load.NewSchedule(nodes, metric.Period{From: begin, To: begin.Add(time.Hour)})
	node, job := longestFirstJob(t.fleet.Schedule, begin)
	t.playFrom(begin)

	cpu, memory := make([][]float64, len(besideCommands)), make([][]float64, len(besideCommands))
	for round := range rounds {
		time.Sleep(time.Until(begin.Add(besideRows*time.Second + arrival + b.hold/2*time.Duration(round)/rounds).UTC()))
		last := min(metric.TimeOf(time.Now()).Add(-arrival).Truncate(time.Second), job.End.Add(-time.Second))
		awaitRow(c, node, last)
		variables := map[string]string{
			"NODE": node, "JOB": job.ID, "USER": job.User, "FROM": last.Add((1 - besideRows) * time.Second).String(), "TO": last.String(),
		}
		expand := func(text string) string { return os.Expand(text, func(name string) string { return variables[name] }) }
		for i, command := range besideCommands {
			answer, cost := programs.Run(c.Group, nil, append(strings.Fields(expand(command.text)), "--data", c.Store()))
			if want := expand(command.want); strings.Count(answer, want) != command.times {
				harness.Failf("the answer to %q should have %s %d times: %.2000s", expand(command.text), want, command.times, answer)
			}
			cpu[i], memory[i] = append(cpu[i], cost.Milliseconds), append(memory[i], cost.MiB)
		}
	}
	harness.Check(t.stopPlaying())
	c.Root.Kill() // which saves waiting for the archive
	for i := range besideCommands {
		costs = append(costs, growth.Cost{Milliseconds: harness.Median(cpu[i]), MiB: harness.Median(memory[i])})
	}
	return costs
}

// longestFirstJob chooses among the first jobs of the first nodes, which have one node each.
func longestFirstJob(schedule *load.Schedule, begin metric.Time) (node string, longest *load.Job) {
	for i := range 3 {
		if job := schedule.Latest(i, begin); longest == nil || job.End > longest.End {
			node, longest = load.NodeName(i), job
		}
	}
	return node, longest
}

func awaitRow(c *harness.Cluster, node string, tick metric.Time) {
	harness.Check(harness.Await(func() error {
		err := fmt.Errorf("the store lacks the row of %s at %s", node, tick)
		c.Scan(store.Query{Nodes: []string{node}, From: tick, To: tick}, []string{"meminfo"}, func(*metric.Series) { err = nil })
		return err
	}))
}
