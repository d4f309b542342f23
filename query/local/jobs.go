package local

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
)

// Job implements query.Service.
func (l Service) Job(ctx context.Context, reference string) (metric.Job, error) {
	run, err := l.View.Run(ctx, reference)
	return run.Job, err
}

// Jobs implements query.Service. It holds about twice Offset+Limit runs at most.
// Scores that are not stored are computed: for the page alone, unless the
// query selects or sorts by them.
func (l Service) Jobs(ctx context.Context, q query.JobQuery) (query.JobList, error) {
	if err := q.Check(); err != nil {
		return query.JobList{}, err
	}
	list := &jobList{Service: l, q: q, arrivals: l.arrivals(), hung: sync.OnceValue(l.hungRuns)}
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
	if err := l.baseline().CorrectDigest(l.needs.In(ctx), *c.uncompared, c.Scores); err != nil {
		damage.Add(err)
		c.Scores, c.skipScores = nil, true
	}
	c.uncompared = nil
	c.withholdPremature()
}

func (l Service) findScores(ctx context.Context, c *candidate, damage *query.Damage) {
	if c.Scores == nil && !c.skipScores {
		// Rows that cannot be read must not hide the other runs.
		scores, err := l.digest(ctx, c.Reference(), c.stored)
		damage.Add(err)
		c.Scores = scores
		c.skipScores = c.Scores == nil
		c.withholdPremature()
	}
}

// digest returns the stored one, or else a new one.
func (l Service) digest(ctx context.Context, reference string, stored json.RawMessage) (*score.Digest, error) {
	digest := &score.Digest{}
	if stored != nil && json.Unmarshal(stored, digest) == nil {
		return digest, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	report, err := l.scoreRun(ctx, reference, score.Part{})
	if err != nil {
		return nil, err
	}
	return new(report.Digest()), nil
}

// isShown reports whether a run belongs in lists and totals. One whose owner was lost
// with a damaged record does not, as it would pass for a job of nobody's.
func isShown(job *metric.Job, visible func(*metric.Job) bool) bool {
	ownerLost := job.Damaged && job.User == "" && job.UID == ""
	return !ownerLost && (visible == nil || visible(job))
}
