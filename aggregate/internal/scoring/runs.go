package scoring

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// batch is the work on some tasks. They are forgotten only once its results are durable.
type batch struct {
	*scorer
	reader *store.Reader
	now    metric.Time
	// names and scores are the results.
	names  []metric.Accounting
	scores []metric.Scored
}

// do brings up to date the users and scores of the runs that some tasks mean. It returns how many tasks
// it has done, and leaves the rest in the state: wide or long jobs would take too much memory or time.
func (s *scorer) do(ctx context.Context, reader *store.Reader, keys []string, now metric.Time) (done int, err error) {
	tasks := make([]task, len(keys))
	for i, key := range keys {
		tasks[i], s.changed = s.state.Tasks[key], true
		delete(s.state.Tasks, key)
	}
	b := batch{scorer: s, reader: reader, now: now}
	done, err = b.do(ctx, keys, tasks)
	if err != nil {
		done = 0
		s.resetCache() // it has scores that the store lacks
	}
	for i := done; i < len(keys); i++ {
		s.schedule(keys[i], tasks[i])
	}
	return done, err
}

func (b *batch) do(ctx context.Context, keys []string, tasks []task) (done int, err error) {
	defer parallel.Recover(&err) // the tasks must go back into the state
	jobs := make([]string, len(tasks))
	for i := range tasks {
		jobs[i] = tasks[i].Job
	}
	named, err := b.reader.WholeRuns(jobs)
	if err != nil {
		return 0, err
	}
	runs, taskOf := b.dueRuns(ctx, tasks, named)
	ctx, done = b.cache.In(ctx), len(named)
	began := time.Now()
	for i, view := range score.Batch(ctx, b.reader, runs) {
		// Scores are stored, and jobs that have just ended get their turn, however long the others take.
		if i > 0 && taskOf[i] != taskOf[i-1] && time.Since(began) > b.settle {
			done = taskOf[i]
			break
		}
		err := b.score(ctx, view, runs[i])
		if ctx.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			b.warn("cannot score a job", "job", runs[i].ID, "error", err)
			b.retry(keys[taskOf[i]], tasks[taskOf[i]], b.now)
		}
	}
	return done, cmp.Or(b.Writer.AppendAccounting(ctx, b.names...), b.Writer.AppendScored(ctx, b.scores...))
}

// dueRuns returns the runs to score, of those that each task's job has, and the index of each one's task.
func (b *batch) dueRuns(ctx context.Context, tasks []task, named [][]store.Run) (due []*store.Run, taskOf []int) {
	// Two tasks may mean one run: by its ID and its reference, or by references from before and after its start moved.
	taken := map[string]bool{}
	for i, runs := range named {
		for k := range runs {
			run := &runs[k]
			if reference := run.Cluster + " " + run.Reference(); tasks[i].selects(run) && !taken[reference] && b.isDue(ctx, run, tasks[i]) {
				taken[reference], due, taskOf = true, append(due, run), append(taskOf, i)
			}
		}
	}
	return due, taskOf
}

func (t *task) selects(run *store.Run) bool {
	return (run.End >= t.From || run.Running) && (t.To == 0 || run.Start <= t.To)
}

func lacksUserName(run *store.Run) bool { return run.User == "" && run.UID != "" }

// isDue reports whether a run is to be scored now. If it has to wait, it gets another task.
func (b *batch) isDue(ctx context.Context, run *store.Run, t task) bool {
	if lacksUserName(run) && !t.Named {
		if name := b.UserName(ctx, run.UID); name != "" {
			// The run is looked at again, with its name, when that is in the store.
			b.scheduleRun(&run.Job, task{Due: b.now + 1, Again: t.Again, Named: true})
			during := run.Start + (run.End-run.Start)/2
			b.names = append(b.names, metric.Accounting{
				Cluster: run.Cluster, Job: run.ID, User: name, UID: run.UID, Start: during, End: during, Running: true,
			})
			return false
		}
	}
	if run.Running {
		return false
	}
	// A node that samples once a minute is waited for. One whose clock is far ahead is not.
	age, patience := b.now.Sub(run.End), 13*b.settle
	if age > -patience && (age < b.settle || age < patience && b.arrivals.awaits(&run.Job)) {
		due := max(b.now.Add(b.settle/5), min(run.End, b.now).Add(b.settle))
		b.scheduleRun(&run.Job, task{Due: due, Again: t.Again, Named: t.Named})
		return false
	}
	// Scores that were made before a record was lost are better than new ones.
	if run.Damaged && run.Scored != nil {
		return false
	}
	return t.Again || !storedscore.Stands(run, &b.Config)
}

func (b *batch) score(ctx context.Context, view store.View, run *store.Run) (err error) {
	defer parallel.Recover(&err) // one job must not keep the others from their scores
	awaited := b.arrivals.awaits(&run.Job)
	report, scored, err := storedscore.Renew(ctx, view, run, b.Config, b.now)
	if err != nil {
		return err
	}
	// Slow samplers have yet to take their first reading after the job. That matters to a short job, and may show
	// the hardware's fault behind a failure, so those are scored again.
	failed := slices.ContainsFunc(report.Findings, func(f findings.Finding) bool { return f.Kind == "failed" })
	if second := run.End.Add(66 * b.settle); second > b.now && b.now > run.End && (awaited || failed || run.End.Sub(run.Start) < time.Hour) {
		b.scheduleRun(&run.Job, task{Due: second, Again: true, Named: true})
	}
	if old := run.Scored; old != nil && !run.Outdated && old.Basis == scored.Basis && bytes.Equal(old.Report, scored.Report) {
		return nil
	}
	b.scores = append(b.scores, scored)
	run.Scored, run.Outdated = &scored, false
	b.cache.SetScored(run)
	return nil
}
