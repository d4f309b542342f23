package jobindex

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// LiveSpans are those that the log lacks: the open ones, and those that have ended in the live segments. It never changes,
// and shares each job's with the LiveSpans that it was made from. A large cluster has too many for each reader to go through.
type LiveSpans struct {
	byJob map[string]liveJob
}

type liveJob struct {
	ended []journal.Span
	open  func() []journal.Span
}

func compareDays(a, b journal.Span) int {
	return cmp.Compare(journal.DayOf(a.From), journal.DayOf(b.From))
}

// NewLiveSpans takes a function for each job, which is called at most once, for its open spans.
func NewLiveSpans(open map[string]func() []journal.Span) LiveSpans {
	live := LiveSpans{make(map[string]liveJob, len(open))}
	for job, decode := range open {
		live.byJob[job] = liveJob{open: sync.OnceValue(decode)}
	}
	return live
}

// With returns the spans after some more reports.
func (l LiveSpans) With(reports []journal.Span) LiveSpans {
	if len(reports) == 0 {
		return l
	}
	touched := map[string][]journal.Span{}
	for _, span := range reports {
		touched[span.Job()] = append(touched[span.Job()], span)
	}
	next := LiveSpans{make(map[string]liveJob, len(l.byJob))}
	maps.Copy(next.byJob, l.byJob)
	for job, ofJob := range touched {
		next.byJob[job] = l.byJob[job].with(ofJob)
	}
	return next
}

func (j liveJob) with(reports []journal.Span) liveJob {
	next := liveJob{ended: slices.Clip(j.ended)}
	for _, span := range reports {
		if !span.IsOpen() {
			next.ended = append(next.ended, span)
		}
	}
	next.open = sync.OnceValue(func() []journal.Span {
		if j.open == nil {
			return stillOpen(reports)
		}
		return stillOpen(slices.Concat(j.open(), reports))
	})
	return next
}

// stillOpen returns those reports that are the last of their span, and have it open.
func stillOpen(reports []journal.Span) (open []journal.Span) {
	last := make(map[metric.SpanKey]int, len(reports))
	for i, span := range reports {
		last[span.Key()] = i
	}
	for i, span := range reports {
		if span.IsOpen() && last[span.Key()] == i {
			open = append(open, span)
		}
	}
	return open
}

// SetLiveSpans adds spans, for an index that is only read. Each that is open reaches to its node's last tick.
func (c *Changes) SetLiveSpans(spans LiveSpans, lastTick func(node string) metric.Time) {
	c.live, c.lastTick = spans, lastTick
}

// recordsByDay groups one job's spans as the log does. It keeps the slice.
func recordsByDay(spans []journal.Span, lastTick func(node string) metric.Time) (records []*record) {
	if !slices.IsSortedFunc(spans, compareDays) {
		spans = slices.SortedStableFunc(slices.Values(spans), compareDays)
	}
	for first, end := 0, 1; first < len(spans); end++ {
		if end == len(spans) || compareDays(spans[end], spans[first]) != 0 {
			records, first = append(records, &record{packed: spans[first:end], lastTick: lastTick}), end
		}
	}
	return records
}

// jobPositions is how many positions a job has in a liveIndex: one for each day, of its ended and of its open spans.
const jobPositions = 2 * keysPerRange

// liveIndex has the records of LiveSpans, and their entries. It makes a job's when a question first needs them.
type liveIndex struct {
	// first is the position of the first job's first record.
	first int64
	jobs  []func() indexedJob
	// byName has the jobs that are listed under the key of an ID or an array.
	byName map[uint64][]int
	all    func() []entry
}

type indexedJob struct {
	records []*record
	entries []entry
}

func (c *Changes) newLiveIndex(first int64) *liveIndex {
	l := &liveIndex{first: first, byName: make(map[uint64][]int, len(c.live.byJob))}
	for i, name := range slices.Sorted(maps.Keys(c.live.byJob)) {
		l.byName[nameKey(name)] = append(l.byName[nameKey(name)], i)
		if task, isTask := metric.ParseTask(name); isTask {
			l.byName[arrayKey(task.Array)] = append(l.byName[arrayKey(task.Array)], i)
		}
		l.jobs = append(l.jobs, sync.OnceValue(func() (indexed indexedJob) {
			job := c.live.byJob[name]
			indexed.records = append(recordsByDay(job.ended, nil), recordsByDay(job.open(), c.lastTick)...)
			for n, r := range indexed.records {
				indexed.entries = r.appendEntries(indexed.entries, first+int64(i)*jobPositions+int64(n), 0)
			}
			return indexed
		}))
	}
	l.all = sync.OnceValue(func() (entries []entry) {
		for _, job := range l.jobs {
			entries = append(entries, job().entries...)
		}
		slices.SortFunc(entries, compareEntries)
		return entries
	})
	return l
}

// entries returns sorted ones, among which are all with keys in a range.
func (l *liveIndex) entries(first, last uint64) (entries []entry) {
	switch {
	case last == keyImports:
	case first == last && first >= keyNames:
		for _, i := range l.byName[first] {
			for _, e := range l.jobs[i]().entries {
				if e.key == first {
					entries = append(entries, e)
				}
			}
		}
	default:
		entries = l.all()
	}
	return entries
}

func (l *liveIndex) read(position int64) *record {
	position -= l.first
	return l.jobs[position/jobPositions]().records[position%jobPositions]
}
