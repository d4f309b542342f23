package store

// This file joins the catalog, which says what files the store should have, to the files that it has.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/parquetfile"
)

// ErrMergeStatesLost matches the error of Writer.MergeStates for a period whose rows can no longer be revised.
var ErrMergeStatesLost = mergestate.ErrLost

// listedIn returns the files of a partition that a list has, and those that it records as lost.
func listedIn(list catalog.List, partition parquetfile.Partition) (expected, lost []parquetfile.Info) {
	prefix := partition.Directory() + "/"
	for _, entry := range list.Under(prefix) {
		if file, ok := partition.ParseBase(entry.Name[len(prefix):]); ok && entry.Lost {
			lost = append(lost, file)
		} else if ok {
			expected = append(expected, file)
		}
	}
	return expected, lost
}

// listPartition returns the files that a partition has, retired ones included, and those that it lacks. The list is
// that of its day, and a root may have changed the store since it was read.
func listPartition(dir disk.Dir, list catalog.List, partition parquetfile.Partition) (present, missing []parquetfile.Info, err error) {
	present, err = partition.ListWithRetired(dir)
	expected, _ := listedIn(list, partition)
	missing = parquetfile.Missing(expected, present)
	if err != nil || len(missing) == 0 {
		return present, nil, err
	}
	// A root strikes a file off before it deletes it.
	list, err = catalog.Read(dir, partition.Day.Directory())
	return present, slices.DeleteFunc(missing, func(file parquetfile.Info) bool { return !list.Has(file.Name()) }), err
}

// allPartitions returns those that have a directory, or files in the catalog. It passes over damaged lists.
func allPartitions(dir disk.Dir) ([]parquetfile.Partition, error) {
	partitions, err := parquetfile.Partitions(dir, tiers())
	keys, keysErr := catalog.Keys(dir)
	for _, key := range keys {
		list, _ := catalog.Read(dir, key)
		for _, entry := range list.Under("") {
			if file, ok := parquetfile.Parse(entry.Name); ok {
				partitions = append(partitions, file.Partition())
			}
		}
	}
	slices.SortFunc(partitions, comparePartitions)
	return slices.Compact(partitions), cmp.Or(err, keysErr)
}

func comparePartitions(a, b parquetfile.Partition) int {
	return cmp.Or(cmp.Compare(a.Set, b.Set), cmp.Compare(a.Window, b.Window), cmp.Compare(a.Day, b.Day))
}

func errMissingFile(dir disk.Dir, name string) error {
	return fmt.Errorf("%s is %w", dir.Path(shownName(name)), damage.ErrMissing)
}

// shownName gives the directory of a file of no segments, which stands for those whose names are unknown.
func shownName(name string) string {
	if file, ok := parquetfile.Parse(name); ok && file.Last == 0 {
		return file.Partition().Directory()
	}
	return name
}

func entriesOf(files []parquetfile.Info) (entries []catalog.Entry) {
	for _, file := range files {
		entries = append(entries, catalog.Entry{Name: file.Name()})
	}
	return entries
}

