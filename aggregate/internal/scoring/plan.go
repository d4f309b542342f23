package scoring

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/store"
)

// backlogTasks is about how many tasks are taken from the job index at once.
const backlogTasks = 2000

// plan turns the store's changes into tasks, and reports whether there may be more.
func (s *scorer) plan(ctx context.Context, reader *store.Reader, now metric.Time) (more bool, err error) {
	if err := s.followNodeNames(ctx, reader); err != nil {
		return false, err
	}
	// A rewritten index has forgotten a user, or has been repaired.
	if log := reader.JobLogStart(); log != s.logStart {
		s.logStart, s.reviewed = log, reviewedJobs{}
		s.resetCache()
	}
	recent := reader.RecentJobs()
	var changed []string
	for job, version := range recent {
		if known, ok := s.recent[job]; !ok || known != version {
			changed = append(changed, job)
		}
	}
	if err := s.review(reader, changed, now); err != nil {
		return false, err
	}
	s.recent = recent
	if err := s.planLateRows(ctx, reader, now); err != nil {
		return false, err
	}
	if s.behind && s.hasBacklog {
		return true, nil
	}
	more, err = s.planUpdates(ctx, reader)
	if more && !s.behind {
		s.resetCache() // it has not been told of the rest
	}
	s.behind = more
	return more, err
}

// planUpdates follows the job index until it has found enough to do, or has taken long enough.
func (s *scorer) planUpdates(ctx context.Context, reader *store.Reader) (more bool, _ error) {
	for began, tasks := time.Now(), len(s.state.Tasks); ctx.Err() == nil; {
		if len(s.state.Tasks)-tasks >= backlogTasks || time.Since(began) > s.settle {
			return true, nil
		}
		updates, next := reader.JobUpdatesSince(s.state.Position, backlogTasks)
		var jobs []string
		for _, n := range updates {
			if n.Job != "" {
				jobs = append(jobs, n.Job)
				continue
			}
			s.resetCache() // it does not know which scores are outdated
			for run, err := range reader.Runs(ctx, store.JobQuery{Nodes: n.Nodes, From: n.From, To: n.To}) {
				if err != nil {
					return false, err
				}
				if run.Outdated {
					s.scheduleRun(&run.Job, task{})
				}
			}
		}
		if err := s.review(reader, s.reviewed.takeNew(jobs, next, reader.JobLogEnd()), 0); err != nil {
			s.reviewed = reviewedJobs{}
			return false, err
		}
		s.state.Position, s.changed = next, s.changed || next != s.state.Position
		if len(updates) < backlogTasks {
			break
		}
	}
	return false, ctx.Err()
}

// reviewedJobs are those that have been reviewed with all their records up to a position in the job index.
// A job's records lie far apart there, and one review stands for them all.
type reviewedJobs struct {
	jobs    map[string]bool
	through int64
}

// takeNew returns those of the jobs, from updates before a position, that need a review with an index that ends at another.
func (r *reviewedJobs) takeNew(jobs []string, before, end int64) (fresh []string) {
	const most = 200_000
	if r.jobs == nil || before > r.through || len(r.jobs) > most {
		r.jobs, r.through = map[string]bool{}, end
	}
	for _, job := range jobs {
		if !r.jobs[job] {
			r.jobs[job], fresh = true, append(fresh, job)
		}
	}
	if before == end {
		r.jobs = nil
	}
	return fresh
}

// review takes jobs that have changed. It gives a task to those that lack their user's name or their scores.
func (s *scorer) review(reader *store.Reader, jobs []string, due metric.Time) error {
	for len(jobs) > 0 {
		named, err := reader.WholeRuns(jobs[:min(len(jobs), backlogTasks)])
		if err != nil {
			return err
		}
		for i, runs := range named {
			s.cache.Update(jobs[i], runs)
			for k := range runs {
				if run := &runs[k]; lacksUserName(run) || !run.Running && !storedscore.Stands(run, &s.Config) {
					s.schedule(jobs[i], task{Job: jobs[i], Due: due})
				}
			}
		}
		jobs = jobs[len(named):]
	}
	return nil
}

func (s *scorer) takeLateRows(atOnce bool) {
	for node, rows := range s.arrivals.takeLate(atOnce) {
		if s.state.Late == nil {
			s.state.Late = lateRows{}
		}
		s.state.Late.add(node, rows)
		s.changed = true
	}
}

func (s *scorer) planLateRows(ctx context.Context, reader *store.Reader, now metric.Time) error {
	// Nodes are asked about by the day, so that one with a wrong clock does not widen the question for all.
	const day = 24 * time.Hour
	queries := map[metric.Time]*store.JobQuery{}
	for node, rows := range s.state.Late {
		key := rows.From.Truncate(day)
		q := cmp.Or(queries[key], &store.JobQuery{From: rows.From})
		q.Nodes, q.From, q.To = append(q.Nodes, node), min(q.From, rows.From.Add(-time.Second)), max(q.To, rows.To, 1)
		queries[key] = q
	}
	for _, q := range queries {
		for run, err := range reader.Runs(ctx, *q) {
			if err != nil {
				return err
			}
			if !run.Running && s.state.Late.touch(&run.Job) {
				s.scheduleRun(&run.Job, task{Due: now, Again: true})
			}
		}
	}
	s.state.Late = nil
	return nil
}

func (s *scorer) scheduleRun(job *metric.Job, t task) {
	t.Job, t.Period = job.ID, metric.Period{From: job.Start, To: job.End}
	s.schedule(job.Reference(), t)
}

func (s *scorer) schedule(key string, t task) {
	if old, ok := s.state.Tasks[key]; ok {
		t.Again, t.Due = t.Again || old.Again, min(t.Due, old.Due)
	}
	s.state.Tasks[key], s.changed = t, true
}

// retry gives up on a job whose files stay unreadable. Asking for its scores then shows why.
func (s *scorer) retry(key string, t task, now metric.Time) {
	const mostFailures = 5
	t.Failures++
	if t.Failures < mostFailures {
		t.Due = now.Add(s.settle << (2 * t.Failures))
		s.schedule(key, t)
	}
}

// due returns the keys of the tasks that are due. Recent changes come before the
// backlog, which has no due time, and earlier jobs before the later ones that are compared with them.
func (s *scorer) due(now metric.Time) []string {
	type place struct {
		key             string
		backlog, digits int
	}
	var due []place
	for key, t := range s.state.Tasks {
		if t.Due <= now {
			due = append(due, place{key, 1 - int(min(t.Due, 1)), len(t.Job)})
		}
	}
	slices.SortFunc(due, func(a, b place) int {
		return cmp.Or(a.backlog-b.backlog, a.digits-b.digits, strings.Compare(a.key, b.key))
	})
	keys := make([]string, len(due))
	for i := range due {
		keys[i] = due[i].key
	}
	return keys
}
