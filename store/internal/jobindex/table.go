package jobindex

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math"
	"path"
	"slices"
	"sort"

	"strobe/internal/disk"
)

// entry lists a record under one key.
type entry struct {
	key      uint64
	position int64
	kind     kind
	length   uint32
	// from and to are the minutes between which the record's run may have others.
	from, to uint32
	// lowNode and highNode bound the numbers of its nodes.
	lowNode, highNode uint32
}

const (
	entryBytes   = 36
	pageEntries  = 56
	pageBytes    = pageEntries*entryBytes + crc32.Size
	positionBits = 56
)

func compareEntries(a, b entry) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Compare(a.position, b.position)
}

func (e *entry) append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, e.key)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(e.position)|uint64(e.kind)<<positionBits)
	for _, n := range [...]uint32{e.length, e.from, e.to, e.lowNode, e.highNode} {
		dst = binary.LittleEndian.AppendUint32(dst, n)
	}
	return dst
}

func parseEntry(b []byte) entry {
	le := binary.LittleEndian
	place := le.Uint64(b[8:])
	return entry{
		key: le.Uint64(b), position: int64(place & (1<<positionBits - 1)), kind: kind(place >> positionBits), length: le.Uint32(b[16:]),
		from: le.Uint32(b[20:]), to: le.Uint32(b[24:]), lowNode: le.Uint32(b[28:]), highNode: le.Uint32(b[32:]),
	}
}

// writeTable writes sorted entries, and returns the file's size.
func writeTable(dir disk.Dir, name string, entries iter.Seq[entry]) (size int64, err error) {
	file, err := dir.Create(name)
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 256<<10)
	page := make([]byte, 0, pageBytes)
	endPage := func() {
		page = binary.LittleEndian.AppendUint32(page, crc32.ChecksumIEEE(page))
		_, _ = out.Write(page) // an error stays, for Flush
		size, page = size+int64(len(page)), page[:0]
	}
	for e := range entries {
		page = e.append(page)
		if len(page) == pageEntries*entryBytes {
			endPage()
		}
	}
	if len(page) > 0 {
		endPage()
	}
	return size, errors.Join(out.Flush(), file.Truncate(size), file.Sync(), file.Close())
}

// tableFile reads the pages of a table.
type tableFile struct {
	file disk.File
	size int64
	// lastKeys has the last key of each page that a search has read.
	lastKeys map[int]uint64
	// buffer has the pages from the one numbered buffered on.
	buffer   []byte
	buffered int
}

// openTable takes a size of 0 for unknown.
func openTable(dir disk.Dir, t extent) (*tableFile, error) {
	file, err := dir.Open(path.Join(directory, t.name))
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err == nil && (size == 0 || t.size != 0 && size != t.size) {
		err = fmt.Errorf("it has %d bytes, and should have %d", size, t.size)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &tableFile{file: file, size: size, lastKeys: map[int]uint64{}}, nil
}

func (t *tableFile) pages() int { return int((t.size + pageBytes - 1) / pageBytes) }

// page returns a page's entries, which are good until the next call. While pages are asked for in order, it reads further and further ahead.
func (t *tableFile) page(number int) ([]byte, error) {
	const mostPages = 32
	offset, start := int64(number)*pageBytes, (number-t.buffered)*pageBytes
	if start < 0 || start >= len(t.buffer) {
		length := pageBytes
		if start > 0 && start == len(t.buffer) {
			length = min(2*start, mostPages*pageBytes)
		}
		length = int(min(int64(length), t.size-offset))
		t.buffer, t.buffered, start = slices.Grow(t.buffer[:0], length)[:length], number, 0
		if n, err := t.file.ReadAt(t.buffer, offset); n < length {
			t.buffer = t.buffer[:0]
			return nil, err
		}
	}
	page := t.buffer[start:min(start+pageBytes, len(t.buffer))]
	end := len(page) - crc32.Size
	if end <= 0 || end%entryBytes != 0 || crc32.ChecksumIEEE(page[:end]) != binary.LittleEndian.Uint32(page[end:]) {
		return nil, fmt.Errorf("the page at byte %d: %w", offset, errChecksum)
	}
	return page[:end], nil
}

// each visits the entries from a key on, until visit returns false.
func (t *tableFile) each(key uint64, visit func(entry) bool) (err error) {
	first := sort.Search(t.pages(), func(number int) bool {
		last, known := t.lastKeys[number]
		if !known && err == nil {
			var page []byte
			page, err = t.page(number)
			if err == nil {
				last = parseEntry(page[len(page)-entryBytes:]).key
				t.lastKeys[number] = last
			}
		}
		return last >= key
	})
	for number := first; number < t.pages() && err == nil; number++ {
		var page []byte
		for page, err = t.page(number); len(page) > 0; page = page[entryBytes:] {
			if binary.LittleEndian.Uint64(page) >= key && !visit(parseEntry(page)) {
				return nil
			}
		}
	}
	return err
}

// table finds the entries of a part of the log. It reads its own file; or, if that has been
// merged since, the merged file; or, if neither can be read, the log itself.
type table struct {
	extent
	log     *recordLog
	file    *tableFile
	derived []entry
	// live, if set, derives the entries as they are asked for.
	live *liveIndex
}

func newTable(log *recordLog, e extent) *table {
	t := &table{extent: e, log: log}
	t.file, _ = openTable(log.dir, e)
	if t.file != nil {
		return t
	}
	names, _ := log.dir.List(directory) // the log will do
	for _, name := range names {
		if wider, ok := parseTableName(name); ok && name != e.name && wider.first <= e.first && wider.last >= e.last {
			t.file, _ = openTable(log.dir, wider)
			if t.file != nil {
				return t
			}
		}
	}
	t.derived = log.entries(e)
	return t
}

func (t *table) close() {
	if t.file != nil {
		t.file.file.Close()
		t.file = nil
	}
}

// each visits the entries with keys in a range, in order, until visit returns false.
func (t *table) each(first, last uint64, visit func(entry) bool) {
	next := entry{key: first}
	if t.file != nil {
		err := t.file.each(first, func(e entry) bool {
			next = entry{key: e.key, position: e.position + 1}
			return e.key <= last && (e.position < t.first || e.position >= t.last || visit(e))
		})
		if err == nil {
			return
		}
		t.close()
		t.derived = t.log.entries(t.extent)
	}
	derived := t.derived
	if t.live != nil {
		derived = t.live.entries(first, last)
	}
	start, _ := slices.BinarySearchFunc(derived, next, compareEntries)
	for _, e := range derived[start:] {
		if e.key > last || !visit(e) {
			return
		}
	}
}

// mergedWith returns the table's entries among those of later, in order.
func (t *table) mergedWith(later iter.Seq[entry]) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		next, stop := iter.Pull(later)
		defer stop()
		other, more := next()
		wanted := true
		t.each(0, math.MaxUint64, func(e entry) bool {
			for ; more && wanted && compareEntries(other, e) < 0; other, more = next() {
				wanted = yield(other)
			}
			wanted = wanted && yield(e)
			return wanted
		})
		for ; more && wanted; other, more = next() {
			wanted = yield(other)
		}
	}
}
