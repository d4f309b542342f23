package jobindex

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
)

// Index reads an index as it was at one moment. It is not safe for concurrent use.
type Index struct {
	log     *recordLog
	tables  []*table
	cluster string
	// Names says which names in the records are one node. It may be replaced before the first question.
	Names *nodenames.Names
	// Polled is when the scheduler last confirmed the jobs that its records have as running. It may be set before the first question.
	Polled metric.Time
	// live are the records that are still in the journal. Their positions follow the log's, and those of liveSpans follow theirs.
	live      []*record
	liveSpans *liveIndex
	// Damaged has the first damage that was met in each file. What it hid was left out.
	Damaged []*Damage
	// lost has the positions of the records that could not be read.
	lost map[int64]bool
	// losses are by key, and are read when they are first needed.
	losses map[uint64][]loss
}

// Memo keeps the work of one Open for later ones with the same arguments. The zero value is ready.
type Memo struct {
	once    sync.Once
	records []*record
	entries []entry
	spans   *liveIndex

	mu   sync.Mutex
	runs map[string]Run
}

// Run calls find unless it has lately done so for a reference: a page asks for its job once for each plot.
func (m *Memo) Run(reference string, find func() (Run, error)) (run Run, err error) {
	const mostRuns = 32
	m.mu.Lock()
	run, known := m.runs[reference]
	m.mu.Unlock()
	if !known {
		run, err = find()
		if err != nil {
			return run, err
		}
		m.mu.Lock()
		if m.runs == nil || len(m.runs) >= mostRuns {
			m.runs = map[string]Run{}
		}
		m.runs[reference] = run
		m.mu.Unlock()
	}
	run.Spans = slices.Clone(run.Spans)
	return run, nil
}

// Open returns the index that sizes describes, with live added to it. Jobs that
// name no cluster belong to the given one.
func Open(dir disk.Dir, sizes Sizes, live Changes, memo *Memo, cluster string) *Index {
	log, tables := openLog(dir, sizes)
	x := &Index{log: log, cluster: cluster, Names: &nodenames.Names{}, lost: map[int64]bool{}}
	for _, e := range tables {
		x.tables = append(x.tables, newTable(x.log, e))
	}
	memo.once.Do(func() {
		memo.records = live.records()
		for i, r := range memo.records {
			memo.entries = r.appendEntries(memo.entries, x.log.end()+int64(i), 0)
		}
		slices.SortFunc(memo.entries, compareEntries)
		memo.spans = live.newLiveIndex(x.log.end() + int64(len(memo.records)))
	})
	x.noteDamage(log.hidden)
	x.live, x.liveSpans = memo.records, memo.spans
	x.tables = append(x.tables, &table{derived: memo.entries}, &table{live: memo.spans})
	return x
}

// Close closes the index's files.
func (x *Index) Close() {
	x.log.close()
	for _, t := range x.tables {
		t.close()
	}
}

// under returns those entries of a key that keep accepts.
func (x *Index) under(key uint64, keep func(entry) bool) (entries []entry) {
	for _, t := range x.tables {
		t.each(key, key, func(e entry) bool {
			if keep(e) {
				entries = append(entries, e)
			}
			return true
		})
	}
	x.noteDamage(x.log.hidden)
	return entries
}

// read returns an empty record for a damaged one.
func (x *Index) read(e entry) *record {
	if e.position >= x.liveSpans.first {
		return x.liveSpans.read(e.position)
	}
	if i := e.position - x.log.end(); i >= 0 {
		return x.live[i]
	}
	r, damaged := x.log.read(e)
	if damaged == nil {
		return r
	}
	x.lost[e.position] = true
	x.noteDamage(damaged)
	return &record{}
}

func (x *Index) noteDamage(damaged *Damage) {
	if damaged != nil && !slices.ContainsFunc(x.Damaged, func(d *Damage) bool { return d.path == damaged.path }) {
		x.Damaged = append(x.Damaged, damaged)
	}
}

