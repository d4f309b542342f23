package plots

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/query"
	"strobe/store"
)

// What one plot may take. Past maxCells, columns get wider; past the others, it is refused.
const (
	maxMembers = 1 << 16
	maxCells   = 1_500_000
	maxValues  = 300_000_000
)

// Rather than read more than maxRawValues, a plot takes the finest roll-ups, if
// that leaves it fewestWindows columns.
const (
	maxRawValues  = 20_000_000
	finestWindow  = metric.Time(60e6)
	fewestWindows = 15
)

// maxInstances is how many are offered to choose from.
const maxInstances = 32

// reading says which rows to make a field of.
type reading struct {
	query.Period
	// columns is how many are wanted at most.
	columns int
	// nodes selects some. job narrows to a run, and prefers its own rows to its nodes'.
	nodes []string
	job   *metric.Job
	// expected is about how many nodes there are, where that is known.
	expected int
	// cuts are the names at which the nodes are shared among scans.
	cuts []string
	// noLows makes the tracks' low meaningless.
	extremes, noLows bool
	// byJob gives a file server a track for each job, named SERVER/JOB.
	byJob bool
}

func (r reading) query(set string, columns []string, step metric.Time) query.RowQuery {
	q := query.RowQuery{Query: store.Query{
		Set: set, Metrics: columns, Nodes: r.nodes, From: r.From, To: r.To, Margin: 1, Resolution: duration(step), Extremes: r.extremes,
	}}
	if r.job != nil {
		q.Job = r.job.Reference()
	}
	return q
}

func (r reading) bounds() query.Period {
	if r.job == nil {
		return query.Period{To: metric.MaxTime}
	}
	return query.Period{From: r.job.Start, To: r.job.End}
}

// regrid ends a scan that has found its grid to be unfit.
type regrid struct {
	interval, step metric.Time
	members        int
}

func (regrid) Error() string { return "the grid does not suit the rows" }

// reader is one attempt to fill a field.
type reader struct {
	reading
	field *field
	// wanted is the step that the picture needs. The grid's is longer if the rows are.
	wanted metric.Time
	// All scans count toward these.
	values, members *atomic.Int64
}

// read returns a field that has a track for each node with data.
func (d dataset) read(ctx context.Context, q Quantity, r reading) (*field, error) {
	r.expected = max(r.expected, len(r.nodes), 1)
	var interval, least metric.Time
	for {
		if r.expected > maxMembers {
			return nil, query.Refuse(query.ErrTooLarge, "a plot can have %d nodes; select some of them", maxMembers)
		}
		wanted := max(least, roundStep(r.Period, min(r.columns, maxCells/r.expected)))
		attempt := reader{reading: r, wanted: wanted, field: &field{tracks: map[string]*track{}}, values: new(atomic.Int64), members: new(atomic.Int64)}
		if interval > 0 {
			attempt.fit(interval)
		}
		err := attempt.readSources(ctx, d, q)
		again, ok := errors.AsType[regrid](err)
		if !ok {
			if attempt.field.step == 0 {
				attempt.fit(0)
			}
			return attempt.field, err
		}
		interval, least, r.expected = again.interval, max(least, again.step), max(r.expected, again.members)
	}
}

// fit lays out a grid whose columns hold a whole number of ticks.
func (r *reader) fit(interval metric.Time) {
	r.field.grid = newGrid(r.Period, roundUp(r.wanted, max(interval, 1)))
}

// readSources gives each node the first source that has anything for it.
func (r *reader) readSources(ctx context.Context, d dataset, q Quantity) error {
	answered := map[string]bool{}
	for _, s := range q.sources {
		nodes := slices.DeleteFunc(slices.Clone(r.nodes), func(node string) bool { return r.field.tracks[node] != nil })
		// With no list of nodes, a second pass over a set would read all of it again.
		if s.own && r.job == nil || len(r.nodes) > 0 && len(nodes) == 0 || len(r.nodes) == 0 && answered[s.set] {
			continue
		}
		before := len(r.field.tracks)
		if err := r.readSource(ctx, d, s, nodes, q.Intensive); err != nil {
			return err
		}
		answered[s.set] = answered[s.set] || len(r.field.tracks) > before
	}
	return nil
}

