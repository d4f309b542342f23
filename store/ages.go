package store

// This file finds the parts of a store that are of different ages, as after one of them was restored from a backup.
//
// Everything in a store comes from the journal's numbered segments, and says which it has got to. One rule follows:
// each segment that any part knows of has either been archived, by the manifest's word, or is still in the journal.

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/internal/disk"
	"strobe/store/internal/catalog"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/statefile"
)

// pairedFiles are those that package statefile keeps. Each function returns a value to parse the file into.
func pairedFiles() map[string]func() any {
	return map[string]func() any{
		manifestName:          func() any { return new(manifest) },
		positionsName:         func() any { return new(savedPositions) },
		watermarksName:        func() any { return new(watermarks) },
		csvlog.CheckpointName: func() any { return new(csvlog.Checkpoint) },
		catalog.IndexName:     func() any { return new(catalog.Index) },
		inventoryName:         func() any { return new(savedInventory) },
		forgottenName:         func() any { return new(forgotten) },
		claimsName:            func() any { return new(nodenames.Claims) },
		decisionsName:         func() any { return new(nodenames.Decisions) },
	}
}

// verifyState returns an error for each of the store's own state files that is damaged, or older than its spare.
func verifyState(dir disk.Dir) (faults []error) {
	files := pairedFiles()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		faults = append(faults, statefile.Load(dir, name, files[name]()))
	}
	_, err := readHolds(dir)
	return slices.DeleteFunc(append(faults, err), func(err error) bool { return err == nil })
}

// savedPositions is how much of each producer the archived segments have.
type savedPositions struct {
	// Through is 0 in the first release's file, which is the list alone.
	Through   uint64             `json:"through"`
	Positions []journal.Position `json:"positions"`

	exists bool
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *savedPositions) UnmarshalJSON(text []byte) error {
	type plain savedPositions
	p.exists = true
	if text[0] != '{' {
		return json.Unmarshal(text, &p.Positions)
	}
	return fastjson.Unmarshal(text, (*plain)(p))
}

func loadPositions(dir disk.Dir) (saved savedPositions, err error) {
	err = statefile.Load(dir, positionsName, &saved)
	return saved, err
}

func readPositions(dir disk.Dir) ([]journal.Position, error) {
	saved, err := loadPositions(dir)
	return saved.Positions, err
}

// areBehind reports whether the positions lack segments that have been archived.
func (p *savedPositions) areBehind(archived uint64) bool {
	return !p.exists && archived > 0 || p.Through > 0 && p.Through < archived
}

// reach is how far the Parquet files have got.
type reach struct {
	// last is the last segment in any file, and compacted the last in any that the compactor wrote.
	last, compacted uint64
}

func (r *reach) add(files []parquetfile.Info) {
	for _, file := range files {
		r.last = max(r.last, file.Last)
		if file.Level > 0 {
			r.compacted = max(r.compacted, file.Last)
		}
	}
}

func parquetReach(dir disk.Dir) (r reach, err error) {
	err = eachPartition(dir, func(_ parquetfile.Partition, files []parquetfile.Info) error {
		r.add(files)
		return nil
	})
	return r, err
}

// check returns an error if the files are ahead of the manifest or the watermarks. It reads those itself, so it
// holds beside a root.
func (r reach) check(dir disk.Dir) error {
	saved, err := readWatermarks(dir)
	if err != nil {
		return err
	}
	// The archive writes a segment's files before the manifest, and the segment goes only after that.
	isWaiting, err := disk.Exists(dir, journal.Name(r.last))
	if err != nil {
		return err
	}
	m, err := readManifest(dir)
	switch {
	case err != nil:
		return err
	case r.last > m.Archived+1 || r.last > m.Archived && !isWaiting || saved.Target > m.Archived:
		return errOlder(dir, manifestName)
	case r.compacted > saved.Target:
		return errOlder(dir, watermarksName)
	}
	return nil
}

func errOlder(dir disk.Dir, name string) error {
	return damage.Errorf(dir, "%s is missing, or older than the rest of the store", dir.Path(name))
}

