package store

import (
	"time"

	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

// fewDays returns the days that daysWithin keeps, or nil if they are many. Looking for each
// of a few costs the same in any store, while listing costs in proportion to its age.
func fewDays(selection *merge.Selection) (days []journal.Day) {
	const most = 5
	first, last := dayBounds(selection)
	for day := first; day <= last && last-first < most; day++ {
		days = append(days, day)
	}
	return days
}

// daysWithFiles returns the days on which the selected set may have files in a tier. It may leave out those that daysWithin would.
func (r *Reader) daysWithFiles(window time.Duration, selection *merge.Selection) (days []journal.Day, _ error) {
	few := fewDays(selection)
	if few == nil {
		return parquetfile.Days(r.dir, window, selection.Schema.Set)
	}
	for _, day := range few {
		names, err := r.dir.List(parquetfile.Partition{Window: window, Set: selection.Schema.Set, Day: day}.Directory())
		// A scan meets the error again if it needs that directory, and it may not.
		if len(names) > 0 || err != nil {
			days = append(days, day)
		}
	}
	return days, nil
}
