package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/parquetfile"
)

// Verify reads all of the store in dir, which a root may be writing. It tells found of each damaged file and,
// unless allowMissing is set, of each period whose rows are missing; if there is any, its error says what to do.
// It returns how many files of rows it has read.
func Verify(ctx context.Context, dir string, allowMissing bool, found func(error)) (files int, err error) {
	var damaged, missing int
	files, err = verify(ctx, disk.OS(dir), func(fault error) {
		switch {
		case !errors.Is(fault, fs.ErrNotExist):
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
		err = fmt.Errorf("damaged files in %s: %d; restore each from a backup, or remove it to go on without its rows", dir, damaged)
	case err == nil && missing > 0:
		err = fmt.Errorf("files are missing from %s; restore them from a backup, or go on without them and pass --allow-missing", dir)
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
	m, err := readManifest(dir)
	if err != nil {
		return 0, err
	}
	v := verifier{ctx: ctx, dir: dir, found: found}
	before, watermarksErr := readWatermarks(dir)
	_, positionsErr := readPositions(dir)
	_, holdsErr := readHolds(dir)
	_, csvErr := csvlog.ReadCheckpoint(dir)
	for _, err := range slices.Concat([]error{watermarksErr, positionsErr, holdsErr, csvErr}, jobindex.Verify(dir, m.JobFiles), mergestate.Verify(dir, m.Archived)) {
		if err != nil {
			found(err)
		}
	}
	err = errors.Join(v.journal(), v.parquet(m, before))
	if err == nil && csvErr == nil {
		err = csvlog.Verify(dir, v.checked)
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return v.files, err
}

// checked counts a file and reports its error, unless that only says that a root has removed it meanwhile.
func (v *verifier) checked(err error) error {
	v.files++
	if err != nil && !errors.Is(err, fs.ErrNotExist) && v.ctx.Err() == nil {
		v.found(err)
	}
	return v.ctx.Err()
}

func (v *verifier) readAll(rows merge.Source, visit func(*metric.Series)) error {
	for series, err := range rows {
		if err = cmp.Or(err, v.ctx.Err()); err != nil {
			return err
		}
		visit(series)
	}
	return nil
}

func (v *verifier) journal() error {
	numbers, err := journal.List(v.dir)
	for i, number := range numbers {
		segment, _, damage := readSegment(v.dir, number, i == len(numbers)-1)
		if damage == nil {
			damage = v.streams(number, segment)
		}
		if err := v.checked(damage); err != nil {
			return err
		}
	}
	return err
}

func (v *verifier) streams(number uint64, segment *journal.Segment) error {
	for stream := range segment.Streams {
		if err := v.readAll(merge.Merge(journal.Sources([]journal.Stream{stream}, merge.All(stream.Schema))), func(*metric.Series) {}); err != nil {
			return damaged(v.dir, number, err)
		}
	}
	return nil
}

func (v *verifier) parquet(m *manifest, before watermarks) error {
	bySet := map[string][]parquetfile.Partition{}
	for _, window := range tiers() {
		partitions, err := parquetfile.Partitions(v.dir, window)
		if err != nil {
			return err
		}
		for _, partition := range partitions {
			bySet[partition.Set] = append(bySet[partition.Set], partition)
		}
	}
	for _, set := range slices.Sorted(maps.Keys(bySet)) {
		c := coverage{set: set, rolled: before.Rolled, hours: map[metric.Time]hourCoverage{}}
		for _, partition := range bySet[set] {
			if err := v.partition(m, partition, &c); err != nil {
				return err
			}
		}
		// What has expired meanwhile is not missing.
		if after, err := readWatermarks(v.dir); err == nil && hasRollUps(m.Sets[set]) {
			for _, err := range c.missing(v.dir, after.Expired) {
				v.found(err)
			}
		}
	}
	return nil
}

func (v *verifier) partition(m *manifest, partition parquetfile.Partition, c *coverage) error {
	files, err := partition.ListWithRetired(v.dir)
	for _, file := range parquetfile.Current(files) {
		schema, damage := parquetfile.Schema(v.dir, file)
		if damage == nil && file.Last <= m.Archived && ownerOf(m.Sets, file.Set) == nil {
			damage = errUnknownSet(v.dir, file)
		} else if damage == nil {
			damage = v.readAll(parquetfile.Read(v.dir, file, merge.All(schema)), func(s *metric.Series) { c.add(file, s.Times) })
		}
		if damage != nil {
			c.addUnreadable(file)
		}
		if err := v.checked(damage); err != nil {
			return err
		}
	}
	return err
}
