package jobindex

import (
	"cmp"
	"context"
	"hash/fnv"
	"iter"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// keyRange is the first of a range of keys that belong to one user or job name. That key
// lists the records of over mostDays, and each later key those of one day.
type keyRange uint64

const (
	firstRangeKey = 1 << 62
	// keysPerRange is more than the days until metric.MaxTime.
	keysPerRange = 1 << 22
)

// The kinds of keyRange. One of ofUIDs has no days, but a key for each UID that a user's name has been seen with.
const (
	ofUser = 'u'
	ofName = 'n'
	ofUIDs = 'i'
)

func keyRangeOf(what byte, text string) keyRange {
	hash := fnv.New64a()
	hash.Write(append([]byte{what}, text...))
	return keyRange(firstRangeKey | hash.Sum64()*keysPerRange%firstRangeKey)
}

func (s keyRange) day(day journal.Day) uint64 { return uint64(s) + 1 + uint64(day) }

// ownerKeys returns the keys under which a record of some days is found by its user or job name.
func (r *record) ownerKeys(first, last journal.Day) (keys []uint64) {
	addKeys := func(what byte, text string) {
		switch s := keyRangeOf(what, text); {
		case text == "":
		case last-first >= mostDays:
			keys = append(keys, uint64(s))
		default:
			for day := first; day <= last; day++ {
				keys = append(keys, s.day(day))
			}
		}
	}
	add := func(user, uid, name string) {
		addKeys(ofUser, user)
		addKeys(ofUser, uid)
		addKeys(ofName, name)
		if user != "" && uid != "" {
			keys = append(keys, uint64(keyRangeOf(ofUIDs, user))+nameKey(uid)%keysPerRange)
		}
	}
	if a := r.Accounting; a != nil {
		add(a.User, a.UID, a.Name)
	}
	// A job's spans nearly all say the same.
	var lastOfJob, lastOfStep [3]string
	for span := range r.spans {
		owner, last := [3]string{span.User, span.UID, span.Name}, &lastOfJob
		if span.Step != "" {
			owner[2], last = "", &lastOfStep
		}
		if owner != *last {
			add(owner[0], owner[1], owner[2])
			*last = owner
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// uidsOf returns the UIDs that a name has had. Nodes may know a job's owner by nothing else.
func (x *Index) uidsOf(user string) (uids []string) {
	first := uint64(keyRangeOf(ofUIDs, user))
	seen := map[uint64]bool{}
	for _, t := range x.tables {
		for key, more := first, true; more; key++ {
			more = false
			t.each(key, first+keysPerRange-1, func(e entry) bool {
				key = e.key
				if !seen[key] {
					found := x.read(e).uidsOf(user)
					uids, seen[key] = append(uids, found...), len(found) > 0
				}
				more = seen[key]
				return !more
			})
		}
	}
	return uids
}

func (r *record) uidsOf(user string) (uids []string) {
	if a := r.Accounting; a != nil && a.User == user {
		uids = append(uids, a.UID)
	}
	for span := range r.spans {
		if span.User == user {
			uids = append(uids, span.UID)
		}
	}
	return slices.Compact(uids)
}

// entriesInRanges returns the entries of a period, but stops at most.
func (x *Index) entriesInRanges(what byte, texts []string, from, to metric.Time, most int) (entries []entry) {
	f := newFilter(from, to, nil)
	take := func(e entry) bool {
		if f.keeps(e) {
			entries = append(entries, e)
		}
		return len(entries) < most
	}
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		s := keyRangeOf(what, text)
		for _, t := range x.tables {
			t.each(uint64(s), uint64(s), take)
			t.each(s.day(journal.DayOf(from)), s.day(journal.DayOf(to)), take)
		}
	}
	return entries
}

// Owned returns runs sorted by start, for the caller to filter. They include every run with a record in the
// period that names one of the users, or one of their UIDs. If a job name is given, runs
// with no record of that name in the period may be left out.
func (x *Index) Owned(ctx context.Context, from, to metric.Time, users []string, name string) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		owners := slices.Clone(users)
		for _, user := range users {
			owners = append(owners, x.uidsOf(user)...)
		}
		entries := x.entriesInRanges(ofUser, owners, from, to, math.MaxInt)
		if name != "" {
			if named := x.entriesInRanges(ofName, []string{name}, from, to, len(entries)); len(named) < len(entries) {
				entries = named
			}
		}
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.position, b.position)) })
		entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.position == b.position })
		var waiting []Run
		for done := map[string]bool{}; len(entries) > 0 && ctx.Err() == nil; {
			batch := entries[:min(len(entries), windowRecords)]
			waiting, entries = append(waiting, x.mergeJobsOf(batch, done)...), entries[len(batch):]
			slices.SortFunc(waiting, compareRuns)
			// A run of a later batch may have begun before the first record that names its user.
			settled := metric.MaxTime
			if len(entries) > 0 {
				settled = (metric.Time(entries[0].from) * minute).Add(-24 * time.Hour)
			}
			for ; len(waiting) > 0 && waiting[0].Start <= settled; waiting = waiting[1:] {
				if !yield(waiting[0]) {
					return
				}
			}
		}
	}
}

// mergeJobsOf returns every run of the jobs that some entries are about, but for those that are done.
func (x *Index) mergeJobsOf(entries []entry, done map[string]bool) []Run {
	records := map[int64]*record{}
	var names []string
	for _, e := range entries {
		r := x.read(e)
		if about := r.subject(); len(about.names) > 0 && !done[about.names[0]] {
			records[e.position], names = r, append(names, about.names[0])
		}
	}
	x.gather(records, names, done)
	return x.merge(changesOf(records))
}
