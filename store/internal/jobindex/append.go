package jobindex

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/damage"
)

const unfinishedTable = directory + "/table.new"

// Append adds changes to the index that sizes describes, which must be the
// committed one, and updates sizes. Nothing that a reader of it needs is lost.
func Append(dir disk.Dir, sizes Sizes, changes Changes) error {
	if err := removeOldTables(dir, sizes); err != nil {
		return err
	}
	log, _ := openLog(dir, sizes)
	lines, entries, err := encode(changes.records(), log.end())
	if err != nil {
		return err
	}
	return appendLines(dir, sizes, lines, entries)
}

// appendLines takes lines that are to lie at the end of the log, and their entries.
func appendLines(dir disk.Dir, sizes Sizes, lines []byte, entries []entry) (err error) {
	if len(lines) == 0 {
		return nil
	}
	log, tables := openLog(dir, sizes)
	defer log.close()
	first := log.end()
	tail := extent{name: logName(first)}
	if logs := log.files; len(logs) > 0 && logs[len(logs)-1].size < logFileBytes {
		tail = logs[len(logs)-1]
	}
	if err := disk.WriteFrom(dir, path.Join(directory, tail.name), lines, tail.size); err != nil {
		return err
	}
	sizes[tail.name] = tail.size + int64(len(lines))
	last := first + int64(len(lines))

	// Each table is more than twice the size of the next, so there are few, and an entry is rewritten few times.
	slices.SortFunc(entries, compareEntries)
	merged, size := slices.Values(entries), int64(len(entries))*entryBytes
	for _, older := range slices.Backward(tables) {
		if older.size > 2*size {
			break
		}
		t := newTable(log, older)
		defer t.close()
		merged, size, first = t.mergedWith(merged), size+older.size, older.first
		delete(sizes, older.name)
	}
	name := tableName(first, last)
	sizes[name], err = writeTable(dir, unfinishedTable, merged)
	if err != nil {
		return err
	}
	return dir.Rename(unfinishedTable, path.Join(directory, name))
}

// removeOldTables removes those that were merged, or were never committed.
func removeOldTables(dir disk.Dir, sizes Sizes) error {
	names, err := dir.List(directory)
	for _, name := range names {
		if _, ours := parseTableName(name); ours && sizes[name] == 0 {
			err = errors.Join(err, dir.Remove(path.Join(directory, name)))
		}
	}
	return err
}

func newPacker() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
}

// encode returns the lines of records that are to lie at a position, and their entries.
func encode(records []*record, position int64) (lines []byte, entries []entry, err error) {
	packer, err := newPacker()
	if err != nil {
		return nil, nil, err
	}
	add := func(r *record) {
		start := len(lines)
		var lineErr error
		lines, lineErr = r.appendLine(lines)
		entries, err = r.appendEntries(entries, position+int64(start), len(lines)-start), errors.Join(err, lineErr)
	}
	for _, r := range records {
		switch {
		case r.Scored != nil:
			brief := *r.Scored
			brief.Report = nil
			add(&record{Scored: &brief})
			add(&record{Report: &packedReport{brief.Job, brief.Start, brief.At, packer.EncodeAll(r.Scored.Report, nil)}})
		case r.Imported != nil:
			rows := *r.Imported
			rows.At = metric.TimeOf(time.Now())
			add(&record{Imported: &rows})
		default:
			add(r)
		}
	}
	return lines, entries, err
}

// Verify reads all of the index, and returns the first damage in each file.
func Verify(dir disk.Dir, sizes Sizes) []error {
	log, tables := openLog(dir, sizes)
	defer log.close()
	var found []error
	for _, file := range log.files {
		for _, damaged := range log.scan(file.first, file.last) {
			if damaged != nil {
				found = append(found, damaged)
				break
			}
		}
	}
	for _, e := range tables {
		file, err := openTable(dir, e)
		if err == nil {
			err = errors.Join(file.each(0, func(entry) bool { return true }), file.file.Close())
		} else if t := newTable(log, e); t.file != nil {
			t.close()
			continue // merged since
		}
		if err != nil {
			found = append(found, newDamage(dir, e.name, err))
		}
	}
	return found
}

// CheckSizes returns an error if the log is of another age than sizes, which must be the committed ones. The log may
// be longer only while changes are waiting, since Append may have begun on them.
func CheckSizes(dir disk.Dir, sizes Sizes, areWaiting bool) error {
	present, err := presentLogs(dir)
	if err != nil {
		return err
	}
	log, _ := openLog(dir, sizes)
	for _, f := range log.files {
		if size, exists := present[f.name]; !exists {
			return newDamage(dir, f.name, fs.ErrNotExist)
		} else if size < f.size {
			return newDamage(dir, f.name, io.EOF)
		}
	}
	if areWaiting {
		return nil
	}
	return CheckNotNewer(dir, sizes)
}

// CheckNotNewer returns an error if the log has more than sizes says. No changes may be waiting.
func CheckNotNewer(dir disk.Dir, sizes Sizes) error {
	wasRewriting := IsRewriting(dir)
	present, err := presentLogs(dir)
	rewriting := wasRewriting || IsRewriting(dir)
	for name, size := range present {
		if size > sizes[name] && (sizes[name] > 0 || !rewriting) {
			return damage.Errorf(dir, "%s is newer than the store's manifest", dir.Path(path.Join(directory, name)))
		}
	}
	return err
}

// presentLogs returns the log's files as they are, whatever has been committed.
func presentLogs(dir disk.Dir) (Sizes, error) {
	names, err := dir.List(directory)
	if err != nil {
		return nil, err
	}
	sizes := Sizes{}
	for _, name := range names {
		if _, ours := parseLogName(name); !ours {
			continue
		}
		size, err := disk.Size(dir, path.Join(directory, name))
		if err == nil {
			sizes[name] = size
		} else if !errors.Is(err, fs.ErrNotExist) {
			return sizes, err
		}
	}
	return sizes, nil
}
