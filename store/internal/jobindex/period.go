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

func (f filter) keeps(e entry) bool { return e.to >= f.from && e.from <= f.to && f.keepsNodes(e) }

func (f filter) keepsNodes(e entry) bool {
	i, _ := slices.BinarySearch(f.nodes, e.lowNode)
	return len(f.nodes) == 0 || i < len(f.nodes) && f.nodes[i] <= e.highNode
}

func (f filter) reachesEdge(e entry) bool { return e.from <= f.from || e.to >= f.to }

func (f filter) hasNode(node string) bool {
	_, found := slices.BinarySearch(f.nodes, nodeNumber(node))
	return found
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
	f := newFilter(from, to, x.Names.Spellings(nodes))
	return func(yield func(Run) bool) {
		windows, read := x.windows(from, to), x.readWindow
		if w, isFew := x.windowOfNodes(ctx, from, to, f); isFew {
			windows, read = slices.Values([]window{w}), func(w window) map[int64]*record { return x.readJobsOn(w.entries, f) }
		}
		for w := range windows {
			if ctx.Err() != nil {
				return
			}
			records := read(w)
			if len(nodes) > 0 {
				keepJobsOn(records, f)
			}
			for _, run := range x.mergeInParts(records) {
				// Each run is given in the window where it starts, or else in the first.
				due := run.Start <= w.to && (run.Start >= w.from || w.from == from && (run.End >= from || x.mayRunAt(&run, from)))
				if due && (len(nodes) == 0 || run.holdsAny(nodes)) && !yield(run) {
					return
				}
			}
		}
	}
}

// mergeInParts is merge for the records of many jobs. A large cluster's spans are too large to be unpacked all at once.
func (x *Index) mergeInParts(records map[int64]*record) (runs []Run) {
	const spansInPart = 1000
	// Jobs are merged apart from each other, but for those that aliases may tie together.
	spans, tied := 0, map[string]bool{}
	for _, r := range records {
		spans += r.spanCount()
		if r.Accounting != nil && len(r.Accounting.Aliases) > 0 {
			for _, name := range r.names() {
				tied[name] = true
			}
		}
	}
	parts := make([]map[int64]*record, 1+spans/spansInPart)
	if len(parts) == 1 {
		return x.merge(changesOf(records))
	}
	for i := range parts {
		parts[i] = map[int64]*record{}
	}
	for position, r := range records {
		var part uint64
		if names := r.names(); len(names) > 0 && !tied[names[0]] {
			part = nameKey(names[0]) % uint64(len(parts))
		}
		parts[part][position] = r
	}
	var changes Changes
	for _, part := range parts {
		changes = changesIn(changes.Spans, part)
		runs = append(runs, x.merge(changes)...)
	}
	slices.SortFunc(runs, compareRuns)
	return runs
}

// mayRunAt tells a run that may still be running at a time from one of which nothing has been heard since long before.
// That one is met where a later job has the same ID.
func (x *Index) mayRunAt(run *Run, at metric.Time) bool {
	hasRecord := func(name string) bool { return len(x.under(nameKey(name), newFilter(at, at, nil).keeps)) > 0 }
	return run.Running && (hasRecord(run.ID) || slices.ContainsFunc(run.Aliases, hasRecord))
}

// window is a period, and entries among which are those of its records.
type window struct {
	from, to metric.Time
	entries  []entry
}

// windowOfNodes returns one window for readJobsOn, if few of a period's records are on the filter's nodes. It also has all
// holdings at the period's edges, since a run may have held one of the nodes only before the period, or after it.
func (x *Index) windowOfNodes(ctx context.Context, from, to metric.Time, f filter) (w window, isFew bool) {
	// Finding a run by its name costs a few times as much as reading it among those of its day.
	const freeLookups, entriesPerLookup = 100, 4
	if len(f.nodes) == 0 {
		return window{}, false
	}
	w = window{from: from, to: to}
	all, onNodes := 0, 0
	anyNode := newFilter(from, to, nil)
	isNeeded := func(e entry) bool {
		if !anyNode.keeps(e) {
			return false
		}
		all++
		if f.reachesEdge(e) {
			return e.isHolding()
		}
		if f.keeps(e) {
			onNodes++
			return true
		}
		return false
	}
	w.entries = x.under(keyLong, isNeeded)
	for day := range x.days(from, to) {
		w.entries = append(w.entries, x.under(dayKey(day), isNeeded)...)
		if onNodes > min(windowRecords, freeLookups+all/entriesPerLookup) || ctx.Err() != nil {
			return window{}, false
		}
	}
	return w, true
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
		// The rest of a run is found by its name, where the window may lack it.
		if f.reachesEdge(e) {
			reaching = append(reaching, r.names()...)
		}
	}
	x.gather(records, reaching, map[string]bool{})
	return records
}

// readJobsOn returns all records of those jobs that some entries are about, and that may have held one of the filter's nodes.
// Most at a period's edges have not, and their entries show that once their names are known.
func (x *Index) readJobsOn(entries []entry, f filter) map[int64]*record {
	records, done, seen := map[int64]*record{}, map[string]bool{}, map[int64]bool{}
	for _, first := range entries {
		if seen[first.position] {
			continue
		}
		seen[first.position] = true
		names, mayHold := x.read(first).names(), false
		for i := 0; i < len(names); i++ {
			if slices.Index(names, names[i]) < i {
				continue
			}
			for _, e := range x.under(nameKey(names[i]), entry.isHolding) {
				mayHold = mayHold || f.keepsNodes(e)
				if e.kind == kindAccounting && !seen[e.position] {
					names = append(names, x.read(e).names()...)
				}
				seen[e.position] = true
			}
		}
		if mayHold {
			x.gather(records, names, done)
		}
	}
	return records
}

// isHolding reports whether the record is of a kind that tells of a job's nodes.
func (e entry) isHolding() bool { return e.kind == kindSpans || e.kind == kindAccounting }

// keepJobsOn drops the records of the jobs that no record has on one of the filter's nodes.
func keepJobsOn(records map[int64]*record, f filter) {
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
		if r.isOn(f.hasNode) {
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
	if r.spanCount() > 0 {
		job, _ := r.firstSpan()
		return []string{job}
	}
	return r.subject().names
}

func (r *record) isOn(isWanted func(node string) bool) bool {
	for span := range r.spans {
		if isWanted(span.Node) {
			return true
		}
	}
	return r.Accounting != nil && slices.ContainsFunc(r.Accounting.Nodes, isWanted)
}
