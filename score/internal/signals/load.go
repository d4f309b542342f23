package signals

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/store"
)

// addend is one quantity of a signal, while it is read.
type addend struct {
	definition
	// sources are those that are still to be tried, and nodes those that have no row yet.
	sources []quantity.Source
	nodes   []string
	rows    map[rowKey]*resampler
	// ranks has those that were seen on each node, if the definition is perRank.
	ranks map[string]map[string]bool
}

type rowKey struct{ node, instance string }

func (a *addend) isDone() bool { return len(a.sources) == 0 || len(a.nodes) == 0 }

// sharesScanWith reports whether the next sources of both select the same rows.
func (a *addend) sharesScanWith(other *addend) bool {
	mine, theirs := &a.sources[0], &other.sources[0]
	return mine.Set == theirs.Set && slices.Equal(mine.Instances, theirs.Instances) && slices.Equal(a.nodes, other.nodes)
}

// Load reads those of the signals that the grid lacks. Signals of one set share a scan.
func (g *Grid) Load(ctx context.Context, signals ...Signal) error {
	job := g.reader.job
	bySignal := map[Signal][]*addend{}
	var pending []*addend
	for _, signal := range signals {
		if g.tables[signal] != nil || bySignal[signal] != nil || g.Len == 0 {
			continue
		}
		def := definitions()[signal]
		for _, q := range def.addends {
			sources := q.ForJob(job.Run, job.Step).OnGPUs(job.GPUs).In(job.Source).Sources
			a := &addend{definition: def, sources: sources, nodes: g.Nodes, rows: map[rowKey]*resampler{}, ranks: map[string]map[string]bool{}}
			bySignal[signal] = append(bySignal[signal], a)
			pending = append(pending, a)
		}
	}
	for {
		pending = slices.DeleteFunc(pending, (*addend).isDone)
		if len(pending) == 0 {
			break
		}
		set := pending[0].sources[0].Set
		if err := g.readNextSource(ctx, calc.Filter(pending, pending[0].sharesScanWith)); err != nil {
			return fmt.Errorf("reading set %s: %w", set, err)
		}
	}
	for signal, addends := range bySignal {
		g.tables[signal] = tableOf(addends)
	}
	return nil
}

// readNextSource tries the next source of addends that share a scan.
func (g *Grid) readNextSource(ctx context.Context, addends []*addend) error {
	job, source := g.reader.job, &addends[0].sources[0]
	// The rule for whose a row is costs time, and a node's own rows need it only if its clock was stepped.
	var byTime, byTag []string
	for _, node := range addends[0].nodes {
		stepped := slices.ContainsFunc(job.Spans[node], func(s metric.Span) bool { return s.ClockStepped })
		if stepped || isOwn(source) {
			byTag = append(byTag, node)
		} else {
			byTime = append(byTime, node)
		}
	}
	if err := g.scan(ctx, job.Source, byTime, addends); err != nil {
		return err
	}
	if err := g.scan(ctx, job.OwnRows(), byTag, addends); err != nil {
		return err
	}
	for _, a := range addends {
		g.finishSource(a)
	}
	return nil
}

// isOwn reports whether a source's rows say whose they are.
func isOwn(source *quantity.Source) bool { return source.IsOwn() || source.Set == appset.Schema.Set }

func (g *Grid) scan(ctx context.Context, data quantity.Data, nodes []string, addends []*addend) error {
	if len(nodes) == 0 {
		return nil
	}
	query := store.Query{Nodes: nodes, From: g.Start, To: g.Time(g.Len), Margin: quantity.Margin}
	if g.Step >= time.Minute {
		query.Resolution = g.Step
	}
	evaluators := make([]*quantity.Evaluator, len(addends))
	for i, a := range addends {
		evaluators[i] = g.newEvaluator(a)
		evaluators[i].Ask(&query, false)
	}
	for series, err := range data.Scan(ctx, query) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for i, a := range addends {
			_, selected := evaluators[i].Add(series)
			if selected && a.perRank {
				a.noteRank(series)
			}
			if len(a.rows)*g.Len > 4*MaxCells {
				return fmt.Errorf("%d series of %d ticks are too many to compare at once", len(a.rows), g.Len)
			}
		}
	}
	for _, e := range evaluators {
		e.Close()
	}
	return nil
}

