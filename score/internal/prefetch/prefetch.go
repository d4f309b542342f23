// Package prefetch reads each set once for a small job, or for many. Scoring one takes dozens of scans of
// a few rows each, and a scan spends far more on finding its files than on those rows.
package prefetch

import (
	"context"
	"iter"
	"math/bits"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/store"
)

// mostBytes bounds the rows that a View holds.
const mostBytes = 16 << 20

// View is another view, which answers scans of some jobs' nodes from memory. Its scans give the same rows.
type View struct {
	store.View
	// nodes and names are those of the jobs, and are sorted.
	nodes, names []string
	period       metric.Period
	sets         []string
	ofSeveral    bool
	habits       *Habits

	mu    sync.Mutex
	kinds map[kind]*demand
	bytes int
}

// kind is what scans must have in common to share their rows.
type kind struct {
	set       string
	instances instances
	// far is for a scan that reaches beyond the time of all jobs, such as a search for the latest row before a job.
	far bool
	// onlyEnergy is for a scan with no other column. For most roles, a view gives it fewer rows than other scans, at a longer interval.
	onlyEnergy bool
	// ofSeveral is for the View of several jobs, in which even a scan that each job makes once is repeated.
	ofSeveral bool
}

type instances int

const (
	allInstances instances = iota
	jobInstances
	namedInstances
)

// demand is what the scans of a kind have asked for.
type demand struct {
	// period covers all that missed.
	period metric.Period
	misses uint
	rows   *rows
	// failed means that the rows cannot be held, and that each scan goes to the store.
	failed bool
}

// New returns the View for some jobs.
func New(view store.View, jobs []*metric.Job, habits *Habits) *View {
	v := &View{View: view, sets: view.Sets(), ofSeveral: len(jobs) > 1, habits: habits, kinds: map[kind]*demand{}}
	for _, job := range jobs {
		for i := range job.Spans {
			v.nodes = append(v.nodes, job.Spans[i].Node)
		}
		v.names = append(append(v.names, job.ID), job.Aliases...)
		v.period = v.period.Widen(metric.Period{From: job.Start, To: job.End})
	}
	slices.Sort(v.nodes)
	slices.Sort(v.names)
	v.nodes, v.names = slices.Compact(v.nodes), slices.Compact(v.names)
	return v
}

// Sets implements store.View. The list must not be changed.
func (v *View) Sets() []string { return slices.Clip(v.sets) }

// Scan implements store.View.
func (v *View) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return func(yield func(*metric.Series, error) bool) {
		if held := v.rowsFor(ctx, &q); held != nil {
			held.scan(&q, yield)
			return
		}
		v.View.Scan(ctx, q)(yield)
	}
}

// rowsFor returns rows that include those of a query, or nil.
func (v *View) rowsFor(ctx context.Context, q *store.Query) *rows {
	isPlain := q.Window() == 0 && !q.RawOnly && q.FromNode == "" && q.BeforeNode == "" && q.From > 0 && q.To > 0
	if !isPlain || len(q.Metrics) == 0 || len(q.Nodes) == 0 || !hasAll(v.nodes, q.Nodes) || v.Schema(q.Set) == nil {
		return nil
	}
	k := v.kindOf(q)
	// Such a scan is of an earlier run. To cover it would take the rows of all nodes from then on, or of other jobs.
	if q.To < v.period.From.Add(-near) || k.instances == namedInstances && (q.Set == jobset.Jobs.Set || q.Set == jobset.Steps.Set) {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	d := v.kinds[k]
	switch {
	case d == nil:
		// A grid of ticks begins at the one before its job.
		const longestTick = 10 * time.Second
		d = &demand{period: metric.Period{From: max(1, v.period.From.Add(-longestTick)), To: v.period.To}}
		v.kinds[k] = d
	case d.rows != nil && d.rows.covers(q):
		return d.rows
	case d.failed:
		return nil
	}
	v.widen(&d.period, q)
	d.misses++
	wanted := v.habits.note(k, q, d.misses > 1)
	// Scans that keep asking for more have their rows read ever more seldom.
	if !wanted.repeats || bits.OnesCount(d.misses) > 1 {
		return nil
	}
	all := store.Query{
		Set: k.set, Metrics: wanted.metrics, Nodes: v.nodes, Instances: wanted.instances,
		From: d.period.From, To: d.period.To, Margin: wanted.margin,
	}
	if k.instances == jobInstances {
		all.Instances = v.names
	}
	if d.rows != nil {
		v.bytes -= d.rows.bytes
	}
	d.rows = readRows(ctx, v.View, all, mostBytes-v.bytes)
	d.failed = d.rows == nil
	if d.rows != nil {
		v.bytes += d.rows.bytes
	}
	return d.rows
}

// near is how far outside the jobs' time a scan may begin or end for the sake of whole ticks.
const near = time.Minute

func (v *View) kindOf(q *store.Query) kind {
	k := kind{
		set: q.Set, instances: namedInstances, ofSeveral: v.ofSeveral,
		far:        q.From < v.period.From.Add(-near) || q.To > v.period.To.Add(near),
		onlyEnergy: areAllEnergy(v.Schema(q.Set), q.Metrics),
	}
	switch {
	case len(q.Instances) == 0:
		k.instances = allInstances
	case hasAll(v.names, q.Instances):
		k.instances = jobInstances
	}
	return k
}

func areAllEnergy(schema *metric.Schema, columns []string) bool {
	for _, name := range columns {
		i := schema.Index(name)
		if i < 0 || !schema.IsEnergy(schema.Metrics[i]) {
			return false
		}
	}
	return true
}

// widen makes a period cover a query's.
func (v *View) widen(all *metric.Period, q *store.Query) {
	// Another job will reach as far from its own start or end.
	length := v.period.To - v.period.From
	if q.From < all.From.Add(-near) {
		all.From = max(1, q.From-length)
	}
	if q.To > all.To.Add(near) {
		all.To = min(metric.MaxTime, q.To+length)
	}
	all.From, all.To = min(all.From, q.From), max(all.To, q.To)
}

func hasAll(sorted, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	})
}
