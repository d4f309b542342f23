package cgroups

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

const (
	// maxFileBytes holds the IDs of 100,000 processes.
	maxFileBytes = 1 << 20
	// The kernel prints at least a page at a time, less a line that does not fit. So a
	// read that gives under half of one has reached the end, and no second is needed to find that.
	lastReadBytes = 2048
)

func terminated(path string) []byte { return append([]byte(path), 0) }

func isCgroupFS(stat *unix.Statfs_t) bool {
	return stat.Type == unix.CGROUP_SUPER_MAGIC || stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// buffer is reused for each file that is read.
type buffer struct {
	calls
	data []byte
}

// fill reads a file from its start. The result is good until the next call.
func (b *buffer) fill(fd int) ([]byte, error) {
	data := b.data[:0]
	for len(data) < maxFileBytes {
		data = slices.Grow(data, lastReadBytes)
		n, err := b.pread(fd, data[len(data):cap(data)], len(data))
		if err != nil {
			return nil, err
		}
		data = data[:len(data)+n]
		if n < lastReadBytes {
			break
		}
	}
	b.data = data
	return data, nil
}

func (b *buffer) readAt(dir int, name []byte) (data []byte, ok bool) {
	fd := b.open(dir, name, 0)
	if fd < 0 {
		return nil, false
	}
	defer b.close(fd)
	data, err := b.fill(fd)
	return data, err == nil
}

// readText returns the content of a file that is seldom read, less blanks around it.
func readText(path string) (text string, ok bool) {
	r := borrowReader()
	defer r.giveBack()
	data, ok := r.buffer.readAt(unix.AT_FDCWD, terminated(path))
	return string(bytes.TrimSpace(data)), ok
}

// spareReaders has buffers for the reads that are not a Meter's, which come in bursts.
var spareReaders = sync.Pool{New: func() any { return new(Reader) }}

func borrowReader() *Reader { return spareReaders.Get().(*Reader) }
func (r *Reader) giveBack() { spareReaders.Put(r) }

// number parses the digits that data begins with, after any blanks.
func number(data []byte) (uint64, bool) {
	digits, _ := source.CutDigits(bytes.TrimLeft(data, " \t"))
	return source.ParseUint(digits)
}

// sum adds up the numbers that follow key anywhere in data.
func sum(data []byte, key string) (total uint64) {
	for {
		_, rest, found := bytes.Cut(data, []byte(key))
		if !found {
			return total
		}
		value, _ := number(rest)
		total, data = total+value, rest
	}
}

// lister reads directories, with a buffer for each depth that it reuses.
type lister struct {
	calls
	buffers [][]byte
}

// each calls f with the name, which ends in NUL, of each directory in dir.
// Links are left out, as those among controllers are aliases.
func (l *lister) each(dir, depth int, f func(name []byte)) {
	const lengthAt, typeAt, nameAt = 16, 18, 19 // in struct linux_dirent64
	for len(l.buffers) <= depth {
		l.buffers = append(l.buffers, make([]byte, 2048))
	}
	for {
		n := l.getdents(dir, l.buffers[depth])
		if n == 0 {
			return
		}
		for entries := l.buffers[depth][:n]; len(entries) > 0; {
			length := binary.NativeEndian.Uint16(entries[lengthAt:])
			kind, name := entries[typeAt], entries[nameAt:length]
			if (kind == unix.DT_DIR || kind == unix.DT_UNKNOWN) && name[0] != '.' {
				f(name[:bytes.IndexByte(name, 0)+1])
			}
			entries = entries[length:]
		}
	}
}

func (l *lister) names(path string) (names []string) {
	if dir := l.open(unix.AT_FDCWD, terminated(path), unix.O_DIRECTORY); dir >= 0 {
		defer l.close(dir)
		l.each(dir, 0, func(name []byte) { names = append(names, string(name[:len(name)-1])) })
	}
	return names
}

func isDaemonDir(name []byte, depth, daemonsAt int) bool {
	return depth == daemonsAt && string(name) == "slurm\x00"
}

// walk calls visit with a directory and each one below it, but for those called
// slurm at the depth daemonsAt. It reports whether the first exists.
func (l *lister) walk(parent int, name []byte, depth, daemonsAt int, visit func(dir int, inode uint64)) bool {
	dir := l.open(parent, name, unix.O_DIRECTORY)
	if dir < 0 {
		return false
	}
	defer l.close(dir)
	var stat unix.Stat_t
	if !l.stat(dir, &stat) {
		return false
	}
	visit(dir, stat.Ino)
	// A directory with two links has none below it, and most have none.
	if stat.Nlink != 2 && depth < maxDepth {
		l.each(dir, depth, func(child []byte) {
			if !isDaemonDir(child, depth+1, daemonsAt) {
				l.walk(dir, child, depth+1, daemonsAt, visit)
			}
		})
	}
	return true
}
