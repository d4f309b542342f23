package local

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

// unscoredAtOnce is how many runs with no stored scores a list lets wait, to score them together.
const unscoredAtOnce = 20_000

// scoreListed returns the digests of listed runs that have no stored one, in a store that no root has
// scored, for instance. It is quickest for runs that are sorted by start. A run that cannot be scored gets
// nil. With totalsOnly, digests may lack their findings and requests.
func (l Service) scoreListed(ctx context.Context, runs []*store.Run, totalsOnly bool, damage *query.Damage) []*score.Digest {
	// Fewer runs are not worth a look at their whole period.
	const fewest = 16
	if len(runs) == 0 {
		return nil
	}
	digests := make([]*score.Digest, len(runs))
	unmeasured := make([]bool, len(runs))
	if len(runs) >= fewest && l.Comparable == nil {
		l.findUnmeasured(ctx, runs, unmeasured)
	}
	// Earlier runs are kept only for as long as these are scored.
	l.cache = &score.Cache{}
	ctx = l.cache.In(ctx)
	areWhole := sync.OnceValue(func() bool { return len(runs) >= fewest && l.takeHistory(ctx, runs) })
	totals := score.UnmeasuredTotals()
	order := scoringOrder(runs, unmeasured)
	ordered := make([]*store.Run, len(runs))
	for place, i := range order {
		ordered[place] = runs[i]
	}
	for place, view := range score.Batch(ctx, l.View, ordered) {
		var err error
		i := order[place]
		switch run := runs[i]; {
		case ctx.Err() != nil:
			return digests
		case unmeasured[i] && totalsOnly && run.Scored == nil:
			digests[i] = &totals
		case !isWholeOnceMarked(run) || !areWhole():
			digests[i], err = l.in(view).digestOfReference(ctx, run.Reference())
		case unmeasured[i]:
			digests[i], err = l.unmeasuredDigest(ctx, run)
		default:
			digests[i], err = l.in(view).digestOfRun(ctx, run)
		}
		// Rows that cannot be read must not hide the other runs.
		damage.Add(err)
	}
	return digests
}

// scoringOrder puts runs that have no rows first, by owner and name. Much of their cost is in fetching
// their earlier runs from memory, and those of the run before are then still in the CPU's cache.
func scoringOrder(runs []*store.Run, unmeasured []bool) []int {
	var works [][]int
	var measured []int
	places := map[[2]string]int{}
	for i, run := range runs {
		if !unmeasured[i] {
			measured = append(measured, i)
			continue
		}
		key := [2]string{run.User, run.Name}
		if _, found := places[key]; !found {
			places[key], works = len(works), append(works, nil)
		}
		works[places[key]] = append(works[places[key]], i)
	}
	return append(slices.Concat(works...), measured...)
}

func (l Service) in(view store.View) Service {
	l.View = view
	return l
}

// isWholeOnceMarked reports whether a listed run lacks nothing of what View.Run gives, but for store.MarkShared.
func isWholeOnceMarked(run *store.Run) bool {
	return run.Scored == nil && len(run.SharedWith()) == 0 && (run.User != "" || run.UID != "")
}

func periodOf(runs []*store.Run) (period metric.Period) {
	for _, run := range runs {
		period = period.Widen(metric.Period{From: run.Start, To: run.End})
	}
	return period
}

// findUnmeasured marks runs from times of which the store has no rows, such as those imported from before it began.
func (l Service) findUnmeasured(ctx context.Context, runs []*store.Run, unmeasured []bool) {
	const fewest = 256
	found, err := score.HasRows(ctx, l.View, periodOf(runs))
	switch half := len(runs) / 2; {
	case err != nil: // scoring the runs will meet it
	case !found:
		for i := range unmeasured {
			unmeasured[i] = true
		}
	case half >= fewest:
		l.findUnmeasured(ctx, runs[:half], unmeasured[:half])
		l.findUnmeasured(ctx, runs[half:], unmeasured[half:])
	}
}

// takeHistory gives the cache all the runs that some are compared with, and marks where those shared their nodes.
// It reports false if it has not.
func (l Service) takeHistory(ctx context.Context, runs []*store.Run) bool {
	all, period := l.allRuns, metric.Period{To: metric.MaxTime}
	if all == nil {
		all, period = l.readHistory(ctx, runs)
	}
	if all == nil {
		return false
	}
	l.cache.Fill(period, all)
	store.MarkShared(runs, all)
	return true
}

// readHistory returns none if there are so many that each run had better look for its own.
func (l Service) readHistory(ctx context.Context, runs []*store.Run) (all []*store.Run, period metric.Period) {
	const mostForEach = 20
	period = periodOf(runs)
	for _, run := range runs {
		period.From = min(period.From, cmp.Or(run.Submit, run.Start.Truncate(24*time.Hour)))
	}
	period.From = max(0, period.From.Add(-score.Lookback))
	damaged := false
	for run, err := range l.View.Runs(ctx, store.JobQuery{From: period.From, To: period.To, Damaged: func(error) { damaged = true }}) {
		if err != nil || len(all) > mostForEach*len(runs) {
			return nil, period
		}
		all = append(all, &run)
	}
	if damaged {
		return nil, period
	}
	return all, period
}

func (l Service) unmeasuredDigest(ctx context.Context, run *store.Run) (*score.Digest, error) {
	if l.arrivals().Provisional(&run.Job) {
		return l.digestOfRun(ctx, run) // some advice is withheld from its report
	}
	digest, err := score.UnmeasuredDigest(ctx, l.View, &run.Job, l.Config)
	if err != nil {
		return nil, err
	}
	return &digest, nil
}

func (l Service) digestOfReference(ctx context.Context, reference string) (*score.Digest, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	return l.digestOfRun(ctx, &run)
}

func (l Service) digestOfRun(ctx context.Context, run *store.Run) (*score.Digest, error) {
	report, err := l.scoreWhole(ctx, run, score.Part{})
	if err != nil {
		return nil, err
	}
	return new(report.Digest()), nil
}
