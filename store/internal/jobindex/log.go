package jobindex

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"

	"strobe/internal/disk"
	"strobe/store/internal/damage"
)

const (
	directory = "jobs"
	// logFileBytes is the size past which the log goes on in a new file.
	logFileBytes = 256 << 20
)

// extent is a file, and the stretch of the log that it holds or points into.
type extent struct {
	name        string
	first, last int64
	size        int64
}

func logName(first int64) string         { return fmt.Sprintf("%012x.log", first) }
func tableName(first, last int64) string { return fmt.Sprintf("%012x-%012x.idx", first, last) }

func parseLogName(name string) (first int64, ok bool) {
	_, err := fmt.Sscanf(name, "%12x.log", &first)
	return first, err == nil && name == logName(first)
}

func parseTableName(name string) (t extent, ok bool) {
	_, err := fmt.Sscanf(name, "%12x-%12x.idx", &t.first, &t.last)
	t.name = name
	return t, err == nil && name == tableName(t.first, t.last)
}

// recordLog reads the committed part of the log.
type recordLog struct {
	dir   disk.Dir
	files []extent
	open  map[string]disk.File
	line  []byte
	// hidden is the first damage that was met in place of a table. Nothing says which jobs it concerns.
	hidden *Damage
}

// openLog returns the log that sizes describes, and the tables that point into it.
func openLog(dir disk.Dir, sizes Sizes) (log *recordLog, tables []extent) {
	log = &recordLog{dir: dir, open: map[string]disk.File{}}
	for name, size := range sizes {
		if t, ok := parseTableName(name); ok {
			tables = append(tables, extent{name, t.first, t.last, size})
		} else if first, ok := parseLogName(name); ok {
			log.files = append(log.files, extent{name, first, first + size, size})
		}
	}
	byFirst := func(a, b extent) int { return cmp.Compare(a.first, b.first) }
	slices.SortFunc(log.files, byFirst)
	slices.SortFunc(tables, byFirst)
	return log, tables
}

// Start returns the log's first position.
func (s Sizes) Start() int64 {
	log, _ := openLog(nil, s)
	if len(log.files) == 0 {
		return 0
	}
	return log.files[0].first
}

// End returns the position after the log's last record.
func (s Sizes) End() int64 {
	log, _ := openLog(nil, s)
	return log.end()
}

func (l *recordLog) end() int64 {
	if len(l.files) == 0 {
		return 0
	}
	return l.files[len(l.files)-1].last
}

func (l *recordLog) close() {
	for _, file := range l.open {
		file.Close()
	}
}

func (l *recordLog) file(name string) (file disk.File, err error) {
	if l.open[name] != nil {
		return l.open[name], nil
	}
	file, err = l.dir.Open(path.Join(directory, name))
	if err == nil {
		l.open[name] = file
	}
	return file, err
}

// Damage is a file of the index that cannot be read, in whole or in part.
type Damage struct {
	path   string
	cause  error
	advice string
}

func (d *Damage) Error() string { return d.path + " is damaged: " + d.cause.Error() + "; " + d.advice }

func newDamage(dir disk.Dir, name string, err error) *Damage {
	if errors.Is(err, io.EOF) {
		err = errors.New("it is too short")
	} else if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("it is missing")
	}
	return &Damage{dir.Path(path.Join(directory, name)), err, damage.Advice(dir)}
}

func (l *recordLog) read(e entry) (*record, *Damage) {
	i, _ := slices.BinarySearchFunc(l.files, e.position, func(f extent, position int64) int { return cmp.Compare(f.last-1, position) })
	if i == len(l.files) {
		return nil, newDamage(l.dir, logName(l.end()), io.EOF)
	}
	f := l.files[i]
	file, err := l.file(f.name)
	if err != nil {
		return nil, newDamage(l.dir, f.name, err)
	}
	l.line = slices.Grow(l.line[:0], int(e.length))[:e.length]
	if n, err := file.ReadAt(l.line, e.position-f.first); n < len(l.line) {
		return nil, newDamage(l.dir, f.name, err)
	}
	return l.parse(f, e.position, l.line)
}

// parse reads the line that lies at a position of the log, in f.
func (l *recordLog) parse(f extent, position int64, line []byte) (*record, *Damage) {
	r, err := parseLine(line)
	if err != nil {
		return nil, newDamage(l.dir, f.name, fmt.Errorf("the record at byte %d: %w", position-f.first, err))
	}
	return r, nil
}

// placed is a line of the log. Its record is nil if it is damaged.
type placed struct {
	*record
	position int64
	length   int
}

// scan returns the lines from one position to another. It goes on after damage.
func (l *recordLog) scan(first, last int64) iter.Seq2[placed, *Damage] {
	return func(yield func(placed, *Damage) bool) {
		for _, f := range l.files {
			if position, end := max(first, f.first), min(last, f.last); position < end && !l.scanFile(f, position, end, yield) {
				return
			}
		}
	}
}

func (l *recordLog) scanFile(f extent, position, end int64, yield func(placed, *Damage) bool) bool {
	file, err := l.file(f.name)
	if err != nil {
		return yield(placed{nil, position, int(end - position)}, newDamage(l.dir, f.name, err))
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(file, position-f.first, end-position), 64<<10)
	for position < end {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return yield(placed{nil, position, int(end - position)}, newDamage(l.dir, f.name, err))
		}
		r, damaged := l.parse(f, position, line)
		if !yield(placed{r, position, len(line)}, damaged) {
			return false
		}
		position += int64(len(line))
	}
	return true
}

// entries rebuilds a table's entries from the sound records in its part of the log.
func (l *recordLog) entries(t extent) []entry {
	var entries []entry
	for line, damaged := range l.scan(t.first, t.last) {
		if damaged == nil {
			entries = line.appendEntries(entries, line.position, line.length)
		} else if l.hidden == nil {
			l.hidden = damaged
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}
