package usage

import (
	"context"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store"
)

// vagueness is how far a node's rows may lie within the bounds that the store gives for them, which may be whole days.
const vagueness = 24 * time.Hour

// fleet is what is known of the nodes, from one month to the next.
type fleet struct {
	nodes map[string]*node
	// chosen are those that the query names, sorted, or nil for all.
	chosen []string
}

type node struct {
	// rows encloses all of its rows. It is zero if it has none.
	rows metric.Period
	// surelySince is a time by which it had reported, or 0.
	surelySince metric.Time
	retired     bool
	// searched means that its rows from before the period have been looked for.
	searched bool
	// cpus is 0 if unknown, and lookedBack means that its last rows have been read for that.
	cpus       float64
	lookedBack bool
	// timeline is that of the month in hand.
	timeline timeline
}

func newFleet(ctx context.Context, view store.View, chosen []string) (*fleet, error) {
	names, err := view.NodeNames(ctx)
	if err != nil {
		return nil, err
	}
	f := &fleet{nodes: map[string]*node{}, chosen: slices.Compact(slices.Sorted(slices.Values(names.LookupAll(chosen))))}
	for name, sender := range names.Facts().Senders {
		name = names.OfRows(name)
		if !f.includes(name) {
			continue
		}
		n := f.node(name)
		n.retired = names.Retired(name)
		for _, period := range slices.Concat(sender.Rows, sender.Unread) {
			n.rows = n.rows.Widen(period)
		}
		if len(sender.Rows) > 0 {
			n.reportedBy(min(sender.Rows[0].From.Add(vagueness), sender.Rows[0].To))
		}
		if sender.LastTick == 0 {
			continue
		}
		n.reportedBy(sender.LastTick)
		// The store's bounds leave out rows that were reduced on their way. A node that has only those may have begun at any time.
		sampled := metric.Period{To: sender.LastTick}
		if len(sender.Rows) > 0 {
			sampled.From = sender.LastTick
		}
		n.rows = n.rows.Widen(sampled)
	}
	return f, nil
}

func (n *node) reportedBy(t metric.Time) {
	if n.surelySince == 0 || t < n.surelySince {
		n.surelySince = t
	}
}

func (n *node) hadReportedBy(t metric.Time) bool { return n.surelySince > 0 && n.surelySince <= t }

func (f *fleet) node(name string) *node {
	n := f.nodes[name]
	if n == nil {
		n = &node{}
		f.nodes[name] = n
	}
	return n
}

func (f *fleet) includes(name string) bool {
	_, found := slices.BinarySearch(f.chosen, name)
	return found || len(f.chosen) == 0
}

// sendersIn returns the nodes that may have rows in a period, sorted.
func (f *fleet) sendersIn(period metric.Period) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.nodes)), func(name string) bool {
		rows := f.nodes[name].rows
		return rows.To < period.From || rows.From > period.To
	})
}

// servicePeriods returns for how much of the month each node counts as capacity. A node counts from its first
// row or job and, once it is retired, up to its last. Before it has any rows, it counts for each month in which it ran a job.
func (m *month) servicePeriods(ctx context.Context) (map[string]metric.Period, error) {
	active := map[string]metric.Period{}
	for name, periods := range m.reporting {
		active[name] = metric.Period{From: periods[0].From, To: periods[len(periods)-1].To}
		m.fleet.node(name).reportedBy(periods[0].From + 1)
	}
	for name, n := range m.fleet.nodes {
		var held metric.Period
		for i := range n.timeline.holdings {
			held = held.Widen(n.timeline.holdings[i].Period)
		}
		if len(n.timeline.holdings) > 0 {
			active[name] = active[name].Widen(held)
		}
	}
	if err := m.findEarlierRows(ctx, active); err != nil {
		return nil, err
	}
	goOn, err := m.retiredLater(ctx)
	if err != nil {
		return nil, err
	}
	service := map[string]metric.Period{}
	for name, n := range m.fleet.nodes {
		period, isActive := active[name]
		hadBegun := n.hadReportedBy(m.From)
		if !isActive && !hadBegun {
			continue
		}
		if hadBegun || m.reporting[name] == nil {
			period.From = m.From
		}
		if !n.retired || goOn[name] {
			period.To = m.To
		}
		if period.From < period.To {
			service[name] = period
		}
	}
	return service, nil
}

// findEarlierRows settles whether the nodes that are not active at the month's start had reported before.
func (m *month) findEarlierRows(ctx context.Context, active map[string]metric.Period) error {
	var unsure []string
	before := metric.Period{From: m.From, To: m.From}
	for name, n := range m.fleet.nodes {
		if n.rows.To > 0 && n.rows.From < m.From && !n.searched && !n.hadReportedBy(m.From) && active[name].From != m.From {
			unsure = append(unsure, name)
			before.From = min(before.From, n.rows.From)
		}
		n.searched = true
	}
	found, err := m.haveRows(ctx, unsure, before)
	for name := range found {
		m.fleet.node(name).reportedBy(m.From)
	}
	return err
}

// retiredLater returns the retired nodes that have rows after the month.
func (m *month) retiredLater(ctx context.Context) (map[string]bool, error) {
	var unsure, sure []string
	for name, n := range m.fleet.nodes {
		switch {
		case !n.retired || n.rows.To <= m.To:
		case n.rows.To.Sub(m.To) > vagueness:
			sure = append(sure, name)
		default:
			unsure = append(unsure, name)
		}
	}
	later, err := m.haveRows(ctx, unsure, metric.Period{From: m.To, To: m.To.Add(vagueness)})
	for _, name := range sure {
		later[name] = true
	}
	return later, err
}

// haveRows returns those of some nodes that reported in a period.
func (m *month) haveRows(ctx context.Context, nodes []string, period metric.Period) (map[string]bool, error) {
	found := map[string]bool{}
	if len(nodes) == 0 {
		return found, nil
	}
	// A copy keeps these windows out of the answer's resolution.
	aside := *m.census
	reporting, err := aside.readReporting(ctx, nodes, nodes, period, resolutionFor(len(nodes), period))
	for name := range reporting {
		found[name] = true
	}
	return found, err
}
