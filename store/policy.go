package store

import (
	"cmp"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/parquetfile"
)

// sequences splits a shelf's files into those that may be merged with each other.
func sequences(files []parquetfile.Info) (all [][]parquetfile.Info) {
	position := map[time.Duration]int{}
	for _, file := range files {
		key := cmp.Or(file.Window, file.Interval)
		if _, known := position[key]; !known {
			position[key], all = len(all), append(all, nil)
		}
		all[position[key]] = append(all[position[key]], file)
	}
	return all
}

// splitAt returns the runs between barriers. A file's name claims all segments
// from its first to its last, so no merge may reach across what it leaves out.
func splitAt[T any](items []T, isBarrier func(T) bool) (runs [][]T) {
	for len(items) > 0 {
		end := slices.IndexFunc(items, isBarrier)
		if end < 0 {
			return append(runs, items)
		} else if end > 0 {
			runs = append(runs, items[:end])
		}
		items = items[end+1:]
	}
	return runs
}

// bundle is the files with the same segments, which are merged together or not at all.
type bundle struct {
	files []parquetfile.Info
	bytes int64
	level int
	// final is set if it is not to be written again.
	final bool
}

// chooseFiles returns some of a shelf's that are worth merging, or nil.
func (u *upkeep) chooseFiles(shelf parquetfile.Shelf, settled bool) ([]parquetfile.Info, error) {
	files, err := shelf.List(u.dir)
	if err != nil {
		return nil, err
	}
	for _, sequence := range sequences(files) {
		var bundles []bundle
		for i, file := range sequence {
			size, err := disk.Size(u.dir, file.Name())
			if err != nil {
				return nil, err
			}
			if i == 0 || file.First != sequence[i-1].First {
				bundles = append(bundles, bundle{level: file.Level})
			}
			b := &bundles[len(bundles)-1]
			b.files, b.bytes = append(b.files, file), b.bytes+size
			b.final = b.final || file.Level == 0 || file.Last > u.marks.Rolled || u.isDamaged(file) || isLargeEnough(file, size)
		}
		for _, run := range splitAt(bundles, func(b bundle) bool { return b.final }) {
			var chosen []parquetfile.Info
			for _, b := range choose(run, settled, shelf.Window > 0) {
				chosen = append(chosen, b.files...)
			}
			if len(chosen) > 1 {
				return chosen, nil
			}
		}
	}
	return nil, nil
}

// isLargeEnough reports whether merging would gain little: the file's series
// are long enough to compress well, and such files are few.
func isLargeEnough(file parquetfile.Info, size int64) bool {
	const longSeries = 2700
	step := cmp.Or(file.Window, file.Interval, time.Minute)
	return size >= 64<<20 && file.To.Sub(file.From)/step >= longSeries || size >= 1<<30 && file.Level >= 2
}

// choose picks from a run of bundles. While a day grows, only those of one
// level are merged, so that a row is written once for each factor of fanIn.
func choose(run []bundle, settled, isRollUp bool) []bundle {
	enough := fanIn
	most := mostInputs
	if isRollUp {
		enough, most = enough/2, most/2 // they are small, wide, and read in a hurry
	}
	for start, end := 0, 0; start < len(run); start = end {
		for end < len(run) && run[end].level == run[start].level {
			end++
		}
		if end-start >= enough {
			return run[start:min(end, start+most)]
		}
	}
	if !settled {
		return nil
	}
	run = run[max(0, len(run)-most):]
	var rest int64
	for _, b := range run {
		rest += b.bytes
	}
	// A few late rows are not worth writing a large file again.
	for len(run) > 1 && run[0].bytes > max(1<<20, 8*(rest-run[0].bytes)) {
		run, rest = run[1:], rest-run[0].bytes
	}
	return run
}
