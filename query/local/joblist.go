package local

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// countedBeyond returns how many runs after its page a list by start counts.
func countedBeyond(q *query.JobQuery) int {
	if q.NoTotal {
		return 1
	}
	return 1000
}

// jobList is one call of Jobs.
type jobList struct {
	Service
	q                    query.JobQuery
	arrivals             query.Arrivals
	hung                 func() map[string]query.HungRun
	needsScores, inOrder bool
	takeStored           bool

	page    query.JobList
	hidSome bool
	// waiting are the runs from one that must be scored to be ranked. Such runs are scored together.
	waiting []waitingRun
	best    []ranked
	// bar is the rank that a run must beat, once the page and those before it are full.
	bar *rank
}

// rank is a run's place in a list.
type rank struct {
	// key is NaN if it is unknown.
	key float64
	// number is its place in the order of starts, which settles ties.
	number int
}

// ranked is a run that has passed the filters. Its candidate is nil if it was only a row of the run table.
type ranked struct {
	rank
	id    string
	start metric.Time
	*candidate
}

type waitingRun struct {
	ranked
	// hasFinding is for a row of the run table.
	hasFinding bool
}

// The figures that a list asks of the run table.
const (
	keyColumn = iota
	scoredColumn
	findingColumn
)

func (l *jobList) isLatestFirst() bool { return l.inOrder && l.q.Descending }

// rows takes the run table where few of the runs that are read will be on the page.
func (l *jobList) rows(ctx context.Context) iter.Seq2[*store.RunRow, error] {
	q := &l.q
	keepsFew := q.Limit > 0 && !l.inOrder || q.Finding != "" || q.AtLeast != nil || q.AtMost != nil
	switch {
	case l.isLatestFirst():
		return store.WholeRows(store.LatestFirst(ctx, l.View.Runs, q.JobQuery))
	case !keepsFew || l.Comparable != nil && findings.DependsOnEarlierRuns(q.Finding):
		return store.WholeRows(l.keptList.list(ctx, l.View, q.JobQuery))
	}
	columns := store.RunColumns{Fields: visibleFields(q.Visible), Figures: []string{cmp.Or(q.Sort, "start")}, Version: tableVersion()}
	if l.needsScores {
		columns.Figures = append(columns.Figures, scoredFigure, findingFigure+q.Finding)
		columns.NeedsWhole = func(row *store.RunRow) bool {
			return math.IsNaN(row.Figures[scoredColumn]) || !l.arrivals.LongAgo(row.Job.End)
		}
	}
	return store.RunRows(ctx, l.View, q.JobQuery, columns)
}

// consider takes the next run.
func (l *jobList) consider(ctx context.Context, row *store.RunRow) {
	if !isShown(row.Job, l.q.Visible) {
		l.hidSome = true
		return
	}
	w := waitingRun{ranked: ranked{id: row.Job.ID, start: row.Job.Start}}
	if row.Run == nil {
		w.key, w.hasFinding = row.Figures[keyColumn], l.q.Finding != "" && row.Figures[findingColumn] == 1
	} else {
		w.candidate = l.newCandidate(new(*row.Run))
	}
	if len(l.waiting) == 0 && (w.candidate == nil || !l.needsScores) {
		l.admit(ctx, &w)
		return
	}
	l.waiting = append(l.waiting, w)
	// A list in order may end early, and so scores fewer runs ahead.
	if first := l.waiting[0]; first.skipScores || first.stored != nil || len(l.waiting) == unscoredAtOnce || l.inOrder && len(l.waiting) >= countedBeyond(&l.q) {
		l.admitWaiting(ctx)
	}
}

func (l *jobList) admitWaiting(ctx context.Context) {
	var candidates []*candidate
	for _, w := range l.waiting {
		if w.candidate != nil {
			candidates = append(candidates, w.candidate)
		}
	}
	l.findScores(ctx, candidates, &l.page.Damage)
	for i := range l.waiting {
		l.admit(ctx, &l.waiting[i])
	}
	l.waiting = l.waiting[:0]
}

