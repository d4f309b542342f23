package store

// Compaction turns the many small files that the archive writes into a few large ones, and bounds how often a
// row is rewritten. It works within a partition, which is one day of a set or of one of its roll-ups. A file's
// name has the journal segments that it covers and its level, the number of merges that its rows have been through.
//
// For example, with a segment every 5 minutes, a day of one set goes like this:
//
//	when                             files that are merged           into        level
//	each segment is archived                                         s1, s2, ... 0
//	every 6 segments (rollEvery)     s1 ... s6                       s1-6        1
//	                                 s7 ... s12                      s7-12       1
//	at 16 files of a level (fanIn)   s1-6 ... s91-96                 s1-96       2
//	                                 s97-102 ... s187-192            s97-192     2
//	                                 s193-198 ... s283-288           s193-288    2
//	after a quiet hour (settleAfter) s1-96, s97-192, s193-288        s1-288      3
//
// The merge into level 1 also makes the roll-ups, and is chosen in compact.go. This file chooses the later merges.
// If a late row now brings s300, the large s1-288 is not rewritten for it, and the day keeps two files.
//
// A merge takes only neighbours. If s97-192 were damaged, merging the other two would give a file named s1-288,
// which readers would take to replace s97-192 too. So a file that is left out splits the sequence, and each
// side is merged alone. Files that are large enough already are left out in the same way.

import (
	"cmp"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/parquetfile"
)

// sequences splits a partition's files by sampling interval, since only files of one interval may be merged.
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

// splitAt splits items at each barrier, and drops the barriers.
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

// fileGroup is the files with the same segments, which are merged together or not at all.
type fileGroup struct {
	files []parquetfile.Info
	bytes int64
	level int
	// final is set if it is not to be written again.
	final bool
}

// chooseFiles returns files of a partition that are worth merging, or nil.
func (c *compactor) chooseFiles(partition parquetfile.Partition, settled bool) ([]parquetfile.Info, error) {
	files, err := c.list(partition)
	if err != nil {
		return nil, err
	}
	for _, sequence := range sequences(files) {
		var groups []fileGroup
		for i, file := range sequence {
			size, err := disk.Size(c.dir, file.Name())
			if err != nil && !c.isDamaged(file) {
				return nil, err
			}
			if i == 0 || file.First != sequence[i-1].First {
				groups = append(groups, fileGroup{level: file.Level})
			}
			b := &groups[len(groups)-1]
			b.files, b.bytes = append(b.files, file), b.bytes+size
			b.final = b.final || file.Level == 0 || file.Last > c.watermarks.Rolled || c.isDamaged(file) || isLargeEnough(file, size)
		}
		for _, run := range splitAt(groups, func(b fileGroup) bool { return b.final }) {
			var chosen []parquetfile.Info
			for _, b := range choose(run, settled, partition.Window > 0) {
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

// choose returns the consecutive groups to merge. Until the partition is settled, it takes only groups of one
// level, so that a row is rewritten once for each factor of fanIn.
func choose(run []fileGroup, settled, isRollUp bool) []fileGroup {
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
