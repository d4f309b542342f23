package jobindex

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// windowRecords is about how many records a listing holds at once, unless more lie within an hour.
const windowRecords = 20000

// filter keeps the entries that may be about a period, and about some nodes if it has any.
type filter struct {
	from, to uint32
	nodes    []uint32
}

func newFilter(from, to metric.Time, nodes []string) filter {
	f := filter{from: minuteOf(from), to: minuteOf(to)}
	for _, node := range nodes {
		f.nodes = append(f.nodes, nodeNumber(node))
	}
	slices.Sort(f.nodes)
	return f
}

func (f filter) keeps(e entry) bool {
	if e.to < f.from || e.from > f.to {
		return false
	}
	i, _ := slices.BinarySearch(f.nodes, e.lowNode)
	return len(f.nodes) == 0 || i < len(f.nodes) && f.nodes[i] <= e.highNode
}

// days returns the first day of a period, and the later ones that have records.
func (x *Index) days(from, to metric.Time) iter.Seq[journal.Day] {
	return func(yield func(journal.Day) bool) {
		last := journal.DayOf(to)
		for day := journal.DayOf(from); day <= last && yield(day); {
			next := dayKey(last + 1)
			for _, t := range x.tables {
				t.each(dayKey(day+1), next, func(e entry) bool { next = e.key; return false })
			}
			day = journal.Day(next - keyDays)
		}
	}
}

func (x *Index) onDay(day journal.Day, f filter) []entry {
	return append(x.under(dayKey(day), f.keeps), x.under(keyLong, f.keeps)...)
}

// During returns the runs that overlap a period, sorted by start; with nodes,
// only those that held one of them. It stops early if ctx ends.
func (x *Index) During(ctx context.Context, from, to metric.Time, nodes []string) iter.Seq[Run] {
	nodes = slices.Sorted(slices.Values(nodes))
	numbers := newFilter(from, to, x.Names.Spellings(nodes)).nodes
	return func(yield func(Run) bool) {
		for w := range x.windows(from, to) {
			if ctx.Err() != nil {
				return
			}
			records := x.readWindow(w)
			if len(nodes) > 0 {
				keepJobsOn(records, numbers)
			}
			for _, run := range x.merge(changesOf(records)) {
				// Each run is given in the window where it starts, or else in the first.
				due := run.Start <= w.to && (run.Start >= w.from || w.from == from && (run.End >= from || run.Running))
				if due && (len(nodes) == 0 || run.holdsAny(nodes)) && !yield(run) {
					return
				}
			}
		}
	}
}

// window is a period within a day, and that day's entries.
type window struct {
	from, to metric.Time
	entries  []entry
}

func (x *Index) windows(from, to metric.Time) iter.Seq[window] {
	return func(yield func(window) bool) {
		f := newFilter(from, to, nil)
		for day := range x.days(from, to) {
			first, last := max(from, day.Start()), min(to, (day+1).Start()-1)
			entries := x.onDay(day, f)
			// Each window also reads a margin on either side, so shorter ones would read the same records over and over.
			const shortest = metric.Time(4 * margin / time.Microsecond)
			step := max(shortest, (last-first)/metric.Time(len(entries)/windowRecords+1)+1)
			for ; first <= last; first += step {
				if !yield(window{from: first, to: min(last, first+step-1), entries: entries}) {
					return
				}
			}
		}
	}
}

// recordsIn returns the records of every run that touches a window, and perhaps of others.
func (x *Index) recordsIn(w window) Changes { return changesOf(x.readWindow(w)) }

func (x *Index) readWindow(w window) map[int64]*record {
	f := newFilter(w.from, w.to, nil)
	records := map[int64]*record{}
	var reaching []string
	for _, e := range w.entries {
		if !f.keeps(e) || records[e.position] != nil {
			continue
		}
		r := x.read(e)
		records[e.position] = r
		// The rest of a run that reaches the window's edge is found by its name.
		if e.from <= f.from || e.to >= f.to {
			reaching = append(reaching, r.names()...)
		}
	}
	x.gather(records, reaching, map[string]bool{})
	return records
}

// keepJobsOn drops the records of the jobs that no record has on a node with one of some numbers, which are sorted.
func keepJobsOn(records map[int64]*record, numbers []uint32) {
	isWanted := func(node string) bool {
		_, found := slices.BinarySearch(numbers, nodeNumber(node))
		return found
	}
	kept := map[string]bool{}
	isKept := func(name string) bool { return kept[name] }
	keep := func(names []string) (added bool) {
		for _, name := range names {
			added, kept[name] = added || !kept[name], true
		}
		return added
	}
	var aliased [][]string
	for _, r := range records {
		if r.isOn(isWanted) {
			keep(r.names())
		}
		if r.Accounting != nil && len(r.Accounting.Aliases) > 0 {
			aliased = append(aliased, r.names())
		}
	}
	for added := true; added; {
		added = false
		for _, names := range aliased {
			added = slices.ContainsFunc(names, isKept) && keep(names) || added
		}
	}
	maps.DeleteFunc(records, func(_ int64, r *record) bool { return !slices.ContainsFunc(r.names(), isKept) })
}

// names returns those of the record's subject, without a look at each of its spans.
func (r *record) names() []string {
	if len(r.Spans) > 0 {
		return []string{r.Spans[0].Job}
	}
	return r.subject().names
}

func (r *record) isOn(isWanted func(node string) bool) bool {
	for i := range r.Spans {
		if isWanted(r.Spans[i].Node) {
			return true
		}
	}
	return r.Accounting != nil && slices.ContainsFunc(r.Accounting.Nodes, isWanted)
}
