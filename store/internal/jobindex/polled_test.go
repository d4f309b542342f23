package jobindex

import (
	"fmt"
	"testing"

	"strobe/metric"
)

func TestRunningJobsThatNoNodeReportsShareTheirNode(t *testing.T) {
	own := told("RUNNING", "n1", 0, 1, 4)
	own.SchedulerCluster = "alpha"
	other := with(own, func(a *metric.Accounting) { a.Job = "8" })
	x := openIndex(t, appendAll(t, Changes{Accounting: records{own, other}}))
	x.Polled = at(80)
	run := x.Named("7")[0]
	x.Complete(&run)
	if !run.Spans[0].Shared {
		t.Errorf("80 s beside another job are not shared: %+v", run.Spans)
	}
}

func TestAJobThatEndedEarlierDoesNotShareTheNode(t *testing.T) {
	polled := told("RUNNING", "n1", 0, 10, 4)
	polled.SchedulerCluster = "alpha"
	ended := with(polled, func(a *metric.Accounting) { a.State, a.Running, a.End = "COMPLETED", false, at(60) })
	later := with(ended, func(a *metric.Accounting) { a.Job, a.Start, a.End = "8", at(3600), at(3700) })
	x := openIndex(t, appendAll(t, Changes{Accounting: records{polled, ended, later}}))
	x.Polled = at(3800)
	alone, first, together := x.Named("8")[0], x.Named("7")[0], x.Named("8")[0]
	x.Complete(&alone)
	x.Complete(&first, &together)
	if alone.Spans[0].Shared || together.Spans[0].Shared {
		t.Errorf("the node is shared: %t for the job alone, %t with others", alone.Spans[0].Shared, together.Spans[0].Shared)
	}
}

// squeue counts attempts, and the sacct of older versions does not. The root changes from one to
// the other when slurmdbd is away, and when slurmdbd moves the start of a job that has just shrunk.
func TestTheLastWordHoldsWhicheverCommandGaveIt(t *testing.T) {
	fromSqueue := func(a *metric.Accounting) { a.Attempt = 1 }
	sinceResize := func(a *metric.Accounting) { a.Submit = at(20) }
	suspended := func(a *metric.Accounting) { a.Running = true }
	before := told("RESIZING", "n1 n2", 0, 20, 2)
	stale := with(told("RUNNING", "n1", 20, 22, 1), fromSqueue)
	for name, c := range map[string]struct {
		accounting records
		want       string
	}{
		"it ends": {
			records{with(told("RUNNING", "n1", 0, 10, 1), fromSqueue), told("COMPLETED", "n1", 0, 40, 1)}, "COMPLETED until 40",
		},
		"it shrinks and ends": {
			records{before, stale, with(told("COMPLETED", "n1", 0, 40, 1), sinceResize)}, "COMPLETED until 40",
		},
		"it shrinks and is suspended": {
			records{before, stale, with(with(told("SUSPENDED", "n1", 0, 40, 1), sinceResize), suspended)}, "SUSPENDED until 80",
		},
	} {
		x := openIndex(t, appendAll(t, Changes{Accounting: c.accounting}))
		x.Polled = at(80)
		runs := x.Named("7")
		got := fmt.Sprintf("%s until %g", runs[0].State, runs[0].End.Sub(midnight).Seconds())
		if len(runs) != 1 || got != c.want || runs[0].Attempt != 1 {
			t.Errorf("%s: want one run, attempt 1, %s; got %q, attempt %d", name, c.want, lines(runs), runs[0].Attempt)
		}
	}
}
