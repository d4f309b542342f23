package jobindex

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
)

// Adopt returns the sizes of an index whose manifest is lost or out of date: all of the log that there is, and the
// files of older that are gone. It has no tables, so it must be rebuilt.
func Adopt(dir disk.Dir, older Sizes) (Sizes, error) {
	sizes, err := presentLogs(dir)
	for name, size := range older {
		if _, isLog := parseLogName(name); isLog {
			sizes[name] = max(sizes[name], size)
		}
	}
	return sizes, err
}

// IsIndexed reports whether the tables cover all of the log.
func IsIndexed(sizes Sizes) bool {
	log, tables := openLog(nil, sizes)
	return len(log.files) == 0 || len(tables) > 0 && tables[len(tables)-1].last == log.end()
}

// Survey is what a rebuild would find in the log.
type Survey struct {
	Records int
	// Lost has the bytes that cannot be read, by their files' paths in the store.
	Lost map[string]int64
}

// Examine reads all of the log.
func Examine(dir disk.Dir, sizes Sizes) (Survey, error) {
	return eachSoundLine(dir, sizes, func(*record, []byte) error { return nil })
}

// EachSpan calls visit with each span in the sound records of the log.
func EachSpan(dir disk.Dir, sizes Sizes, visit func(*metric.Span)) error {
	_, err := eachSoundLine(dir, sizes, func(r *record, _ []byte) error {
		for span := range r.spans {
			visit(span)
		}
		return nil
	})
	return err
}

// Rebuild copies the sound records to new files, makes tables for them, and returns the sizes to commit. The new log
// begins past the end of the old one, which stays whole until then.
func Rebuild(dir disk.Dir, old Sizes) (Sizes, error) {
	next := newLogWriter(dir, old)
	survey, err := eachSoundLine(dir, old, next.addLine)
	if err == nil && len(survey.Lost) > 0 {
		err = recordLosses(dir, old, next.addLine)
	}
	if err != nil {
		return nil, err
	}
	return next.finish()
}

// logWriter writes a log that is to replace another.
type logWriter struct {
	dir   disk.Dir
	sizes Sizes
	// lines are to lie at position.
	position int64
	lines    []byte
	entries  []entry
}

func newLogWriter(dir disk.Dir, old Sizes) *logWriter {
	log, _ := openLog(dir, old)
	return &logWriter{dir: dir, position: log.end(), sizes: Sizes{logName(log.end()): 0}}
}

func (w *logWriter) addLine(r *record, line []byte) error {
	const batchBytes = 32 << 20
	start := len(w.lines)
	// The checksum does not cover these two bytes.
	w.lines = append(w.lines, line...)
	w.lines[start+checksumDigits], w.lines[len(w.lines)-1] = ' ', '\n'
	w.entries = r.appendEntries(w.entries, w.position+int64(start), len(line))
	if len(w.lines) < batchBytes {
		return nil
	}
	return w.flush()
}

func (w *logWriter) add(r *record) error {
	line, err := r.appendLine(nil)
	if err != nil {
		return err
	}
	return w.addLine(r, line)
}

func (w *logWriter) flush() error {
	err := appendLines(w.dir, w.sizes, w.lines, w.entries)
	w.position += int64(len(w.lines))
	w.lines, w.entries = w.lines[:0], w.entries[:0]
	return err
}

// finish returns the sizes to commit.
func (w *logWriter) finish() (Sizes, error) {
	err := w.flush()
	maps.DeleteFunc(w.sizes, func(_ string, size int64) bool { return size == 0 })
	return w.sizes, err
}

// RemoveOthers removes the files that are no part of the committed index.
func RemoveOthers(dir disk.Dir, sizes Sizes) error {
	logs, err := presentLogs(dir)
	for name := range logs {
		if sizes[name] == 0 {
			err = errors.Join(err, dir.Remove(path.Join(directory, name)))
		}
	}
	return errors.Join(err, removeOldTables(dir, sizes))
}

func eachSoundLine(dir disk.Dir, sizes Sizes, visit func(r *record, line []byte) error) (Survey, error) {
	log, _ := openLog(dir, sizes)
	defer log.close()
	survey := Survey{Lost: map[string]int64{}}
	for _, f := range log.files {
		file, err := log.file(f.name)
		if disk.IgnoreNotExist(err) != nil {
			return survey, err
		}
		lost := f.size
		if err == nil {
			err = splitLines(io.NewSectionReader(file, 0, f.size), func(r *record, line []byte) error {
				survey.Records++
				lost -= int64(len(line))
				return visit(r, line)
			})
			if err != nil {
				return survey, err
			}
		}
		if lost > 0 {
			survey.Lost[path.Join(directory, f.name)] = lost
		}
	}
	return survey, nil
}

var lineStart = regexp.MustCompile(`(?s)[0-9a-f]{8}.\{"`)

// splitLines also finds the sound records within a bad line, as there are where a line's end has been lost.
func splitLines(input io.Reader, visit func(r *record, line []byte) error) error {
	lines := bufio.NewReaderSize(input, 64<<10)
	for {
		line, readErr := lines.ReadBytes('\n')
		starts := [][]int{{0}}
		if _, err := parseLine(line); err != nil {
			starts = lineStart.FindAllIndex(line, -1)
		}
		for i, start := range starts {
			end := len(line)
			if i+1 < len(starts) {
				end = starts[i+1][0]
			}
			piece := slices.Clip(line[start[0]:end])
			if r, err := parseLine(piece); err == nil {
				if err := visit(r, piece); err != nil {
					return err
				}
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
