package load

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/metric"
	"strobe/metric/jobset"
)

// What each task of an Array asks for, and how many run at once on a node.
const (
	TaskCPUs   = 2
	TaskMemory = 4 << 30
	taskSlots  = 32
)

// arrayID is that of an Array, and of its last task.
const arrayID = 500_000

// Array is a job array that has run: short tasks, which follow each other in the slots of shared nodes.
type Array struct {
	metric.Period
	// Tasks are sorted by start.
	Tasks     []Task
	user, uid string
}

// Task is one of an Array.
type Task struct {
	metric.Period
	ID string
	// BusyCPUs and MemoryBytes are what it uses on average.
	BusyCPUs    float64
	MemoryBytes uint64
	Failed      bool
	node        int
}

// NewArray returns one whose tasks take 5 to 60 s, and of which the last has ended at a time.
func NewArray(tasks, nodes int, end metric.Time, user, uid string) *Array {
	random := rand.New(rand.NewPCG(1, 2))
	a := &Array{user: user, uid: uid}
	free := make([]metric.Time, nodes*taskSlots)
	for i := range tasks {
		slot := i % len(free)
		// Tasks start and end between ticks.
		from := free[slot].Add(time.Second + time.Duration(1+random.IntN(999))*time.Millisecond)
		to := from.Add(time.Duration(5+random.IntN(55)) * time.Second)
		a.Tasks = append(a.Tasks, Task{
			Period: metric.Period{From: from, To: to}, node: slot % nodes, Failed: random.IntN(50) == 0,
			BusyCPUs: float64(16+random.IntN(16)) / 20, MemoryBytes: uint64(200+random.IntN(800)) << 20,
		})
		free[slot] = to.Truncate(time.Second)
	}
	slices.SortStableFunc(a.Tasks, func(a, b Task) int { return cmp.Compare(a.From, b.From) })
	a.To = end.Truncate(time.Second)
	a.From = a.To - slices.Max(free).Add(time.Second)
	for i := range a.Tasks {
		task := &a.Tasks[i]
		task.ID, task.From, task.To = strconv.Itoa(arrayID+(i+1)%tasks), a.From+task.From, a.From+task.To
	}
	return a
}

// ID returns the array's own.
func (a *Array) ID() string { return strconv.Itoa(arrayID) }

// Sacct returns what sacct prints of the tasks and their batch steps.
func (a *Array) Sacct() string {
	var text strings.Builder
	text.WriteString("JobIDRaw|JobID|User|UID|Account|Partition|JobName|State|ExitCode|Submit|Start|End|Timelimit|NodeList|AllocTRES|ReqMem\n")
	for i, task := range a.Tasks {
		end := "COMPLETED|0:0"
		if task.Failed {
			end = "FAILED|1:0"
		}
		times := fmt.Sprintf("%d|%d|%d", a.From.UTC().Unix()-60, task.From.UTC().Unix(), task.To.UTC().Unix())
		held := fmt.Sprintf("%s|cpu=%d,mem=%dM,node=1", NodeName(task.node), TaskCPUs, TaskMemory>>20)
		fmt.Fprintf(&text, "%s|%d_%d|%s|%s|physics|short|sweep|%s|%s|01:00:00|%s|%dM\n", task.ID, arrayID, i, a.user, a.uid, end, times, held, TaskMemory>>20)
		fmt.Fprintf(&text, "%s.batch|%d_%d.batch|||physics||batch|%s|%s||%s|\n", task.ID, arrayID, i, end, times, held)
	}
	return text.String()
}

// SendRows sends the nodes' own sets for all the time of an array, and the rows of its tasks in the set job.
func (f *Fleet) SendRows(a *Array) error {
	// A rate needs the readings around a job.
	const margin = 5 * time.Second
	running := make([][]*Task, len(f.nodes))
	waiting := a.Tasks
	var table metric.Table
	for tick := a.From.Add(-margin); tick <= a.To.Add(margin); tick = tick.Add(time.Second) {
		for ; len(waiting) > 0 && waiting[0].From < tick.Add(time.Second); waiting = waiting[1:] {
			running[waiting[0].node] = append(running[waiting[0].node], &waiting[0])
		}
		for node, tasks := range running {
			if err := f.sendTasks(node, tasks, tick, &table); err != nil {
				return err
			}
			running[node] = slices.DeleteFunc(tasks, func(task *Task) bool { return task.To < tick })
			err := f.model.tick(f.nodes[node], tick, "", f.senders[node].Send)
			if err != nil {
				return err
			}
			if err := f.flushWithRoom(node); err != nil {
				return err
			}
		}
	}
	return f.awaitDelivery()
}