// admit counts a run if it is selected, and keeps it if it may come to be on the page.
func (l *jobList) admit(ctx context.Context, w *waitingRun) {
	q, r := &l.q, w.ranked
	r.number = l.page.Total
	hasFinding := q.Finding == "" || w.hasFinding
	if r.candidate != nil {
		if findings.DependsOnEarlierRuns(q.Finding) {
			l.compareAnew(ctx, r.candidate, &l.page.Damage)
		}
		r.key = orNaN(q.SortKey(&r.run.Job, r.Scores))
		hasFinding = hasFinding || r.Scores != nil && slices.Contains(r.Scores.Findings, q.Finding)
	}
	// An unknown key is within no bound.
	withinBounds := (q.AtLeast == nil || r.key >= *q.AtLeast) && (q.AtMost == nil || r.key <= *q.AtMost)
	if !hasFinding || !withinBounds {
		return
	}
	l.page.More = l.inOrder && l.page.Total == q.Offset+q.Limit+countedBeyond(&l.q)
	if l.page.More {
		return
	}
	l.page.Total++
	if l.isLatestFirst() {
		r.number = -r.number
	}
	if l.bar != nil && r.compare(*l.bar, q.Descending) > 0 {
		return
	}
	l.best = append(l.best, r)
	if q.Limit > 0 && len(l.best) >= 2*(q.Offset+q.Limit) {
		l.keepBest()
		l.bar = new(l.best[len(l.best)-1].rank)
	}
}

func (l *jobList) newCandidate(run *store.Run) *candidate {
	c := &candidate{ListedJob: query.ListedJob{JobSummary: score.Summarize(run.Job)}, run: run}
	c.Provisional = l.arrivals.Provisional(&run.Job)
	if c.Provisional {
		c.unsettled = &run.Job
	}
	if run.Running && l.hung()[run.ID].Is(&run.Job) {
		c.HungSince = new(l.hung()[run.ID].Since)
	}
	c.skipScores = run.Running && l.q.Running == nil || l.q.NoScores && !l.needsScores
	if l.takeStored && !c.skipScores && !l.arrivals.ScoredTooSoon(run) {
		c.stored = storedscore.Listed(run)
	}
	if l.Comparable != nil {
		c.uncompared = &run.Job
	}
	return c
}

func (l *jobList) keepBest() {
	slices.SortFunc(l.best, func(a, b ranked) int { return a.compare(b.rank, l.q.Descending) })
	if l.q.Limit > 0 {
		l.best = l.best[:min(len(l.best), l.q.Offset+l.q.Limit)]
	}
}

// hasEveryRun reports whether the runs that have been kept are all that the view has.
func (l *jobList) hasEveryRun() bool {
	q := &l.q
	selectsAll := len(q.Filters()) == 0 && q.Job == "" && len(q.Exactly) == 0 && q.From == 0 && q.To == 0
	return selectsAll && q.Limit == 0 && !l.needsScores && !l.hidSome && len(l.page.Damage) == 0
}

func (l *jobList) fillPage(ctx context.Context) error {
	l.admitWaiting(ctx)
	if l.hasEveryRun() {
		for _, r := range l.best {
			l.allRuns = append(l.allRuns, r.run)
		}
	}
	l.keepBest()
	shown := l.best[min(l.q.Offset, len(l.best)):]
	if err := l.readWhole(ctx, shown); err != nil {
		return err
	}
	var candidates []*candidate
	for _, r := range shown {
		// Without one, its records are damaged, and the page says so.
		if r.candidate != nil {
			candidates = append(candidates, r.candidate)
		}
	}
	l.findScores(ctx, candidates, &l.page.Damage)
	l.page.Jobs = slices.Grow(l.page.Jobs, len(candidates))
	for _, c := range candidates {
		l.compareAnew(ctx, c, &l.page.Damage)
		l.page.Jobs = append(l.page.Jobs, c.ListedJob)
	}
	return nil
}

// readWhole gives candidates to the runs that lack them. An ID and a start tell a row of the run table from all other runs.
func (l *jobList) readWhole(ctx context.Context, shown []ranked) error {
	type key struct {
		id    string
		start metric.Time
	}
	q, lacking := store.JobQuery{Damaged: l.q.Damaged}, map[key]*ranked{}
	for i := range shown {
		if r := &shown[i]; r.candidate == nil {
			q.Exactly, lacking[key{r.id, r.start}] = append(q.Exactly, r.id), r
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	for run, err := range l.View.Runs(ctx, q) {
		if err != nil {
			return err
		}
		if r := lacking[key{run.ID, run.Start}]; r != nil && isShown(&run.Job, l.q.Visible) {
			r.candidate = l.newCandidate(&run)
		}
	}
	return nil
}

// compare puts unknown keys last in either direction.
func (a rank) compare(b rank, descending bool) int {
	switch aUnknown, bUnknown := math.IsNaN(a.key), math.IsNaN(b.key); {
	case aUnknown && !bUnknown:
		return 1
	case !aUnknown && bUnknown:
		return -1
	case descending:
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.number, b.number))
}
