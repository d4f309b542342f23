// Package history finds a user's latest runs before a time, which scoring asks for again with each
// run. Listing them costs all that the user ran around then, so a Cache lists them once.
package history

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sort"
	"sync"
	"time"

	"strobe/metric"
	"strobe/store"
)

// Length is how far back a run is compared with others.
const Length = 90 * 24 * time.Hour

// Lister is the Runs of a store.View.
type Lister = func(context.Context, store.JobQuery) iter.Seq2[store.Run, error]

// Query selects the runs of a user, by name or UID, that touch a period. With a Name, they must have that.
type Query struct {
	Owner, Name string
	metric.Period
}

func (q Query) jobQuery(from, to metric.Time) store.JobQuery {
	return store.JobQuery{Users: []string{q.Owner}, Name: q.Name, From: from, To: to}
}

// Cache keeps lists of runs. The zero value is ready, and it is safe for concurrent use. It is for
// one view of a store, or for the later ones too if Update is told of every job that changes.
type Cache struct {
	mu    sync.Mutex
	lists map[key][]*list
	// places has where each run is listed, by its ID.
	places map[string][]place
	// size counts the listed runs and their spans.
	size int
	// complete, if it is set, is a period of which the lists have every run.
	complete metric.Period
	// unstored has the scores that the view lacks, by the ID of their run.
	unstored map[string][]*metric.Scored
	// vacated has the lists that may have a vacancy, during a change.
	vacated []*list
}

type key struct{ owner, name string }

// keysOf returns those of the lists that a run belongs in.
func keysOf(run *store.Run) []key {
	keys := make([]key, 0, 4)
	for _, owner := range slices.Compact([]string{run.User, run.UID}) {
		for _, name := range slices.Compact([]string{run.Name, ""}) {
			if owner != "" {
				keys = append(keys, key{owner, name})
			}
		}
	}
	return keys
}

// list has those runs of a key that began from first to last, and had not ended before since.
type list struct {
	// runs are sorted by start. They are replaced, and never changed.
	runs               []*store.Run
	first, last, since metric.Time
	// While hasVacancy is set, the run at that index has been removed.
	vacancy    int
	hasVacancy bool
}

type place struct {
	list *list
	run  *store.Run
}

// compareRuns gives the order of a store's lists.
func compareRuns(a, b *store.Run) int {
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.End, b.End))
}

// Latest yields the runs of a query, the latest first. They must not be changed. The cache may be nil.
func (c *Cache) Latest(ctx context.Context, runs Lister, q Query) iter.Seq2[*store.Run, error] {
	return func(yield func(*store.Run, error) bool) {
		if c == nil {
			for run, err := range store.LatestFirst(ctx, runs, q.jobQuery(q.From, q.To)) {
				if !yield(&run, err) {
					return
				}
			}
			return
		}
		var page [32]*store.Run
		for after := (*store.Run)(nil); ; after = page[0] {
			n, err := c.page(ctx, runs, q, after, page[:])
			if err != nil {
				yield(nil, err)
				return
			}
			for _, run := range slices.Backward(page[:n]) {
				if (run.End >= q.From || run.Running) && !yield(run, nil) {
					return
				}
			}
			if n == 0 {
				return
			}
		}
	}
}

// page copies the latest of a query's runs that come before one, which may be nil, and returns how many.
// It holds the lock while it lists, since those who wait for it would mostly list the same.
func (c *Cache) page(ctx context.Context, runs Lister, q Query, before *store.Run, page []*store.Run) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, err := c.listFor(ctx, runs, q)
	for err == nil {
		end := sort.Search(len(l.runs), func(i int) bool {
			return l.runs[i].Start > q.To || before != nil && compareRuns(l.runs[i], before) >= 0
		})
		if end > 0 || l.first == 0 {
			return copy(page, l.runs[max(0, end-len(page)):end]), nil
		}
		err = c.extendBack(ctx, runs, q, l)
	}
	return 0, err
}

// listFor returns a list that reaches up to the end of a query.
func (c *Cache) listFor(ctx context.Context, runs Lister, q Query) (*list, error) {
	// Runs are scored roughly in the order of their starts, so a list that proves too short is extended by more than is needed.
	const ahead = 30 * time.Minute
	k := key{q.Owner, q.Name}
	for _, l := range c.lists[k] {
		if l.since <= q.From && l.first <= q.To+1 && q.To <= l.last {
			return l, nil
		}
	}
	if c.complete.From <= q.From && q.To <= c.complete.To {
		return &list{}, nil
	}
	for _, l := range c.lists[k] {
		if l.since <= q.From && l.last < q.To && q.To <= l.last.Add(ahead) {
			return l, c.extend(ctx, runs, q, l, q.To.Add(ahead))
		}
	}
	l := &list{first: q.To + 1, last: q.To, since: max(0, q.From.Add(-ahead))}
	if c.lists == nil {
		c.lists, c.places = map[key][]*list{}, map[string][]place{}
	}
	const mostLists = 8
	c.lists[k] = append(c.lists[k][max(0, len(c.lists[k])+1-mostLists):], l)
	return l, nil
}

func (c *Cache) extend(ctx context.Context, runs Lister, q Query, l *list, last metric.Time) error {
	var later []*store.Run
	for run, err := range runs(ctx, q.jobQuery(l.last+1, last)) {
		if err != nil {
			return err
		}
		if run.Start > l.last && run.Start <= last {
			later = append(later, &run)
		}
	}
	c.adopt(l, later)
	l.runs, l.last = append(l.runs, later...), last
	return nil
}

// extendBack at least doubles a list, unless there are no more runs.
func (c *Cache) extendBack(ctx context.Context, runs Lister, q Query, l *list) error {
	const fewest = 32
	var earlier []*store.Run
	var first metric.Time
	// A list that others extend costs little more to read to the end of a stretch, so this takes all that lie close.
	const near = 5 * time.Minute
	for run, err := range store.LatestFirst(ctx, runs, q.jobQuery(l.since, l.first-1)) {
		if err != nil {
			return err
		}
		if n := len(earlier); n >= max(fewest, len(l.runs)) && run.Start < min(earlier[n-1].Start, l.first.Add(-near)) {
			first = earlier[n-1].Start
			break
		}
		earlier = append(earlier, &run)
	}
	slices.Reverse(earlier)
	c.adopt(l, earlier)
	l.runs, l.first = append(earlier, l.runs...), first
	return nil
}

// adopt takes runs that have been read for a list.
func (c *Cache) adopt(l *list, runs []*store.Run) {
	for _, run := range runs {
		for _, scored := range c.unstored[run.ID] {
			if scored.Start == run.Start && scored.Cluster == run.Cluster {
				run.Scored, run.Outdated = scored, false
			}
		}
		c.addPlace(l, run)
	}
}

func (c *Cache) addPlace(l *list, run *store.Run) {
	c.places[run.ID] = append(c.places[run.ID], place{l, run})
	c.size += sizeOf(run)
}

func sizeOf(run *store.Run) int { return 1 + len(run.Spans) }
