package plots

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query"
	"strobe/store"
)

// What one plot may take. Past maxCells, columns get wider; past the others, it is refused.
const (
	maxMembers = 1 << 16
	maxCells   = 1_500_000
	maxValues  = 300_000_000
)

var errTooManyValues = query.Refuse(query.ErrTooLarge, "this plot would read more than %d million values; choose a shorter period or fewer nodes", maxValues/1_000_000)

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
	gpus  map[string]quantity.GPUs
	// known are the nodes that there should be, and expected about how many there are.
	known    []string
	expected int
	// stored has those, and all others that have rows.
	stored []string
	// cuts are the names at which the nodes are shared among scans.
	cuts []string
	// noLows leaves the tracks without their low.
	extremes, noLows bool
	// capacity asks for that of the tracks.
	capacity bool
	// orMeans lets a window's mean stand in for extremes that are unknown, in a picture that does not call them that.
	orMeans bool
	// byJob gives a file server a track for each job, named SERVER/JOB.
	byJob bool
}

// rows returns the query, but for its set and columns.
func (r reading) rows(step metric.Time) store.Query {
	return store.Query{Nodes: r.nodes, From: r.From, To: r.To, Margin: 1, Resolution: step.Sub(0), NoLows: r.noLows}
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
func (d dataset) read(ctx context.Context, q quantity.Quantity, r reading) (*field, error) {
	if r.job == nil {
		q = q.OfNodes()
	} else {
		q = q.ForJob(r.job, "").OnGPUs(r.gpus)
	}
	q = q.In(d.rows)
	if len(r.nodes) == 0 {
		names, err := d.NodeNames(ctx, query.NodeNamesQuery{})
		if err != nil {
			return nil, err
		}
		r.stored = slices.Concat(r.known, names.Reporting, names.Retired)
		slices.Sort(r.stored)
		r.stored = slices.Compact(r.stored)
	}
	r.expected = max(len(r.known), len(r.nodes), 1)
	var interval, least metric.Time
	for {
		if r.expected > maxMembers {
			return nil, query.Refuse(query.ErrTooLarge, "a plot can have %d nodes; select some of them", maxMembers)
		}
		wanted := max(least, roundStep(r.Period, min(r.columns, maxCells/r.expected)))
		attempt := reader{reading: r, wanted: wanted, field: &field{tracks: map[string]*track{}, noLows: r.noLows}, values: new(atomic.Int64), members: new(atomic.Int64)}
		if interval > 0 {
			attempt.fit(interval)
		}
		err := attempt.readInShares(ctx, d, q)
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

// readInShares shares the nodes among several scans, each with a field of its own.
func (r *reader) readInShares(ctx context.Context, d dataset, q quantity.Quantity) error {
	var shares []*reader
	var tasks []parallel.Task
	bounds := slices.Concat([]string{""}, r.cuts, []string{""})
	for i := range len(bounds) - 1 {
		share, rows := new(*r), r.rows(r.wanted)
		share.field = &field{grid: r.field.grid, tracks: map[string]*track{}, noLows: r.noLows}
		rows.FromNode, rows.BeforeNode = bounds[i], bounds[i+1]
		shares = append(shares, share)
		tasks = append(tasks, func(ctx context.Context) error { return share.scan(ctx, d, q, rows) })
	}
	if err := parallel.Run(ctx, atOnce, tasks...); err != nil {
		return err
	}
	for _, share := range shares {
		if !r.field.absorb(share.field) {
			return regrid{interval: min(r.field.step, share.field.step)}
		}
	}
	return nil
}

func (r *reader) scan(ctx context.Context, d dataset, q quantity.Quantity, rows store.Query) error {
	values := quantity.Reader{Data: d.rowsToDraw(r.job, r.wanted), Rows: rows, Extremes: r.extremes, Capacity: r.capacity, Expected: r.stored}
	if r.byJob {
		values.Group = func(s *metric.Series) string {
			_, _, job := metric.SplitLustreJob(s.Instance)
			return "/" + job
		}
	}
	values.Admit = func(source *quantity.Source, s *metric.Series, interval metric.Time) error {
		instance := s.Instance
		if source.Scope == quantity.OfServer {
			instance, _, _ = metric.SplitLustreJob(instance)
		}
		r.field.noteInstance(instance)
		err := r.admit(s, interval) // it may lay out the grid, which holds the interval
		r.field.noteInterval(seconds(interval))
		return err
	}
	values.Emit = func(source *quantity.Source, stretch *quantity.Stretch) bool {
		before := len(r.field.tracks)
		for i := 0; r.orMeans && i < len(stretch.Points); i++ {
			stretch.Points[i].Averaged = false
		}
		painted := r.field.paint(stretch.Node+stretch.Group, stretch.Points, r.bounds())
		r.members.Add(int64(len(r.field.tracks) - before))
		r.field.reduced = r.field.reduced || painted && source.IsReduced()
		return painted
	}
	return values.Read(ctx, q)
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
			return errTooManyValues
		}
	}
	if r.field.step == 0 {
		r.fit(interval)
	}
	switch members := int(r.members.Load()); {
	case r.values.Add(int64(s.Len()*len(s.Columns))) > maxValues:
		return errTooManyValues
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