// gather adds to records those of the jobs with the given names, and follows their
// aliases. It skips the names in done, and adds to it those that it has read.
func (x *Index) gather(records map[int64]*record, names []string, done map[string]bool) {
	for ; len(names) > 0; names = names[1:] {
		if done[names[0]] {
			continue
		}
		done[names[0]] = true
		for _, e := range x.under(nameKey(names[0]), func(e entry) bool { return e.kind != kindReport }) {
			if records[e.position] == nil {
				records[e.position] = x.read(e)
			}
			if a := records[e.position].Accounting; a != nil {
				names = append(append(names, a.Job), a.Aliases...)
			}
		}
	}
}

// recordsOf returns all records of the jobs that have an ID or alias.
func (x *Index) recordsOf(name string) Changes {
	records := map[int64]*record{}
	x.gather(records, []string{name}, map[string]bool{})
	return changesOf(records)
}

// Named returns the runs that have an ID or alias, sorted by start.
func (x *Index) Named(name string) []Run {
	return slices.DeleteFunc(x.merge(x.recordsOf(name)), func(run Run) bool { return !run.HasName(name) })
}

// Lost reports whether a record of a run, from a node or the scheduler, has been found damaged.
func (x *Index) Lost(run *Run) bool {
	if x.log.hidden != nil {
		return true
	} else if len(x.lost) == 0 {
		return false
	}
	near := newFilter(run.Start, run.End, nil)
	isLost := func(e entry) bool {
		return x.lost[e.position] && (e.kind == kindSpans || e.kind == kindAccounting) && near.keeps(e)
	}
	return slices.ContainsFunc(append([]string{run.ID}, run.Aliases...), func(name string) bool { return len(x.under(nameKey(name), isLost)) > 0 })
}

// Complete adds what lists leave out: the report, and which of the nodes that
// did not report a run were shared. Scores whose report is lost are dropped.
func (x *Index) Complete(runs ...*Run) {
	var unreported []*Run
	for _, run := range runs {
		if run.Scored != nil && run.Scored.Report == nil {
			scored := *run.Scored
			scored.Report, run.Scored = x.report(&scored), &scored
			if scored.Report == nil {
				run.Scored = nil
			}
		}
		if len(run.Unreported()) > 0 {
			unreported = append(unreported, run)
		}
	}
	// Runs that lie close have mostly the same records around them. A long one would have those of all their nodes read for its length.
	const longest = 24 * time.Hour
	isLong := func(run *Run) bool { return run.End.Sub(run.Start) > longest }
	for _, run := range unreported {
		if isLong(run) {
			x.markShared([]*Run{run}, metric.Period{From: run.Start, To: run.End})
		}
	}
	unreported = slices.DeleteFunc(unreported, isLong)
	slices.SortFunc(unreported, func(a, b *Run) int { return cmp.Compare(a.Start, b.Start) })
	for len(unreported) > 0 {
		period, count := metric.Period{From: unreported[0].Start, To: unreported[0].End}, 1
		for ; count < len(unreported) && unreported[count].Start <= period.To.Add(margin); count++ {
			period.To = max(period.To, unreported[count].End)
		}
		x.markShared(unreported[:count], period)
		unreported = unreported[count:]
	}
}

func (x *Index) markShared(runs []*Run, period metric.Period) {
	var nodes []string
	for _, run := range runs {
		nodes = append(nodes, run.Unreported()...)
	}
	slices.Sort(nodes)
	others, filter := map[int64]*record{}, newFilter(period.From, period.To, x.Names.Spellings(slices.Compact(nodes)))
	for day := range x.days(period.From, period.To) {
		for _, e := range x.onDay(day, filter) {
			if others[e.position] == nil {
				others[e.position] = x.read(e)
			}
		}
	}
	// The word that a job is running reaches hours further than the record of its end.
	var running []string
	for _, r := range others {
		if a := r.Accounting; a != nil && a.Running && !a.OnlyAddsNames() {
			running = append(running, a.Job)
		}
	}
	x.gather(others, running, map[string]bool{})
	records := changesOf(others)
	records.Accounting = confirmRunning(records.Accounting, x.Polled)
	records = records.Named(x.Names)
	byCluster := map[string]Neighbours{}
	for _, run := range runs {
		if byCluster[run.Cluster] == nil {
			byCluster[run.Cluster] = neighboursIn(records, run.Cluster)
		}
		byCluster[run.Cluster].MarkShared(run)
	}
}