func (g *Grid) newEvaluator(a *addend) *quantity.Evaluator {
	source := a.sources[0]
	source.Capacity = ""
	emit := func(stretch *quantity.Stretch) {
		key := rowKey{stretch.Node, stretch.Group}
		if a.rows[key] == nil {
			a.rows[key] = newResampler(g, Row{Node: key.node, Instance: key.instance, Set: source.Set}, source.Rate)
		}
		a.rows[key].add(stretch.Points)
	}
	return &quantity.Evaluator{Source: source, Group: a.group, Emit: emit}
}

func (a *addend) noteRank(series *metric.Series) {
	if a.ranks[series.Node] == nil {
		a.ranks[series.Node] = map[string]bool{}
	}
	a.ranks[series.Node][rankOf(series)] = true
}

// finishSource completes the rows that a source has given, and leaves the other nodes to the next.
func (g *Grid) finishSource(a *addend) {
	source := &a.sources[0]
	answered := map[string]bool{}
	for key, row := range a.rows {
		if _, isNew := slices.BinarySearch(a.nodes, key.node); !isNew {
			continue
		}
		row.flush()
		// A job's GPUs are its own, also on a shared node.
		ownGPU := g.reader.job.GPUs[source.Set].Numbers[key.node] != nil
		g.blank(&row.Row, a.ofAnyone || isOwn(source) || ownGPU)
		if !slices.ContainsFunc(row.Values, Known) {
			delete(a.rows, key)
			continue
		}
		answered[key.node] = true
		if a.perRank {
			for i := range row.Values {
				row.Values[i] /= float32(len(a.ranks[key.node]))
			}
		}
	}
	a.sources = a.sources[1:]
	a.nodes = calc.Filter(a.nodes, func(node string) bool { return !answered[node] })
}

// blank makes unknown the cells in which the job did not hold the row's node throughout, or was suspended.
func (g *Grid) blank(row *Row, keepShared bool) {
	blank := func(from, to metric.Time) {
		if from >= to {
			return
		}
		for i := g.Index(from); i < g.Len && g.Time(i) < to; i++ {
			row.Values[i] = Unknown()
		}
	}
	held := g.Start
	for _, span := range g.reader.job.Spans[row.Node] {
		if keepShared || !span.Shared {
			blank(held, span.From)
			held = max(held, span.To)
		}
	}
	blank(held, g.Time(g.Len))
	for i, isSuspended := range g.suspendedCells() {
		if isSuspended {
			row.Values[i] = Unknown()
		}
	}
}

// suspendedCells marks those of which the job was suspended for over a quarter. It is nil if the job never was.
func (g *Grid) suspendedCells() []bool {
	suspensions := g.reader.job.Part.Suspensions
	if g.suspended == nil && len(suspensions) > 0 {
		g.suspended = make([]bool, g.Len)
		for i := range g.suspended {
			g.suspended[i] = suspensions.Overlap(g.Time(i), g.Time(i+1)).Sub(0) > g.Step/4
		}
	}
	return g.suspended
}

// tableOf adds up a signal's addends. A cell is unknown only if all of them are.
func tableOf(addends []*addend) *Table {
	sums := map[rowKey]Row{}
	var intervals []metric.Time
	for _, a := range addends {
		for key, row := range a.rows {
			intervals = append(intervals, row.interval)
			sum, exists := sums[key]
			if !exists {
				sums[key] = row.Row
				continue
			}
			for i, v := range row.Values {
				if !Known(sum.Values[i]) {
					sum.Values[i] = v
				} else if Known(v) {
					sum.Values[i] += v
				}
			}
		}
	}
	t := &Table{}
	for _, row := range sums {
		t.Rows = append(t.Rows, row)
	}
	slices.SortFunc(t.Rows, func(a, b Row) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Instance, b.Instance)) })
	if len(intervals) > 0 {
		slices.Sort(intervals)
		t.Interval = intervals[len(intervals)/2].Sub(0)
	}
	return t
}
