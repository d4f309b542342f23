package nodenames

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"strobe/internal/suggest"
	"strobe/metric"
)

// These methods return the decisions with one more, or why that cannot be.

// Rename joins two names, and calls their node by the second. No period in Unread may lie in what Overlap returns for them.
func (n *Names) Rename(old, renamed string, now metric.Time) (Decisions, error) {
	d := n.facts.Decisions
	if err := errors.Join(metric.CheckNodeName(old), metric.CheckNodeName(renamed)); err != nil {
		return d, err
	}
	if old == renamed {
		return d, fmt.Errorf("the old name and the new are both %s", old)
	}
	if !n.knows(old) {
		return d, n.errUnknown(old)
	}
	if both, found := n.Overlap(old, renamed); found {
		return d, fmt.Errorf("%s and %s both had rows at the same time, between %s and %s, so they are two nodes; nothing was changed",
			n.Lookup(old), n.Lookup(renamed), both.From, both.To)
	}
	if owner := n.nodes[old]; owner != nil && owner.renamed && owner.name == renamed {
		return d, nil
	}
	d.Renames = append(slices.Clip(d.Renames), Rename{Old: old, New: renamed, At: now})
	return d, nil
}

// Overlap returns when the nodes of two names may both have had rows. One node does not overlap with itself.
func (n *Names) Overlap(a, b string) (both metric.Period, found bool) {
	first, second := n.nodes[n.Lookup(a)], n.nodes[n.Lookup(b)]
	if first == nil || second == nil || first == second {
		return both, false
	}
	return common(n.possibleRows(first), n.possibleRows(second))
}

// UndoRename takes back a rename, or else parts two senders that are one node by their spelling.
func (n *Names) UndoRename(old, renamed string, now metric.Time) (Decisions, error) {
	d := n.facts.Decisions
	d.Renames = slices.Clone(d.Renames)
	for i, r := range slices.Backward(d.Renames) {
		if r.Old == old && r.New == renamed && r.Undone == 0 {
			d.Renames[i].Undone = max(now, r.At+1)
			return d, nil
		}
	}
	if old != renamed && n.sends(old) && n.sends(renamed) && n.nodes[old] == n.nodes[renamed] && alike(old, renamed) {
		facts := n.Facts()
		facts.Renames = append(slices.Clip(d.Renames), Rename{Old: old, New: renamed, Undone: now, Apart: true})
		if parted := Resolve(facts); parted.nodes[old] != parted.nodes[renamed] {
			return facts.Decisions, nil
		}
	}
	return d, fmt.Errorf("%.140q was not renamed to %.140q; `strobe node list` shows the renames", old, renamed)
}

// Retire takes a node out of the counts, until it reports again.
func (n *Names) Retire(name string) (Decisions, error) {
	d := n.facts.Decisions
	senders := slices.DeleteFunc(slices.Clone(n.RowNames(n.Lookup(name))), func(name string) bool { return !n.sends(name) })
	if doubt := n.OfScheduler(name, metric.MaxTime); len(senders) == 0 && doubt.Doubt != "" {
		return d, fmt.Errorf("%s may be any of %v; give the node's own name", name, doubt.Candidates)
	} else if len(senders) == 0 {
		return d, n.errUnknown(name)
	}
	d.Retired = map[string]metric.Time{}
	maps.Copy(d.Retired, n.facts.Retired)
	for _, sender := range senders {
		d.Retired[sender] = n.lastTick(sender)
	}
	return d, nil
}

// UndoRetire has a node count again.
func (n *Names) UndoRetire(name string) (Decisions, error) {
	d, node := n.facts.Decisions, n.Lookup(name)
	if !n.Retired(node) {
		return d, fmt.Errorf("%.140q is not retired; `strobe node list` shows which nodes are", name)
	}
	d.Retired = maps.Clone(d.Retired)
	for _, sender := range n.RowNames(node) {
		delete(d.Retired, sender)
	}
	return d, nil
}

func (n *Names) knows(name string) bool {
	m := n.OfScheduler(name, metric.MaxTime)
	return n.nodes[name] != nil || n.facts.Scheduled[name] || m.Reports || m.Doubt != ""
}

func (n *Names) errUnknown(name string) error {
	senders := slices.Sorted(maps.Keys(n.Facts().Senders))
	if len(senders) == 0 {
		return fmt.Errorf("the store has no rows of %.140q, or of any other node", name)
	}
	return fmt.Errorf("the store has no rows of a node %.140q; the nearest name is %s", name, suggest.Nearest(name, senders))
}
