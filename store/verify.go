package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/statefile"
)

// Verify reads all of the store in dir, which a root may be writing. It tells found of each damaged file and,
// unless allowMissing is set, of each file of rows that is missing; if there is any, its error says what to do.
// It returns how many files of rows it has read.
func Verify(ctx context.Context, dir string, allowMissing bool, found func(error)) (files int, err error) {
	var damaged, missing int
	files, err = verify(ctx, disk.OS(dir), func(fault error) {
		switch {
		case !errors.Is(fault, damage.ErrMissing):
			damaged++
		case allowMissing:
			return
		default:
			missing++
		}
		found(fault)
	})
	switch {
	case err == nil && damaged > 0:
		err = damage.Errorf(disk.OS(dir), "faults in %s: %d", dir, damaged+missing)
	case err == nil && missing > 0:
		err = fmt.Errorf("files are missing from %s; put them back, or pass --allow-missing, or to go on without them %s", dir, damage.Advice(disk.OS(dir)))
	}
	return files, err
}

type verifier struct {
	ctx   context.Context
	dir   disk.Dir
	found func(error)
	files int
}

func verify(ctx context.Context, dir disk.Dir, found func(error)) (files int, err error) {
	// The watermarks are read first, so that they are not ahead.
	before, _ := readWatermarks(dir)
	m, err := readManifest(dir)
	if err != nil {
		return 0, err
	}
	// The other checks would stumble over these.
	if faults := misplacedFaults(dir, true); len(faults) > 0 {
		for _, fault := range faults {
			found(fault)
		}
		return 0, nil
	}
	// Several checks may meet the same fault.
	told := map[string]bool{}
	v := verifier{ctx: ctx, dir: dir, found: func(fault error) {
		if fault != nil && !told[fault.Error()] {
			told[fault.Error()] = true
			found(fault)
		}
	}}
	for _, fault := range slices.Concat(verifyState(dir), checkAges(dir), jobindex.Verify(dir, m.JobFiles), verifyRunTable(dir)) {
		v.found(fault)
	}
	err = errors.Join(v.otherState(m), v.journal(m), v.parquet(m, before))
	if _, csvErr := csvlog.ReadCheckpoint(dir); err == nil && csvErr == nil {
		err = csvlog.Verify(dir, func(_ string, fault error) error { return v.checked(fault) })
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return v.files, err
}

// otherState checks the files without which a root still starts.
func (v *verifier) otherState(m *manifest) error {
	for _, name := range slices.Sorted(maps.Keys(pairedFiles())) {
		v.found(statefile.VerifySpare(v.dir, name))
	}
	faults, err := mergestate.Verify(v.dir, m.Archived)
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		v.found(faults[name])
	}
	return errors.Join(err, eachBrokenJSON(v.dir, func(name string) error {
		v.found(damage.Errorf(v.dir, "%s is damaged", v.dir.Path(name)))
		return nil
	}))
}

// eachBrokenJSON calls visit with each file that is not JSON, of those that the rest of a root keeps in state/.
func eachBrokenJSON(dir disk.Dir, visit func(name string) error) error {
	paired := pairedFiles()
	return disk.Walk(dir, "state", func(name string, _ int64) error {
		if path.Ext(name) != ".json" || paired[name] != nil {
			return nil
		}
		text, err := disk.ReadFile(dir, name)
		if err != nil || json.Valid(text) {
			return disk.IgnoreNotExist(err)
		}
		return visit(name)
	})
}

// checked counts a file and reports its error, unless that only says that a root has removed it meanwhile.
func (v *verifier) checked(err error) error {
	v.files++
	if !errors.Is(err, fs.ErrNotExist) && v.ctx.Err() == nil {
		v.found(err)
	}
	return v.ctx.Err()
}

func (v *verifier) journal(m *manifest) error {
	mark := readMark(v.dir)
	numbers, err := journal.List(v.dir)
	kept := map[uint64]keptSegment{}
	for _, k := range m.Kept {
		kept[k.Number], numbers = k, append(numbers, k.Number)
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	for i, number := range numbers {
		var segment *journal.Segment
		var fault error
		file := journal.NewFile(v.dir, number)
		if k, isKept := kept[number]; isKept {
			segment, fault = readKept(v.dir, k, file)
		} else {
			segment, fault = holdSegment(file, i == len(numbers)-1)
		}
		if fault == nil && number > m.Archived {
			fault = mark.check(v.dir, number, segment.Size)
		}
		if fault == nil {
			fault = decodeAll(v.ctx, segment)
		}
		file.Release()
		if err := v.checked(fault); err != nil {
			return err
		}
	}
	return err
}

func decodeAll(ctx context.Context, segment *journal.Segment) error {
	bySchema := map[*metric.Schema][]journal.Stream{}
	for stream := range segment.Streams {
		bySchema[stream.Schema] = append(bySchema[stream.Schema], stream)
	}
	for schema, streams := range bySchema {
		for _, rows := range journal.Sources(streams, merge.All(schema)) {
			if err := merge.Each(ctx, rows, func(*metric.Series) error { return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *verifier) parquet(m *manifest, before watermarks) error {
	sets, err := partitionsBySet(v.dir)
	if err != nil {
		return err
	}
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		found, err := examineSet(v.ctx, v.dir, m, before.Rolled, sets[set], func() (watermarks, error) { return readWatermarks(v.dir) })
		if err != nil {
			return err
		}
		v.files += found.read
		for _, fault := range found.faults {
			v.found(fault.err)
		}
		for _, file := range found.passedOver {
			v.found(damage.Errorf(v.dir, "%s is not in the roll-ups, as it was damaged or missing when they were made", v.dir.Path(file.Name())))
		}
		for _, hole := range found.holes {
			v.found(Errorf(damage.ErrMissing, "%s: rows from %s to %s are missing, though they have not expired",
				v.dir.Path(path.Join(parquetfile.Root(hole.window), set)), hole.From, hole.To))
		}
	}
	return nil
}

func partitionsBySet(dir disk.Dir) (map[string][]parquetfile.Partition, error) {
	partitions, err := allPartitions(dir)
	bySet := map[string][]parquetfile.Partition{}
	for _, partition := range partitions {
		bySet[partition.Set] = append(bySet[partition.Set], partition)
	}
	return bySet, err
}
