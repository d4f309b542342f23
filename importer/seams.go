package importer

// A file system's totals depend on the mounts that an import has seen come and go. So those of two imports may not
// follow on from each other, and then no rate may be taken where they meet.

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"strobe/importer/ldms"
	"strobe/metric"
	"strobe/store"
)

var basisMetric = metric.Metric{
	Name: ldms.BasisColumn, Kind: metric.Gauge, Type: metric.Text,
	Help: "Identifies the mounts and corrections behind imported totals. It is null where they are the counters of one mount.",
}

// basisOf returns a text that is the same for two rows of totals if they were added up in the same way.
func basisOf(totals *metric.Vector, readings map[string]*metric.Vector, counters []int) string {
	hash, isPlain := crc32.NewIEEE(), len(readings) == 1
	fmt.Fprintf(hash, "%q", slices.Sorted(maps.Keys(readings)))
	for _, column := range counters {
		correction, known := totals.Get(column, metric.Uint).Uint()
		for _, reading := range readings {
			count, _ := reading.Get(column, metric.Uint).Uint()
			correction -= count
		}
		if known && correction != 0 {
			fmt.Fprintln(hash, column, correction)
			isPlain = false
		}
	}
	if isPlain {
		return ""
	}
	return fmt.Sprintf("m%08x", hash.Sum32())
}

// totalsRow is a row of a file system, in the import or in the store.
type totalsRow struct {
	tick           metric.Time
	job            string
	basis          metric.Value
	isNew, isBreak bool
}

// seamFinder walks through new and stored rows together.
type seamFinder struct {
	staging *store.Import
	table   metric.Table
	// previous is keyed by node and instance.
	previous map[[2]string]totalsRow
}

// breakSeams stages a break wherever a new row meets a stored one of another basis. Nodes and days are those of the new rows.
func breakSeams(ctx context.Context, staging *store.Import, rows, existing *store.Reader, set string, nodes []string, days []metric.Time) error {
	mine, theirs := rows.Schema(set), existing.Schema(set)
	if theirs == nil || mine.Index(ldms.BasisColumn) < 0 && theirs.Index(ldms.BasisColumn) < 0 {
		return nil
	}
	stored, err := existing.Days(set)
	if err != nil {
		return err
	}
	f := seamFinder{staging: staging, table: metric.Table{Schema: mine}, previous: map[[2]string]totalsRow{}}
	for _, day := range withNeighbours(days, stored) {
		q := store.Query{Set: set, Metrics: []string{ldms.BasisColumn}, Nodes: nodes, From: day, To: day.Add(24*time.Hour) - 1}
		if err := f.walk(metric.NewCursor(rows.Scan(ctx, q)), metric.NewCursor(existing.Scan(ctx, q))); err != nil {
			return err
		}
	}
	return nil
}

// withNeighbours adds the days beside each day, and the nearest of the stored ones on either side.
func withNeighbours(days, stored []metric.Time) (all []metric.Time) {
	for _, day := range days {
		all = append(all, max(0, day.Add(-24*time.Hour)), day, day.Add(24*time.Hour))
		before, _ := slices.BinarySearch(stored, day)
		after, _ := slices.BinarySearch(stored, day+1)
		all = append(all, stored[max(0, before-1):min(len(stored), after+1)]...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (f *seamFinder) walk(rows, stored *metric.Cursor) error {
	defer rows.Close()
	defer stored.Close()
	for rows.Series != nil || stored.Series != nil {
		next := stored
		if stored.Series == nil || rows.Series != nil && stored.Compare(rows.Series, rows.Row) > 0 {
			next = rows
		}
		if err := f.observe(next.Series, next.Row, next == rows); err != nil {
			return err
		}
		next.Advance(1)
	}
	return cmp.Or(rows.Err, stored.Err)
}

func (f *seamFinder) observe(s *metric.Series, i int, isNew bool) error {
	const distance = time.Millisecond
	key := [2]string{s.Node, s.Instance}
	row := totalsRow{tick: s.Times[i], job: s.Jobs[i], basis: s.Value(i, 0), isNew: isNew, isBreak: s.Offsets[i] == metric.StepOffset}
	previous, seen := f.previous[key]
	if seen && previous.tick == row.tick {
		return nil // a repeat
	}
	f.previous[key] = row
	if !seen || previous.isNew == isNew || previous.isBreak || row.isBreak || previous.basis.String() == row.basis.String() {
		return nil
	}
	// A break is what a node sends after a step of its clock: a row of nulls, across which no reader takes a rate.
	f.table.Reset(f.table.Schema)
	f.table.Time, f.table.Offset = previous.tick.Add(distance), metric.StepOffset
	if isNew {
		f.table.Time = row.tick.Add(-distance)
	}
	added := f.table.Add(s.Instance)
	if previous.job == row.job {
		added.Job = row.job
	}
	return f.staging.AddTable(s.Node, &f.table)
}
