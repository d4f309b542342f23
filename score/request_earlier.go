package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/history"
	"strobe/store"
)

const (
	// Lookback is how long before a run's start, or its array's submission, other runs bear on its scores.
	Lookback    = history.Length
	mostEarlier = 20
	// mostExamined bounds the search among runs that turn out to be of other work.
	mostExamined = 200
)

// advise completes the requests with what the earlier runs that visible accepts needed, and makes
// the suggestions. visible may be nil.
func (s *scorer) advise(ctx context.Context, requests []Request, visible func(*metric.Job) bool) error {
	for i := range requests {
		b := &requests[i].Basis
		b.EarlierRuns, b.NeededEarlier, b.ExceededEarlier = 0, 0, 0
	}
	nodeHours := nodeHoursOf(s.Run)
	suggest(s.Run, requests, nodeHours, &s.cfg)
	// Earlier runs can only make a suggestion larger, so without one there is no need to look.
	if !hasSuggestion(requests) {
		return nil
	}
	runs, err := s.earlierRuns(ctx, visible)
	if err != nil || len(runs) == 0 {
		return err
	}
	for _, run := range runs {
		earlier, err := s.needsOf(ctx, run, requests)
		if err != nil {
			return fmt.Errorf("earlier run %s: %w", run.ID, err)
		}
		for j := range requests {
			if e := findRequest(earlier, requests[j].Resource); e != nil {
				requests[j].Basis.addEarlier(e)
			}
		}
	}
	suggest(s.Run, requests, nodeHours, &s.cfg)
	return nil
}

func hasSuggestion(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return r.Suggested != nil })
}

func nodeHoursOf(job *metric.Job) float64 {
	return orZero(job.HoursWithin(metric.Period{To: metric.MaxTime}).Node)
}

// addEarlier also takes a run that was cut short, since it needed no less than it shows.
func (b *Basis) addEarlier(r *Request) {
	needed := max(r.Basis.Needed, r.Basis.NeededBySteps)
	if needed > 0 || r.Used != nil || r.Basis.Exceeded {
		b.EarlierRuns++
	}
	b.NeededEarlier = max(b.NeededEarlier, needed)
	if r.Basis.Exceeded {
		b.ExceededEarlier = max(b.ExceededEarlier, orZero(cmp.Or(r.Requested, r.Used)))
	}
}

// earlierRuns returns the user's latest of the same work, however they ended. Unlike those that
// run_variation compares with, they may have had other CPUs: the run may have followed advice.
func (s *scorer) earlierRuns(ctx context.Context, visible func(*metric.Job) bool) ([]*store.Run, error) {
	job := s.Run
	owner := cmp.Or(job.User, job.UID)
	if owner == "" || job.Name == "" && job.Application == "" {
		return nil, nil
	}
	before := job.Start
	task, isTask := job.Task()
	if isTask {
		// Its siblings are no earlier runs: RequestsForAll takes those in. All of them get one list, which ends before they began.
		before = min(job.Start, cmp.Or(job.Submit, job.Start.Truncate(24*time.Hour)))
	}
	isSibling := func(run *store.Run) bool {
		if !isTask {
			return false
		}
		other, _ := run.Task()
		return other.Array == task.Array
	}
	isEarlier := func(run *store.Run) bool {
		return !run.Running && run.Start < job.Start && run.End <= job.Start && !isSibling(run) && (visible == nil || visible(&run.Job))
	}
	var runs []*store.Run
	examined := 0
	q := history.Query{Owner: owner, Name: job.Name, Period: metric.Period{From: max(0, before.Add(-Lookback)), To: before}}
	for run, err := range s.latestRuns(ctx, q) {
		if err != nil {
			return nil, fmt.Errorf("listing earlier runs: %w", err)
		}
		if isEarlier(run) && isSameWork(job, &run.Job) {
			runs = append(runs, run)
		}
		examined++
		if len(runs) == mostEarlier || examined == mostExamined {
			break
		}
	}
	return runs, nil
}

func isSameWork(job, other *metric.Job) bool {
	if other.Name != job.Name || other.Cluster != job.Cluster || other.CountNodes() != job.CountNodes() ||
		job.User != "" && other.User != job.User || job.User == "" && other.UID != job.UID {
		return false
	}
	// The names that schedulers give by themselves say nothing of the work.
	unnamed := slices.Contains([]string{"", "wrap", "sbatch", "interactive", "bash", "sh", "STDIN"}, job.Name)
	return !unnamed || job.Application == other.Application || job.Name != "" && (job.Application == "" || other.Application == "")
}

// needsOf returns the requests of an earlier run. If it has no stored scores that tell them,
// only the resources for which the later run has a suggestion are read.
func (s *scorer) needsOf(ctx context.Context, run *store.Run, later []Request) ([]Request, error) {
	cache := cacheOf(ctx)
	stored := &noDigest
	if !run.Outdated {
		stored = cache.storedDigest(run)
	}
	if stored.Requests != nil {
		return stored.Requests, nil
	}
	if needs, found := cache.unmeasuredNeeds(&run.Job); found && stored.Figures == nil {
		return needs, nil
	}
	isSuggested := func(resource string) bool { return cmp.Or(findRequest(later, resource), &Request{}).Suggested != nil }
	// Scores that an earlier release stored have peaks, which will do, and outlast the rows.
	hasPeaks := stored.Figures != nil
	read := needsRead{
		memory: !hasPeaks && (isSuggested(RequestMemory) || isSuggested(RequestCPUs)),
		cpus:   !hasPeaks && isSuggested(RequestCPUs), gpus: isSuggested(RequestGPUs),
	}
	return cache.needsOf(needsKey{run, read}, func() ([]Request, error) {
		needs, err := newScorer(s.earlierRows, &run.Job, s.cfg).readNeeds(ctx, read)
		for resource, figure := range map[string]string{RequestMemory: "memory", RequestCPUs: "cpu"} {
			if r := findRequest(needs, resource); r != nil {
				r.Basis.Needed = max(r.Basis.Needed, stored.Figures[figure]["peak_pct"]/100*orZero(r.Requested))
			}
		}
		return needs, err
	})
}

// readNeeds does as little of scoring as it takes to measure some of a run's requests.
func (s *scorer) readNeeds(ctx context.Context, read needsRead) (_ []Request, err error) {
	s.report = &Report{}
	if read.memory {
		if _, err := s.memory(ctx); err != nil {
			return nil, err
		}
	}
	if read.cpus {
		if err := s.FindCores(ctx); err != nil {
			return nil, err
		}
		if _, err := s.cpu(ctx); err != nil {
			return nil, err
		}
	}
	if read.gpus {
		s.GPUs, err = quantity.JobGPUs(ctx, s.Source, s.Part)
		if err != nil {
			return nil, err
		}
	}
	return s.measureRequests(ctx)
}
