package store

// Rows that a node delivers late, as from its spool after a long outage, age from their arrival, as imported ones do.

import (
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
)

const (
	// lateAfter is the precision of the retention.
	lateAfter = time.Hour
	// maxLateRuns bounds each set's record in the manifest, since a large cluster has some late rows on most days.
	maxLateRuns = 64
)

// lateUntil returns the latest tick that a producer has delivered late, given that before a batch. A row must be
// late by both the node's clock and the root's, so that one wrong clock does not keep all rows.
func (r *resumption) lateUntil(before metric.Time, b *metric.Batch) metric.Time {
	if r.Clock == 0 {
		return before
	}
	now := time.Now()
	due := min(metric.TimeOf(now), r.Clock.Add(now.Sub(r.connected))).Add(-lateAfter)
	for i := range b.Tables {
		if tick := b.Tables[i].Time; tick < due {
			before = max(before, tick)
		}
	}
	for _, gap := range b.Gaps {
		if gap.From < due {
			before = max(before, gap.From)
		}
	}
	return before
}

// lateStreams returns those of a segment that have rows which were delivered late.
func lateStreams(segment *journal.Segment) (late []journal.Stream) {
	until := map[string]metric.Time{}
	for node, progress := range segment.Senders {
		if progress.LateUntil > 0 {
			until[node] = progress.LateUntil
		}
	}
	if len(until) == 0 {
		return nil
	}
	for stream := range segment.Streams {
		if last, found := until[stream.Node]; !found || stream.Day.Start() > last {
			continue
		}
		if from, _ := stream.Bounds(); from <= until[stream.Node] {
			late = append(late, stream)
		}
	}
	return late
}

// withLate adds the days of a segment's late rows.
func (all imports) withLate(segment *journal.Segment) imports {
	for _, stream := range lateStreams(segment) {
		set := stream.Schema.Set
		all = all.with(set, stream.Day)
		if runs := all[set]; len(runs) > maxLateRuns {
			all = maps.Clone(all)
			all[set] = withoutSuperseded(runs)
		}
	}
	return all
}

// withoutSuperseded returns at most maxLateRuns: the latest, less those whose days a later one has too.
func withoutSuperseded(runs []importedDays) (kept []importedDays) {
	for _, run := range slices.Backward(runs) {
		isSuperseded := slices.ContainsFunc(kept, func(later importedDays) bool { return later.First <= run.First && run.Last <= later.Last })
		if !isSuperseded && len(kept) < maxLateRuns {
			kept = append(kept, run)
		}
	}
	slices.Reverse(kept)
	return kept
}

// arrival returns when rows for any of some days were last imported or delivered late, or 0.
func (m *manifest) arrival(set string, first, last journal.Day) metric.Time {
	return max(m.Imported.arrival(set, first, last), m.Late.arrival(set, first, last))
}

// arrivalIn returns when the imported or late rows that a file may hold arrived, or 0.
func (m *manifest) arrivalIn(file parquetfile.Info) metric.Time {
	set, _ := summedSet(file.Set)
	switch day := file.Partition().Day; {
	case file.Window > 0:
		return m.arrival(set, day-1, day) // a day's last window ends on the next
	case file.Interval == 0:
		return m.arrival(set, day, day)
	default:
		return m.Late.arrival(set, day, day) // compaction keeps sampled rows apart from imported ones, which have no interval
	}
}
