package catalog

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/statefile"
)

// IndexName is the state file that holds the Index.
const IndexName = Dir + "/index.json"

const journalKey = "journal"

// Index is an outline of the lists, so that files are missed even if their list goes with them. It has the days on which
// each directory such as parquet/cpu has files, and under "journal" the numbers of the segments.
//
// As with a file and its entry, a number is added only once its file exists, and struck off before the list is written.
type Index map[string]ranges

// ranges are the first and the last of each run of consecutive numbers, in order.
type ranges [][2]int64

func rangesOf(sorted []int64) (r ranges) {
	for _, n := range sorted {
		if last := len(r) - 1; last >= 0 && r[last][1] == n-1 {
			r[last][1] = n
		} else {
			r = append(r, [2]int64{n, n})
		}
	}
	return r
}

func (r ranges) has(n int64) bool {
	return slices.ContainsFunc(r, func(run [2]int64) bool { return run[0] <= n && n <= run[1] })
}

func (r ranges) numbers() (all []int64) {
	for _, run := range r {
		for n := run[0]; n <= run[1]; n++ {
			all = append(all, n)
		}
	}
	return all
}

func isIndexed(key string) bool { return !strings.HasPrefix(key, HourPrefix) }

func readIndex(dir disk.Dir) (Index, error) {
	index := Index{}
	err := statefile.Load(dir, IndexName, &index)
	return index, err
}

// keys returns the lists that should exist.
func (x Index) keys() (keys []string) {
	days := map[int64]bool{}
	for directory, r := range x {
		if directory == journalKey {
			keys = append(keys, journalKey)
			continue
		}
		for _, day := range r.numbers() {
			days[day] = true
		}
	}
	for day := range days {
		keys = append(keys, journal.Day(day).Directory())
	}
	return keys
}

// Days returns those of some days, or with nil of all, whose lists may have files in directories such as parquet/cpu.
func Days(dir disk.Dir, directories []string, among []journal.Day) (days []journal.Day, err error) {
	if among == nil {
		among, err = allDays(dir)
	}
	index, indexErr := readIndex(dir)
	err = cmp.Or(err, indexErr)
	for _, day := range among {
		mayHave := slices.ContainsFunc(directories, func(directory string) bool { return index[directory].has(int64(day)) })
		if !mayHave && !index.hasDay(day) {
			// A crash may have come between a new list and the index.
			exists, existsErr := disk.Exists(dir, path.Join(Dir, day.Directory()))
			mayHave, err = exists, cmp.Or(err, existsErr)
		}
		if mayHave {
			days = append(days, day)
		}
	}
	return days, err
}

func allDays(dir disk.Dir) (days []journal.Day, _ error) {
	keys, err := Keys(dir)
	for _, key := range keys {
		if day, isDay := journal.ParseDirectory(key); isDay {
			days = append(days, day)
		}
	}
	return days, err
}

func (x Index) hasDay(day journal.Day) bool {
	for directory, r := range x {
		if directory != journalKey && r.has(int64(day)) {
			return true
		}
	}
	return false
}

// standIn returns what can be told of a list that has gone. The names of its Parquet files went with it, so
// each partition that is now empty gets one file of no segments, which spans the day.
func (x Index) standIn(dir disk.Dir, key string) (list List, _ error) {
	if key == journalKey {
		for _, number := range x[key].numbers() {
			list = append(list, journal.Name(uint64(number)))
		}
		return list, nil
	}
	day, _ := journal.ParseDirectory(key)
	wholeDay := path.Base(parquetfile.Info{From: day.Start(), To: (day + 1).Start().Add(-time.Second)}.Name())
	for directory, days := range x {
		if !days.has(int64(day)) {
			continue
		}
		file, ok := parquetfile.Parse(path.Join(directory, key, wholeDay))
		if !ok {
			continue
		}
		present, err := file.Partition().List(dir)
		if err != nil {
			return nil, err
		}
		if len(present) == 0 {
			list = append(list, file.Name())
		}
	}
	slices.Sort(list)
	return list, nil
}

// with returns the Index that agrees with a list, and reports whether that has anything which x lacks, or lacks anything of it.
func (x Index) with(key string, list List) (next Index, gains, loses bool) {
	day, isDay := journal.ParseDirectory(key)
	listed := map[string][]int64{}
	for _, entry := range list.Under("") {
		switch extension := path.Ext(entry.Name); {
		case entry.Lost:
		case isDay && extension == ".parquet":
			listed[path.Dir(path.Dir(entry.Name))] = []int64{int64(day)}
		case key == journalKey:
			number, _ := strconv.ParseInt(strings.TrimSuffix(path.Base(entry.Name), extension), 10, 64) // the list has a checksum
			listed[key] = append(listed[key], number)
		}
	}
	next = maps.Clone(x)
	for directory, r := range x {
		if isDay && directory != journalKey && r.has(int64(day)) && listed[directory] == nil {
			next[directory], loses = rangesOf(slices.DeleteFunc(r.numbers(), func(n int64) bool { return n == int64(day) })), true
		}
	}
	for directory, numbers := range listed {
		if slices.ContainsFunc(numbers, func(n int64) bool { return !x[directory].has(n) }) {
			all := slices.Concat(x[directory].numbers(), numbers)
			slices.Sort(all)
			next[directory], gains = rangesOf(slices.Compact(all)), true
		}
	}
	if segments := rangesOf(listed[key]); key == journalKey && !slices.Equal(next[key], segments) {
		next[key], loses = segments, true
	}
	maps.DeleteFunc(next, func(_ string, r ranges) bool { return len(r) == 0 })
	return next, gains, loses
}