// sendTasks sends a tick's rows as strobed does: a job's first and last have their true times, and so tables of their own.
func (f *Fleet) sendTasks(node int, tasks []*Task, tick metric.Time, table *metric.Table) error {
	send := func(at metric.Time, tasks ...*Task) error {
		table.Reset(jobset.Jobs)
		table.Time, table.Offset, table.Interval = tick, metric.Offset(at-tick), time.Second
		for _, task := range tasks {
			task.addRow(table, at)
		}
		if len(tasks) == 0 {
			return nil
		}
		return f.senders[node].Send(table)
	}
	var steady []*Task
	for _, task := range tasks {
		at := min(max(tick, task.From), task.To)
		if at == tick {
			steady = append(steady, task)
		} else if err := send(at, task); err != nil {
			return err
		}
	}
	return send(tick, steady...)
}

func (t *Task) addRow(table *metric.Table, at metric.Time) {
	row := table.Add(t.ID)
	row.Job = t.ID
	micros := uint64(at - t.From)
	// Its use of CPUs swings by a quarter, three times over.
	swing := float64(t.To-t.From) / (3 * 2 * math.Pi)
	cpu, started := uint64(t.BusyCPUs*(float64(micros)-swing*math.Sin(float64(micros)/swing)/4)), min(micros, 1)
	memory, cache := started*t.MemoryBytes, micros*3
	for column, value := range [jobset.Columns]uint64{
		jobset.CPU: cpu, jobset.User: cpu - cpu/20, jobset.System: cpu / 20, jobset.Processes: 3 * started,
		jobset.Memory: memory, jobset.UsedPeak: memory, jobset.Cache: cache, jobset.MemoryPeak: memory + cache,
		jobset.Read: micros * 2, jobset.Write: micros, jobset.CPUStall: micros / 200, jobset.IOStall: micros / 100,
	} {
		row.SetUint(column, value)
	}
}

// SendSpans reports the start and the end of each task and its batch step. Like a node that finds
// its jobs in cgroups, it knows their owner only by UID.
func (f *Fleet) SendSpans(a *Array) error {
	for _, task := range a.Tasks {
		job := metric.Span{
			Job: task.ID, Node: NodeName(task.node), From: task.From, To: task.To, Shared: true,
			UID: a.uid, Application: "simulate", CPUs: TaskCPUs, MemoryBytes: TaskMemory,
		}
		step := metric.Span{Job: task.ID, Step: "batch", Node: job.Node, From: task.From, To: task.To, UID: a.uid}
		for _, ended := range []metric.Span{job, step} {
			begun := ended
			begun.To, begun.Open = begun.From, true
			if err := cmp.Or(f.senders[task.node].SendSpan(begun), f.senders[task.node].SendSpan(ended)); err != nil {
				return err
			}
		}
		if err := f.flushWithRoom(task.node); err != nil {
			return err
		}
	}
	return f.awaitDelivery()
}

// SlowInterval is that of the rows of SendSlowRows.
const SlowInterval = 10 * time.Second

// SendSlowRows sends those of a slow sampler, which counts no memory errors, for all the time of an array.
func (f *Fleet) SendSlowRows(a *Array) error {
	schema := &metric.Schema{Set: metric.MemoryErrorsSet, Metrics: []metric.Metric{
		{Name: "corrected_errors", Kind: metric.Counter}, {Name: "uncorrected_errors", Kind: metric.Counter},
	}}
	for _, sender := range f.senders {
		for tick := a.From.Truncate(SlowInterval); tick <= a.To.Add(SlowInterval); tick = tick.Add(SlowInterval) {
			table := metric.Table{Schema: schema, Time: tick, Interval: SlowInterval}
			row := table.Add("mc0")
			row.SetUint(0, 0)
			row.SetUint(1, 0)
			if err := sender.Send(&table); err != nil {
				return err
			}
		}
		sender.Flush()
	}
	return f.awaitDelivery()
}

// flushWithRoom ends a node's batch, and waits if its buffer is filling up.
func (f *Fleet) flushWithRoom(node int) error {
	f.senders[node].Flush()
	return harness.Await(func() error {
		if stats := f.senders[node].Stats(); stats.BufferedBytes > stats.LimitBytes/4 {
			return fmt.Errorf("the root takes no more from %s", NodeName(node))
		}
		return nil
	})
}

// awaitDelivery allows for the few batches whose acknowledgements are delayed.
func (f *Fleet) awaitDelivery() error {
	return harness.Await(func() error {
		if lag := f.Lag(); lag > 0 {
			return fmt.Errorf("the root is %s behind", lag)
		}
		return nil
	})
}
