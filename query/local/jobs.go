package local

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

// jobFinder is a View that finds a job at less cost than a run with its scores.
type jobFinder interface {
	Job(ctx context.Context, reference string) (metric.Job, error)
}

// Job implements query.Service.
func (l Service) Job(ctx context.Context, reference string) (metric.Job, error) {
	if finder, can := l.View.(jobFinder); can {
		return finder.Job(ctx, reference)
	}
	run, err := l.View.Run(ctx, reference)
	return run.Job, err
}

// Jobs implements query.Service. It holds about twice Offset+Limit runs at most.
// Scores that are not stored are computed: for the page alone, unless the
// query selects or sorts by them.
func (l Service) Jobs(ctx context.Context, q query.JobQuery) (query.JobList, error) {
	return l.jobs(ctx, q, true)
}

func (l Service) jobs(ctx context.Context, q query.JobQuery, takeStored bool) (query.JobList, error) {
	if err := q.Check(); err != nil {
		return query.JobList{}, err
	}
	list := &jobList{Service: l, q: q, takeStored: takeStored, arrivals: l.arrivals(), hung: sync.OnceValue(l.hungRuns)}
	list.page.Jobs, list.q.Damaged = []query.ListedJob{}, list.page.Damage.Add
	list.needsScores = q.Finding != "" || query.IsFigure(q.Sort)
	// Runs come sorted by start, so a page in that order need not read them all.
	list.inOrder = q.Limit > 0 && cmp.Or(q.Sort, "start") == "start"
	for row, err := range list.rows(ctx) {
		if err != nil {
			return list.page, err
		}
		list.consider(ctx, row)
		if list.page.More {
			break
		}
	}
	err := list.fillPage(ctx)
	return list.page, cmp.Or(err, ctx.Err())
}

// hungRuns returns those that the store's root has found, by ID.
func (l Service) hungRuns() (hung map[string]query.HungRun) {
	if l.Dir != "" {
		_ = disk.ReadState(disk.OS(l.Dir), query.HangsFile, &hung) // the root reports its damage, and writes it anew
	}
	return hung
}

// candidate is a run that may come to be on the page.
type candidate struct {
	query.ListedJob
	run        *store.Run
	stored     json.RawMessage
	skipScores bool
	// uncompared is the run, for as long as its findings may still describe runs that are not Comparable.
	uncompared *metric.Job
	// unsettled is the run, if it is provisional.
	unsettled *metric.Job
}

// withholdPremature must follow whatever makes the suggestions anew.
func (c *candidate) withholdPremature() {
	if c.unsettled != nil && c.Scores != nil {
		c.Scores.WithholdPremature(c.unsettled)
	}
}

// compareAnew leaves a run unscored if it cannot be compared with just the Comparable ones.
func (l Service) compareAnew(ctx context.Context, c *candidate, damage *query.Damage) {
	if c.Scores == nil || c.uncompared == nil {
		return
	}
	if err := l.baseline().CorrectDigest(l.cache.In(ctx), *c.uncompared, c.Scores); err != nil {
		damage.Add(err)
		c.Scores, c.skipScores = nil, true
	}
	c.uncompared = nil
	c.withholdPremature()
}

// findScores gives scores to the candidates that should have them.
func (l Service) findScores(ctx context.Context, candidates []*candidate, damage *query.Damage) {
	var unscored []*candidate
	for _, c := range candidates {
		if c.Scores != nil || c.skipScores {
			continue
		}
		c.Scores = parseDigest(c.stored)
		if c.Scores == nil {
			unscored = append(unscored, c)
		}
		c.withholdPremature()
	}
	slices.SortStableFunc(unscored, func(a, b *candidate) int { return cmp.Compare(a.Start, b.Start) })
	runs := make([]*store.Run, len(unscored))
	for i, c := range unscored {
		runs[i] = c.run
	}
	for i, digest := range l.scoreListed(ctx, runs, false, damage) {
		c := unscored[i]
		c.Scores, c.skipScores = digest, digest == nil
		c.withholdPremature()
	}
}

// parseDigest returns nil if there is none that can be read.
func parseDigest(stored json.RawMessage) *score.Digest {
	digest := &score.Digest{}
	if stored == nil || fastjson.Unmarshal(stored, digest) != nil {
		return nil
	}
	return digest
}

// isShown reports whether a run belongs in lists and totals. One whose owner was lost
// with a damaged record does not, as it would pass for a job of nobody's.
func isShown(job *metric.Job, visible func(*metric.Job) bool) bool {
	ownerLost := job.Damaged && job.User == "" && job.UID == ""
	return !ownerLost && (visible == nil || visible(job))
}
