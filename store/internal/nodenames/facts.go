// Package nodenames is the one rule for which names mean the same node. A store keeps
// each name as it arrived, and its readers apply this rule. docs/admin/slurm.md sums it up for administrators.
package nodenames

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"strobe/metric"
)

// Facts is all that the rule goes by.
type Facts struct {
	Inventory
	Claims Claims `json:"claims,omitempty"`
	Decisions
}

// Inventory has the names that have arrived. Its slices are replaced and never changed, so copies may share them.
type Inventory struct {
	// Senders are the names that rows have come under.
	Senders map[string]Sender `json:"senders,omitempty"`
	// Scheduled are the names in the scheduler's records.
	Scheduled map[string]bool `json:"scheduled,omitempty"`
}

// Sender says when there are rows under a name.
type Sender struct {
	// Rows run from a first tick to a last.
	Rows metric.Periods `json:"rows,omitempty"`
	// Unread are periods that may have more. They come from before the store kept an inventory.
	Unread metric.Periods `json:"unread,omitempty"`
	// LastTick is that of its daemon's latest batch. It is 0 if all its rows were imported.
	LastTick metric.Time `json:"last_tick,omitzero"`
}

// Claims has, for each sender, the names that it has said the scheduler knows it by, the latest last.
type Claims map[string][]Claim

// Claim holds until the sender's next. The first also holds for all earlier time.
type Claim struct {
	Name  string      `json:"name"`
	Since metric.Time `json:"since"`
}

// Decisions are what administrators have said.
type Decisions struct {
	// Renames are in the order in which they were made.
	Renames []Rename `json:"renames,omitempty"`
	// Retired has the LastTick of each sender at its retirement, which ends when that changes.
	Retired map[string]metric.Time `json:"retired,omitempty"`
}

// Rename says that two names are one node, which is called New.
type Rename struct {
	Old string      `json:"old"`
	New string      `json:"new"`
	At  metric.Time `json:"at"`
	// Undone is when it was taken back, if it was.
	Undone metric.Time `json:"undone,omitzero"`
	// Apart means that the names, which were one node by their spelling, are two from then on.
	Apart bool `json:"apart,omitempty"`
}

// Clone returns a copy that may be added to.
func (v Inventory) Clone() Inventory {
	clone := Inventory{Senders: make(map[string]Sender, len(v.Senders)), Scheduled: make(map[string]bool, len(v.Scheduled))}
	maps.Copy(clone.Senders, v.Senders)
	maps.Copy(clone.Scheduled, v.Scheduled)
	return clone
}

// AddRows records that a name has rows from one tick to another.
func (v Inventory) AddRows(name string, from, to metric.Time) {
	sender := v.Senders[name]
	sender.Rows = including(sender.Rows, from, to)
	v.Senders[name] = sender
}

// HasRows reports whether AddRows would change nothing.
func (v Inventory) HasRows(name string, from, to metric.Time) bool {
	return encloses(v.Senders[name].Rows, from, to)
}

func encloses(periods metric.Periods, from, to metric.Time) bool {
	return slices.ContainsFunc(periods, func(p metric.Period) bool { return p.From <= from && to <= p.To })
}

// AddUnread records that a name may have rows in a period.
func (v Inventory) AddUnread(name string, from, to metric.Time) {
	sender := v.Senders[name]
	sender.Unread = including(sender.Unread, from, to)
	v.Senders[name] = sender
}

// MarkRead records that all rows of a name in a period have been given to AddRows.
func (v Inventory) MarkRead(name string, from, to metric.Time) {
	sender := v.Senders[name]
	var unread metric.Periods
	for _, p := range sender.Unread {
		if p.From < from {
			unread = append(unread, metric.Period{From: p.From, To: min(p.To, from-1)})
		}
		if p.To > to {
			unread = append(unread, metric.Period{From: max(p.From, to+1), To: p.To})
		}
	}
	sender.Unread = unread
	v.Senders[name] = sender
	if len(sender.Rows)+len(unread) == 0 && sender.LastTick == 0 {
		delete(v.Senders, name)
	}
}

// SetLastTick records the latest batch of a name's daemon.
func (v Inventory) SetLastTick(name string, tick metric.Time) {
	sender := v.Senders[name]
	sender.LastTick = tick
	v.Senders[name] = sender
}

// Merge adds what another store knows. The Inventory of f must be one that Clone returned.
func (f *Facts) Merge(other Facts) {
	for name, sender := range other.Senders {
		for _, p := range sender.Rows {
			f.AddRows(name, p.From, p.To)
		}
		for _, p := range sender.Unread {
			f.AddUnread(name, p.From, p.To)
		}
		f.SetLastTick(name, max(f.Senders[name].LastTick, sender.LastTick))
	}
	maps.Copy(f.Scheduled, other.Scheduled)
	if f.Claims == nil {
		f.Claims, f.Retired = Claims{}, map[string]metric.Time{}
	}
	for name, claims := range other.Claims {
		f.Claims[name] = append(f.Claims[name], claims...)
		slices.SortStableFunc(f.Claims[name], func(a, b Claim) int { return cmp.Compare(a.Since, b.Since) })
	}
	for name, tick := range other.Retired {
		f.Retired[name] = max(f.Retired[name], tick)
	}
	f.Renames = append(f.Renames, other.Renames...)
	slices.SortStableFunc(f.Renames, func(a, b Rename) int { return cmp.Compare(a.At, b.At) })
}

// including returns periods with one more. To keep them few, it closes short gaps. That can
// only make two names seem to overlap, and so never merges two nodes.
func including(periods metric.Periods, from, to metric.Time) metric.Periods {
	const mostPeriods, shortGap = 16, time.Minute
	if encloses(periods, from, to) {
		return periods
	}
	all := append(slices.Clip(periods), metric.Period{From: from, To: to})
	slices.SortFunc(all, func(a, b metric.Period) int { return cmp.Compare(a.From, b.From) })
	for len(all) > 1 {
		gap := func(i int) time.Duration { return all[i].From.Sub(all[i-1].To) }
		shortest := 1
		for i := 2; i < len(all); i++ {
			if gap(i) < gap(shortest) {
				shortest = i
			}
		}
		if gap(shortest) > shortGap && len(all) <= mostPeriods {
			break
		}
		all[shortest-1].To = max(all[shortest-1].To, all[shortest].To)
		all = slices.Delete(all, shortest, shortest+1)
	}
	return all
}

// common returns the period from the first tick to the last that both lists have.
func common(some, others []metric.Period) (both metric.Period, found bool) {
	both.From = metric.MaxTime
	for _, a := range some {
		for _, b := range others {
			if from, to := max(a.From, b.From), min(a.To, b.To); from <= to {
				both, found = metric.Period{From: min(both.From, from), To: max(both.To, to)}, true
			}
		}
	}
	return both, found
}
