package query

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// ended is 0.3 s after a tick of any interval up to a minute.
const ended metric.Time = 1_800_000_000_300_000

func endedJob() metric.Job {
	return metric.Job{Start: ended.Add(-time.Minute), End: ended, Spans: []metric.Span{{Node: "n1", From: ended.Add(-time.Minute), To: ended}}}
}

func onlyN1(progress store.NodeProgress) func(string) (store.NodeProgress, bool) {
	return func(name string) (store.NodeProgress, bool) { return progress, name == "n1" }
}

func TestProvisional(t *testing.T) {
	const s = time.Second
	heard := func(until, interval time.Duration) func(string) (store.NodeProgress, bool) {
		return onlyN1(store.NodeProgress{LastTick: ended.Add(until), JobInterval: interval})
	}
	stopped := onlyN1(store.NodeProgress{LastTick: ended, Stopped: true})
	running := func(job *metric.Job) { job.Running = true }
	scheduled := func(job *metric.Job) { job.Allocations = []metric.Allocation{{}} }
	for _, c := range []struct {
		name     string
		change   func(*metric.Job)
		progress *store.Progress
		// finalAfter is from when on the result is final, if nothing more arrives.
		finalAfter time.Duration
	}{
		{"all rows are in, with no accounting", nil, &store.Progress{Nodes: heard(3*s, s)}, 0},
		{"the last tick has just come", nil, &store.Progress{Nodes: heard(s, s)}, 2200 * time.Millisecond},
		{"a dead node", nil, &store.Progress{Nodes: heard(-20*s, s)}, 66 * s},
		{"a slow sampler of jobs", nil, &store.Progress{Nodes: heard(3*s, 30*s)}, 95 * s},
		{"a daemon that may be restarting", nil, &store.Progress{Nodes: stopped}, 15 * s},
		{"strobe run", nil, &store.Progress{Nodes: stopped, RootStopped: true}, 0},
		{"an imported store", nil, &store.Progress{RootStopped: true}, 0},
		{"a stopped root", scheduled, &store.Progress{Nodes: heard(0, s), Polled: ended - 1, RootStopped: true}, 16 * s},
		{"the scheduler has yet to be asked", nil, &store.Progress{Nodes: heard(3*s, s), Polled: ended.Add(-20 * s)}, 5 * time.Minute},
		{"the scheduler has it as running", scheduled, &store.Progress{Nodes: heard(3*s, s), Polled: ended.Add(20 * s)}, 5 * time.Minute},
		{"not the scheduler's", nil, &store.Progress{Nodes: heard(3*s, s), Polled: ended.Add(20 * s)}, 0},
		{"the scheduler is no longer asked", nil, &store.Progress{Nodes: heard(3*s, s), Polled: ended.Add(-3 * time.Hour)}, 0},
		{"the scheduler has spoken", func(job *metric.Job) { job.State = "FAILED" }, &store.Progress{Nodes: heard(3*s, s), Polled: ended + 1}, 0},
		{"ClickHouse", nil, nil, 65 * s},
		{"running, and then silent", running, &store.Progress{Nodes: heard(0, s)}, 15 * time.Minute},
		{"running, by a scheduler that is seldom asked", running, &store.Progress{Polled: ended}, 2*time.Hour + s},
		{"running, with a stopped root", running, &store.Progress{Polled: ended, RootStopped: true}, 15 * time.Minute},
	} {
		job := endedJob()
		if c.change != nil {
			c.change(&job)
		}
		after := func(age time.Duration) bool {
			a := Arrivals{Now: ended.Add(age)}
			if c.progress != nil {
				a.Progress = func() store.Progress { return *c.progress }
			}
			return a.Provisional(&job)
		}
		if c.finalAfter > 0 && !after(c.finalAfter-s) {
			t.Errorf("%s: final before %s", c.name, c.finalAfter)
		}
		if after(c.finalAfter) || after(c.finalAfter+24*time.Hour) {
			t.Errorf("%s: provisional after %s", c.name, c.finalAfter)
		}
	}
}

func TestAJobThatMayHaveBeenKilledIsNotToldToAskForLess(t *testing.T) {
	job := endedJob()
	report := &score.Report{
		Requests: []score.Request{
			{Resource: score.RequestMemory, Requested: new(8.0), Suggested: new(1.0), Directive: new("less")},
			{Resource: score.RequestTime, Requested: new(60.0), Suggested: new(120.0), Directive: new("more")},
		},
		Findings: []findings.Finding{{Kind: "memory_overrequest"}, {Kind: "timeout"}},
	}
	Arrivals{Now: ended}.Mark(&job, report)
	if !report.Provisional || report.Requests[0].Directive != nil || report.Requests[1].Directive == nil || len(report.Findings) != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestScoresFromBeforeTheLastReadingDoNotStand(t *testing.T) {
	progress := func() store.Progress {
		return store.Progress{Nodes: onlyN1(store.NodeProgress{JobInterval: 30 * time.Second})}
	}
	for scoredAfter, want := range map[time.Duration]bool{5 * time.Second: true, 35 * time.Second: false} {
		run := store.Run{Job: endedJob(), Scored: &metric.Scored{At: ended.Add(scoredAfter)}}
		if got := (Arrivals{Now: ended.Add(time.Minute), Progress: progress}).ScoredTooSoon(&run); got != want {
			t.Errorf("scored after %s: %t", scoredAfter, got)
		}
	}
}

// scripted gives one answer after another, and repeats the last.
type scripted struct {
	Service
	answers []func() (*score.Report, error)
}

func (s *scripted) Latest(context.Context) (Service, error) { return s, nil }

func (s *scripted) Score(context.Context, string, score.Part) (*score.Report, error) {
	answer := s.answers[0]
	if len(s.answers) > 1 {
		s.answers = s.answers[1:]
	}
	return answer()
}

func TestWaitForScore(t *testing.T) {
	type answer = func() (*score.Report, error)
	errDown, early, last := errors.New("down"), &score.Report{Provisional: true}, &score.Report{}
	unknown := func() (*score.Report, error) { return nil, Refuse(fs.ErrNotExist, "no such job") }
	denied := func() (*score.Report, error) { return nil, Refuse(fs.ErrPermission, "denied") }
	down := func() (*score.Report, error) { return nil, errDown }
	provisional := func() (*score.Report, error) { return early, nil }
	final := func() (*score.Report, error) { return last, nil }
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupted := func() (*score.Report, error) {
		cancel()
		return nil, errDown
	}
	long := patience{unknownJob: time.Hour, outage: time.Hour}
	for i, c := range []struct {
		patience patience
		answers  []answer
		want     *score.Report
		err      error
	}{
		{long, []answer{unknown, provisional, down, provisional, final}, last, nil},
		{long, []answer{down, final}, nil, errDown},
		{long, []answer{denied, final}, nil, fs.ErrPermission},
		{patience{unknownJob: time.Millisecond}, []answer{unknown}, nil, fs.ErrNotExist},
		{patience{outage: time.Millisecond}, []answer{provisional, down}, early, errDown},
		{long, []answer{provisional, interrupted}, early, context.Canceled},
	} {
		got, err := c.patience.wait(ctx, &scripted{answers: c.answers}, "7", score.Part{})
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("case %d: %+v, %v", i, got, err)
		}
	}
}