// unpacker may be used by several goroutines at once.
var unpacker = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) })

func (x *Index) report(s *metric.Scored) []byte {
	unpacker, err := unpacker()
	if err != nil {
		return nil
	}
	near := newFilter(s.Start, s.Start, nil)
	for _, e := range slices.Backward(x.under(nameKey(s.Job), func(e entry) bool { return e.kind == kindReport && near.keeps(e) })) {
		if packed := x.read(e).Report; packed != nil && packed.Job == s.Job && packed.Start == s.Start && packed.At == s.At {
			if report, err := unpacker.DecodeAll(packed.Zstd, nil); err == nil {
				return report
			}
		}
	}
	return nil
}

// Imports tells which scores were computed before rows of their run were imported.
type Imports []imported

// Imports returns those of rows in a period.
func (x *Index) Imports(from, to metric.Time) (imports Imports) {
	for _, e := range x.under(keyImports, newFilter(from, to, nil).keeps) {
		if rows := x.read(e).Imported; rows != nil {
			named := *rows
			named.Nodes = x.Names.LookupAll(rows.Nodes)
			slices.Sort(named.Nodes)
			imports = append(imports, named)
		}
	}
	return append(imports, x.renames()...)
}

// Outdate reports whether any of the imports came after the run's scores.
func (imports Imports) Outdate(run *Run) bool {
	return run.Scored != nil && slices.ContainsFunc(imports, func(rows imported) bool {
		return rows.At > run.Scored.At && overlap(rows.From, rows.To, run.Start, run.End) >= 0 && run.holdsAny(rows.Nodes)
	})
}

// holdsAny reports whether the run had one of the nodes, which are sorted.
func (r *Run) holdsAny(nodes []string) bool {
	for i := range r.Spans {
		if _, found := slices.BinarySearch(nodes, r.Spans[i].Node); found {
			return true
		}
	}
	return false
}

// Accounted returns the scheduler's records of a job ID, unmerged. It may include some of other IDs.
func (x *Index) Accounted(id string) []metric.Accounting { return x.recordsOf(id).Accounting }

// Jobs is Named without the scores.
func (x *Index) Jobs(name string) (jobs []metric.Job) {
	for _, run := range x.Named(name) {
		jobs = append(jobs, run.Job)
	}
	return jobs
}

// Update says that the scores of some runs may be missing or out of date: those
// of Job or, if that is empty, those that held one of Nodes, in a period.
type Update struct {
	Job      string
	Nodes    []string
	From, To metric.Time
}

// UpdatesSince returns the updates in the log from a position on, up to about most,
// and the position after them. A position beyond the log's end, as after a
// restore, is its start.
func (x *Index) UpdatesSince(position int64, most int) (updates []Update, next int64) {
	if position > x.log.end() || position < 0 {
		position = 0
	}
	start, seen := position, false
	for line, damaged := range x.log.scan(position, x.log.end()) {
		if len(updates) >= most {
			break
		}
		position = line.position + int64(line.length)
		if damaged == nil && line.Copy != "" {
			// A caller that had come to the end of the old log has had all that was copied from it.
			seen = line.Copy == copyBegins && line.position == start
		}
		if damaged != nil || seen {
			continue
		}
		switch about := line.subject(); about.kind {
		case kindSpans, kindAccounting:
			updates = append(updates, Update{Job: about.names[0], From: about.from, To: about.to})
		case kindImported:
			updates = append(updates, Update{Nodes: about.nodes, From: about.from, To: about.to})
		}
	}
	return updates, position
}

// Recent returns the jobs that the changes tell of, each with a number that
// differs whenever there is more to tell than that it is still running.
func (c *Changes) Recent() map[string]uint64 {
	jobs := map[string]uint64{}
	for i := range c.Spans {
		jobs[c.Spans[i].Job] += 1 << 32
	}
	for name, job := range c.live.byJob {
		if len(job.ended) > 0 {
			jobs[name] += uint64(len(job.ended)) << 32
		}
		if slices.ContainsFunc(job.open(), func(span journal.Span) bool { return span.Step() == "" }) {
			jobs[name] |= 1
		}
	}
	for i := range c.Accounting {
		jobs[c.Accounting[i].Job] += 2
	}
	return jobs
}