// checkJournal returns an error if the journal lacks what was synced to it. known is the last segment that any other
// part knows of, and sizes has the sound bytes of each segment that waits for the archive.
func checkJournal(dir disk.Dir, m *manifest, mark journalMark, known uint64, sizes map[uint64]int64) error {
	if mark.Store != "" && mark.Store != m.ID {
		return damage.Errorf(dir, "%s and %s belong to different stores", dir.Path(manifestName), dir.Path(markName))
	}
	known = max(known, mark.last())
	for number := range sizes {
		known = max(known, number)
	}
	for number := m.Archived + 1; number <= known; number++ {
		size, exists := sizes[number]
		if !exists {
			return damage.Errorf(dir, "%s is missing, or %s is older than the rest of the store", dir.Path(journal.Name(number)), manifestName)
		}
		if err := mark.check(dir, number, size); err != nil {
			return err
		}
	}
	return nil
}

// checkAges returns the faults for which a root refuses the store, but for damage within the journal's segments.
// It holds beside a root.
func checkAges(dir disk.Dir) (faults []error) {
	// A fault must show twice, since a listing of the journal may miss a segment that an import adds meanwhile.
	for seen := 0; seen < 2; {
		before, err := manifestBytes(dir)
		if err != nil {
			return []error{err}
		}
		faults = checkAgesOnce(dir)
		if len(faults) == 0 {
			break
		}
		if after, _ := manifestBytes(dir); slices.Equal(before, after) {
			seen++
		}
	}
	return faults
}

func checkAgesOnce(dir disk.Dir) []error {
	m, err := readManifest(dir)
	if err != nil {
		return []error{err}
	}
	positions, positionsErr := loadPositions(dir)
	if positionsErr == nil && positions.areBehind(m.Archived) {
		positionsErr = errOlder(dir, positionsName)
	}
	csv, csvErr := csvCheckpoint(dir, m)
	files, filesErr := parquetReach(dir)
	if filesErr == nil {
		filesErr = files.check(dir)
	}
	mark := readMark(dir)
	sizes, journalErr := waitingSizes(dir, m)
	if journalErr == nil {
		journalErr = checkJournal(dir, m, mark, max(positions.Through, csv.Through), sizes)
	}
	faults := []error{checkNoRepair(dir), positionsErr, csvErr, filesErr, journalErr, jobindex.CheckSizes(dir, m.JobFiles, len(sizes) > 0)}
	keys, err := catalog.Keys(dir)
	for _, key := range keys {
		_, err := catalog.Read(dir, key)
		faults = append(faults, err)
	}
	return slices.DeleteFunc(append(faults, err), func(err error) bool { return err == nil })
}

// csvCheckpoint fails if the checkpoint is missing, or needs segments that have gone.
func csvCheckpoint(dir disk.Dir, m *manifest) (csvlog.Checkpoint, error) {
	// A segment goes only after the checkpoint has passed it.
	segments, err := journal.List(dir)
	if err != nil {
		return csvlog.Checkpoint{}, err
	}
	saved, err := csvlog.CheckedCheckpoint(dir)
	for number := saved.Through + 1; err == nil && m.writes(CSV) && number <= m.Archived; number++ {
		if _, exists := slices.BinarySearch(segments, number); !exists {
			err = errOlder(dir, csvlog.CheckpointName)
		}
	}
	return saved, err
}

// waitingSizes returns the lengths of the segments that are not archived.
func waitingSizes(dir disk.Dir, m *manifest) (map[uint64]int64, error) {
	numbers, err := journal.List(dir)
	sizes := map[uint64]int64{}
	for _, number := range numbers {
		if number > m.Archived {
			size, sizeErr := disk.Size(dir, journal.Name(number))
			sizes[number], err = size, errors.Join(err, sizeErr)
		}
	}
	return sizes, err
}

// repairName exists while a repair is under way, and holds the gaps that it has yet to record.
const repairName = "repair.json"

func checkNoRepair(dir disk.Dir) error {
	exists, err := disk.Exists(dir, repairName)
	if exists {
		return fmt.Errorf("a repair of %s has not finished; unless it is still running, run `strobe store repair --data %[1]s` again", dir.Path("."))
	}
	return err
}