func namesOf(files []parquetfile.Info) (names []string) {
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

// list returns a partition's files for merging. Those that are missing are among them and count as damaged,
// since a file that was merged from their neighbours would pass for having their rows.
func (c *compactor) list(partition parquetfile.Partition) ([]parquetfile.Info, error) {
	listed, listErr := catalog.Read(c.dir, partition.Day.Directory())
	files, err := partition.List(c.dir)
	if err != nil || listErr != nil {
		return nil, cmp.Or(err, listErr)
	}
	expected, _ := listedIn(listed, partition)
	for _, file := range parquetfile.Missing(expected, files) {
		if !c.isDamaged(file) {
			c.leaveOut(file, errMissingFile(c.dir, file.Name()))
		}
		files = append(files, file)
	}
	parquetfile.Sort(files)
	return parquetfile.Current(files), nil
}

// list returns a partition's files for reading. Those that are missing are among them, and fail to be read.
func (s *scan) list(partition parquetfile.Partition, saved watermarks) ([]parquetfile.Info, error) {
	listed, known := s.lists[partition.Day]
	if !known {
		var err error
		listed, err = catalog.Read(s.dir, partition.Day.Directory())
		s.addDamage(err)
		s.lists[partition.Day] = listed
	}
	files, missing, err := listPartition(s.dir, listed, partition)
	if err != nil {
		return nil, err
	}
	var seen reach
	seen.add(files)
	if seen.last > s.manifest.Archived+uint64(len(s.live)) || seen.compacted > saved.Target {
		// Usually a root has moved on since the Reader was opened.
		if err := seen.check(s.dir); err != nil {
			return nil, err
		}
	}
	s.missing = append(s.missing, missing...)
	return append(files, missing...), nil
}

// listedDays returns the days other than the known ones on which the catalog has files of the scan's set.
func (s *scan) listedDays(known []journal.Day) (more []journal.Day, _ error) {
	var directories []string
	for _, window := range tiers() {
		directories = append(directories, path.Join(parquetfile.Root(window), s.query.Set))
	}
	days, err := catalog.Days(s.dir, directories, fewDays(s.selection))
	days = slices.DeleteFunc(days, func(day journal.Day) bool {
		_, isKnown := slices.BinarySearch(known, day)
		return isKnown
	})
	for _, day := range daysWithin(days, s.selection) {
		listed, _ := catalog.Read(s.dir, day.Directory()) // nothing says that the set had rows on that day
		hasFiles := func(window time.Duration) bool {
			expected, _ := listedIn(listed, parquetfile.Partition{Window: window, Set: s.query.Set, Day: day})
			return len(expected) > 0
		}
		if slices.ContainsFunc(tiers(), hasFiles) {
			more = append(more, day)
		}
	}
	return more, err
}

// wasPassedOver reports whether a raw file is not in the roll-ups of its segments, as it was damaged or missing
// when they were made. All others have been merged by then. An expired file may linger unmerged in retired/.
func wasPassedOver(file parquetfile.Info, rolled uint64, expired metric.Time) bool {
	return file.Window == 0 && file.Level == 0 && file.Last <= rolled && file.To > expired
}

// readKept is holdSegment, but returns an empty segment if it has expired.
func readKept(dir disk.Dir, kept keptSegment, file *journal.File) (*journal.Segment, error) {
	segment, err := holdSegment(file, false)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && isExpected(dir, kept.Number):
		return nil, damage.Errorf(dir, "%w", errMissingFile(dir, journal.Name(kept.Number)))
	case missing:
		return &journal.Segment{}, nil
	case err == nil && segment.Size < kept.Size:
		return segment, damaged(dir, kept.Number, errors.New("the file is cut short"))
	}
	return segment, err
}

// isExpected reports whether the catalog expects a segment. One that it does not has expired.
func isExpected(dir disk.Dir, segment uint64) bool {
	name := journal.Name(segment)
	list, err := catalog.Read(dir, catalog.KeyOf(name))
	return err != nil || list.Has(name)
}

// completeCatalog lists the files that the first release wrote, or that a crash left unlisted, and strikes off
// those that have been replaced. No file may be deleted meanwhile.
func completeCatalog(dir disk.Dir, files *catalog.Writer, m *manifest) error {
	// Each day's list is written once.
	byKey := map[string][]string{}
	note := func(name string) { byKey[catalog.KeyOf(name)] = append(byKey[catalog.KeyOf(name)], name) }
	err := eachPartition(dir, func(_ parquetfile.Partition, present []parquetfile.Info) error {
		for _, file := range parquetfile.Current(present) {
			note(file.Name())
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := csvlog.EachSavedFile(dir, note); err != nil {
		return err
	}
	for _, kept := range m.Kept {
		if exists, _ := disk.Exists(dir, journal.Name(kept.Number)); exists {
			note(journal.Name(kept.Number))
		}
	}
	// A crash may have come between a list and the index.
	keys, err := catalog.Keys(dir)
	if err == nil {
		err = files.Renew(dir, keys)
	}
	if err != nil {
		return err
	}
	for key, names := range byKey {
		list, err := catalog.Read(dir, key)
		if err != nil {
			return err
		}
		var unlisted []catalog.Entry
		for _, name := range slices.DeleteFunc(names, list.Has) {
			unlisted = append(unlisted, catalog.Entry{Name: name})
		}
		if err := files.Update(dir, unlisted, replacedBy(list, unlisted)); err != nil {
			return err
		}
	}
	return nil
}

// replacedBy returns the listed files whose rows are in the new ones.
func replacedBy(list catalog.List, added []catalog.Entry) (names []string) {
	for _, entry := range added {
		file, ok := parquetfile.Parse(entry.Name)
		if !ok || file.Level == 0 {
			continue
		}
		expected, _ := listedIn(list, file.Partition())
		for _, old := range expected {
			if len(file.Inputs([]parquetfile.Info{old})) > 0 {
				names = append(names, old.Name())
			}
		}
	}
	return names
}
