package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"strobe/internal/disk"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/notes"
	"strobe/store/internal/parquetfile"
)

// Verify reads all of the store in dir, which a root may be writing, and calls
// found with an error that names each damaged file. It returns how many files
// of rows it has read, and fails only if it cannot go on.
func Verify(ctx context.Context, dir string, found func(error)) (files int, err error) {
	return verify(ctx, disk.OS(dir), found)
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
	_, marksErr := readMarks(dir)
	_, positionsErr := readPositions(dir)
	_, holdsErr := readHolds(dir)
	_, _, csvErr := csvlog.Saved(dir)
	for _, err := range slices.Concat([]error{marksErr, positionsErr, holdsErr, csvErr}, jobindex.Verify(dir, m.JobFiles), notes.Verify(dir, m.Archived)) {
		if err != nil {
			found(err)
		}
	}
	err = errors.Join(v.journal(), v.parquet(m))
	if err == nil && csvErr == nil {
		err = csvlog.Verify(dir, v.checked)
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return v.files, err
}

// checked takes the result for one file. One that a root has removed meanwhile is no damage.
func (v *verifier) checked(err error) error {
	if v.files++; err != nil && !errors.Is(err, fs.ErrNotExist) && v.ctx.Err() == nil {
		v.found(err)
	}
	return v.ctx.Err()
}

func (v *verifier) readAll(rows merge.Source) error {
	for _, err := range rows {
		if err != nil || v.ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) journal() error {
	numbers, err := journal.List(v.dir)
	for i, number := range numbers {
		segment, _, damage := readSegment(v.dir, number, i == len(numbers)-1)
		for n := 0; damage == nil && n < len(segment.Streams); n++ {
			stream := segment.Streams[n]
			if err := v.readAll(journal.Sources([]*journal.Stream{stream}, merge.All(stream.Schema))[0]); err != nil {
				damage = damaged(v.dir, number, err)
			}
		}
		if err := v.checked(damage); err != nil {
			return err
		}
	}
	return err
}

func (v *verifier) parquet(m *manifest) error {
	return eachShelf(v.dir, func(_ parquetfile.Shelf, files []parquetfile.Info) error {
		for _, file := range files {
			schema, damage := parquetfile.Schema(v.dir, file)
			if damage == nil && file.Last <= m.Archived && m.Sets[file.Set] == nil {
				damage = errUnknownSet(v.dir, file)
			} else if damage == nil {
				damage = v.readAll(parquetfile.Read(v.dir, file, merge.All(schema)))
			}
			if err := v.checked(damage); err != nil {
				return err
			}
		}
		return nil
	})
}