// readSource shares the nodes among several scans, each with a field of its own.
func (r *reader) readSource(ctx context.Context, d dataset, s source, nodes []string, intensive bool) error {
	columns := make([]string, len(s.terms))
	for i, t := range s.terms {
		columns[i] = t.column
	}
	rows := r.query(s.set, columns, r.wanted)
	rows.Nodes, rows.Instances = nodes, s.instances
	if s.own {
		rows.Instances = append([]string{r.job.ID}, r.job.Aliases...)
	}
	// The highest value of a difference comes from the lowest of what is subtracted.
	rows.NoLows = r.noLows && !slices.ContainsFunc(s.terms, func(t term) bool { return t.weight < 0 })

	var parts []*reader
	var tasks []parallel.Task
	bounds := slices.Concat([]string{""}, r.cuts, []string{""})
	for i := range len(bounds) - 1 {
		part, rows := new(*r), rows
		part.field, rows.FromNode, rows.BeforeNode = &field{grid: r.field.grid, tracks: map[string]*track{}}, bounds[i], bounds[i+1]
		parts = append(parts, part)
		tasks = append(tasks, func(ctx context.Context) error {
			return part.scan(d.Scan(ctx, rows), s, r.field.tracks, intensive)
		})
	}
	if err := parallel.Run(ctx, atOnce, tasks...); err != nil {
		return err
	}
	for _, part := range parts {
		if !r.field.absorb(part.field) {
			return regrid{interval: min(r.field.step, part.field.step)}
		}
	}
	return nil
}

// scan passes over the nodes that are taken.
func (r *reader) scan(rows iter.Seq2[*metric.Series, error], s source, taken map[string]*track, intensive bool) error {
	b, gpus := newBinner(r.field, r.bounds(), intensive), newOwnGPUs(r.job)
	for series, err := range rows {
		if err != nil {
			return err
		}
		if series.Len() == 0 || taken[series.Node] != nil || s.accept != nil && !s.accept(series.Instance) || s.numbered && !gpus.has(series) {
			continue
		}
		member, instance := series.Node, series.Instance
		if s.set == lustreJobs {
			var job string
			instance, _, job = parseTarget(instance)
			if r.byJob {
				member += "/" + job
			}
		}
		r.field.noteInstance(instance)
		interval := b.stream(series).interval(series)
		if err := r.admit(series, interval); err != nil {
			return err
		}
		before := len(r.field.tracks)
		b.add(member, series, 0, s.terms, interval)
		r.members.Add(int64(len(r.field.tracks) - before))
	}
	b.flush()
	return nil
}

// admit checks a series against the grid and the limits.
func (r *reader) admit(s *metric.Series, interval metric.Time) error {
	if r.values.Load() == 0 && s.Interval > 0 {
		// The first series tells how much is to come, so a refusal need not wait for it.
		ticks := (min(r.To, metric.TimeOf(time.Now())) - max(r.From, s.Times[0])) / interval
		switch values := float64(ticks) * float64(r.expected*len(s.Columns)); {
		case values > maxRawValues && r.wanted < finestWindow && r.To-r.From >= fewestWindows*finestWindow:
			return regrid{step: finestWindow}
		case values > 4*maxValues:
			return errTooManyValues()
		}
	}
	if r.field.step == 0 {
		r.fit(interval)
	}
	switch members := int(r.members.Load()); {
	case r.values.Add(int64(s.Len()*len(s.Columns))) > maxValues:
		return errTooManyValues()
	case interval > 0 && 2*roundUp(r.wanted, interval) <= r.field.step:
		return regrid{interval: interval}
	case members > maxMembers || members > r.expected && members*r.field.Columns > 2*maxCells:
		return regrid{members: max(members, min(4*members, maxMembers))}
	}
	return nil
}

// cutsOf returns the names at which to share many nodes among the cores.
func cutsOf(nodes []string) (cuts []string) {
	const fewestEach = 250
	parts := min(runtime.GOMAXPROCS(0), atOnce, len(nodes)/fewestEach)
	nodes = slices.Sorted(slices.Values(nodes))
	for i := 1; i < parts; i++ {
		cuts = append(cuts, nodes[i*len(nodes)/parts])
	}
	return cuts
}

func errTooManyValues() error {
	return query.Refuse(query.ErrTooLarge, "this plot would read more than %d million values; choose a shorter period or fewer nodes", maxValues/1_000_000)
}
