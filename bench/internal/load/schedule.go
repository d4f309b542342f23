package load

import (
	"fmt"
	"math/rand/v2"
	"time"

	"strobe/metric"
)

// jobClasses divide a cluster. As at a site, most jobs are small, and most nodes run large ones. They
// are far shorter than a site's, so that many end within a run: about three a second on 10,000 nodes.
var jobClasses = []struct {
	percentOfNodes, nodes int
	shortest, longest     time.Duration
}{
	{3, 1, time.Minute, 4 * time.Minute},
	{12, 4, 2 * time.Minute, 8 * time.Minute},
	{35, 32, 2 * time.Minute, 10 * time.Minute},
	{50, 256, 2 * time.Minute, 10 * time.Minute},
}

const (
	// betweenJobs is how long a node is idle, and shortestJob the least that the ends of a Schedule leave of a job.
	betweenJobs, shortestJob = 2 * time.Second, 5 * time.Second
	users                    = 200
)

// Job has whole nodes, from one whole second to another.
type Job struct {
	ID, User   string
	Nodes      int
	Start, End metric.Time
}

// Schedule keeps all nodes busy for a period. It never changes, so any goroutine may read it.
type Schedule struct {
	Jobs []*Job
	// byNode has each node's jobs, in order.
	byNode [][]*Job
}

// NewSchedule returns the same sizes and lengths each time. All its jobs have ended by the period's end.
func NewSchedule(nodes int, period metric.Period) *Schedule {
	s, random := &Schedule{}, rand.New(rand.NewPCG(1, 2))
	percent := 0
	for _, class := range jobClasses {
		percent += class.percentOfNodes
		for last := nodes * percent / 100; len(s.byNode) < last; {
			size := min(class.nodes, last-len(s.byNode))
			var jobs []*Job
			for start := period.From; period.To.Sub(start) >= shortestJob; start = jobs[len(jobs)-1].End.Add(betweenJobs) {
				length := class.shortest + time.Duration(random.Int64N(int64(class.longest-class.shortest)))
				if len(jobs) == 0 { // only a part of it is left, or none would end early in the period
					length = max(shortestJob, time.Duration(random.Int64N(int64(length))))
				}
				job := &Job{
					ID: fmt.Sprint(100_000 + len(s.Jobs)), User: UserName(random.IntN(users)), Nodes: size,
					Start: start, End: min(period.To, start.Add(length.Truncate(time.Second))),
				}
				jobs, s.Jobs = append(jobs, job), append(s.Jobs, job)
			}
			for range size {
				s.byNode = append(s.byNode, jobs)
			}
		}
	}
	return s
}

// UserName returns the name of one of a Schedule's users.
func UserName(i int) string { return fmt.Sprint("user", i) }

// Latest returns the last job that a node has started by some time, or nil.
func (s *Schedule) Latest(node int, at metric.Time) (latest *Job) {
	for _, job := range s.byNode[node] {
		if job.Start <= at {
			latest = job
		}
	}
	return latest
}

// spansAt returns what a node reports at a whole second: the start or the end of a job and of its one step.
func (j *Job) spansAt(node string, second metric.Time) []metric.Span {
	if second != j.Start && second != j.End {
		return nil
	}
	step := metric.Span{Job: j.ID, Step: "0", Node: node, From: j.Start, To: second, Open: second == j.Start}
	whole := step
	whole.Step, whole.User, whole.Account, whole.Partition, whole.Name, whole.Application = "", j.User, "physics", "batch", "run", "sort"
	return []metric.Span{whole, step}
}
