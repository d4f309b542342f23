package source

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/metric"
)

const (
	// maxFileBytes is ten times the job_stats of a busy Lustre server.
	maxFileBytes = 256 << 20
	// smallFileBytes is the most that sysfs and sysctl handlers print.
	smallFileBytes = 4096
	// maxRecordBytes is twice the longest line of /proc/net/dev.
	maxRecordBytes = 1024

	// ReadFlags has O_NONBLOCK, which keeps a FIFO with no writer from holding us in open.
	ReadFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
)

var (
	errTooLarge  = errors.New("file is too large")
	errNotNumber = errors.New("does not hold a number")
)

// File is a source that is read whole, again and again, with no allocation
// once its buffer has grown, even while it keeps failing.
//
// A kernel file stays open between reads, and is opened again after a failure.
// Any other file is opened for each read, since its writer may replace it.
type File struct {
	path     []byte // ends in NUL
	fd       int
	guard    *Guard
	limit    int
	inKernel bool
	quick    bool
	table    bool
	buf      []byte
	failure  *fs.PathError
}

// NewFile returns a File that is opened when it is first read.
func NewFile(path string) *File {
	return &File{path: append([]byte(path), 0), fd: -1, limit: maxFileBytes}
}

// OpenFile returns a File that could be opened just now. The error has been
// through Classify.
func OpenFile(path string) (*File, error) {
	f := NewFile(path)
	if err := f.open(); err != nil {
		return nil, Classify(err)
	}
	return f, nil
}

// OpenQuickFile is OpenFile for a kernel file whose reads never wait. They
// bypass the Go scheduler, which would otherwise wake its monitor thread on
// every tick.
func OpenQuickFile(path string) (*File, error) {
	f, err := OpenFile(path)
	if err == nil {
		f.quick = true
	}
	return f, err
}

// OpenTableFile is OpenQuickFile for a seq_file that the kernel prints all at once, or in records
// of under maxRecordBytes. Most reads of it need no further one to find the end.
// A record is all that one call of the file's show function prints, which may be many lines.
func OpenTableFile(path string) (*File, error) {
	f, err := OpenQuickFile(path)
	if err == nil {
		f.table = true
	}
	return f, err
}

// NewQuickFile is NewFile for a file such as OpenQuickFile takes.
func NewQuickFile(path string) *File {
	f := NewFile(path)
	f.quick = true
	return f
}

// Path returns the file's path.
func (f *File) Path() string { return string(f.path[:len(f.path)-1]) }

// Read returns the file's content, which is good until the next read.
func (f *File) Read() ([]byte, error) { return f.read(false) }

// ReadLine returns the first line, without blanks around it. For the
// one-value files of sysfs, that takes one system call where Read takes two.
func (f *File) ReadLine() ([]byte, error) {
	data, err := f.read(true)
	line, _ := NextLine(data)
	return bytes.TrimSpace(line), err
}

// ReadUint returns the number that is the file's first line.
func (f *File) ReadUint() (uint64, error) {
	line, err := f.ReadLine()
	if err != nil {
		return 0, err
	}
	value, ok := ParseUint(line)
	if !ok {
		return 0, f.Fail(errNotNumber)
	}
	return value, nil
}

// Fail returns an error that names the file. Given the same cause as last
// time, it does not allocate.
func (f *File) Fail(cause error) error { return f.fail("read", cause) }

func (f *File) fail(op string, cause error) error {
	if f.failure == nil || f.failure.Op != op || !errors.Is(f.failure.Err, cause) {
		f.failure = &fs.PathError{Op: op, Path: f.Path(), Err: cause}
	}
	return f.failure
}

// Close releases the descriptor. A later read opens the file again.
func (f *File) Close() {
	if f.fd >= 0 {
		unix.Close(f.fd)
		f.fd = -1
	}
}

func (f *File) read(oneLine bool) ([]byte, error) {
	if err := f.open(); err != nil {
		return nil, err
	}
	if err := f.finish(f.fill(oneLine)); err != nil {
		return nil, err
	}
	return f.buf, nil
}

// finish ends a read that gave err, and closes the file unless it may stay open.
func (f *File) finish(err error) error {
	if err != nil || !f.inKernel {
		f.Close()
	}
	if err != nil {
		return f.Fail(err)
	}
	return nil
}

// fill reads until the kernel returns nothing: files such as /proc/net/dev
// come a page at a time, so a short read need not be their end.
func (f *File) fill(oneLine bool) error {
	f.buf = f.buf[:0]
	for {
		if len(f.buf) == cap(f.buf) {
			f.buf = slices.Grow(f.buf, max(len(f.buf), 64))
			if f.inKernel && len(f.buf) < smallFileBytes {
				// Simple handlers cannot continue: they end, or print anew.
				f.buf = f.buf[:0]
			}
		}
		free := f.buf[len(f.buf):cap(f.buf)]
		n, err := f.pread(free, int64(len(f.buf)))
		if err != nil && errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return err
		}
		f.buf = f.buf[:len(f.buf)+n]
		if oneLine && bytes.IndexByte(free[:n], '\n') >= 0 {
			return nil
		}
		if len(f.buf) > f.limit {
			return errTooLarge
		}
		// A seq_file stops early only if our buffer is full, or its page has no room for the next record.
		if f.table && f.inKernel && n < len(free) && n <= smallFileBytes-maxRecordBytes {
			return nil
		}
	}
}

func (f *File) pread(into []byte, offset int64) (int, error) {
	const offsetFitsRegister = unsafe.Sizeof(uintptr(0)) == 8
	if !f.quick || !f.inKernel || !offsetFitsRegister {
		return unix.Pread(f.fd, into, offset)
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_PREAD64,
		uintptr(f.fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), uintptr(offset), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// open does nothing if the file is open.
func (f *File) open() (err error) {
	if f.fd >= 0 {
		return nil
	}
	if f.guard != nil {
		f.fd, err = f.guard.open(f.path)
	} else {
		f.fd, err = OpenAt(unix.AT_FDCWD, f.path, ReadFlags)
	}
	if err != nil {
		return f.fail("open", err)
	}
	var stat unix.Statfs_t
	f.inKernel = unix.Fstatfs(f.fd, &stat) == nil && isKernelFS(&stat)
	return nil
}

// OpenAt takes a path that ends in NUL, where unix.Openat would copy it on
// each call. With an error, the descriptor is -1.
func OpenAt(dir int, path []byte, flags uintptr) (int, error) {
	for {
		fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), flags|unix.O_CLOEXEC, 0, 0, 0)
		switch errno {
		case unix.EINTR:
		case 0:
			return int(fd), nil
		default:
			return -1, errno
		}
	}
}

func isKernelFS(stat *unix.Statfs_t) bool {
	switch stat.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC:
		return true
	}
	return false
}

// IsLive reports whether the root's proc is the kernel's own, not a copy.
func (e Env) IsLive() bool {
	var stat unix.Statfs_t
	return unix.Statfs(e.Path("proc"), &stat) == nil && stat.Type == unix.PROC_SUPER_MAGIC
}

// ReadString returns the first line of a file that is read only once, such as
// a name found during discovery.
func ReadString(path string) (string, error) {
	f := NewFile(path)
	defer f.Close()
	line, err := f.ReadLine()
	return string(line), err
}

// ErrLongLine means that Stream read all of a file, but had to cut a line short.
var ErrLongLine = errors.New("has an overlong line")

// Stream hands the file to consume in pieces of whole lines, until it ends or
// consume returns false. Many files, however large, can thus share one buffer.
// Of a line that is longer than the buffer, consume gets only the start.
func (f *File) Stream(buf []byte, consume func(lines []byte) (more bool)) error {
	if err := f.open(); err != nil {
		return err
	}
	cut, err := f.stream(buf, consume)
	if err := f.finish(err); err != nil || !cut {
		return err
	}
	return f.Fail(ErrLongLine)
}

func (f *File) stream(buf []byte, consume func(lines []byte) bool) (cut bool, err error) {
	skipping := false
	for offset, held := 0, 0; offset < maxFileBytes; {
		n, err := f.pread(buf[held:], int64(offset))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return cut, err
		case n == 0:
			if held > 0 {
				consume(buf[:held])
			}
			return cut, nil
		}
		offset += n
		data := buf[:held+n]
		if skipping {
			var ended bool
			_, data, ended = bytes.Cut(data, []byte("\n"))
			skipping = !ended
		}
		end := bytes.LastIndexByte(data, '\n') + 1
		if end == 0 && len(data) == len(buf) {
			end, cut, skipping = len(data), true, true
		}
		if end > 0 && !consume(data[:end]) {
			return cut, nil
		}
		held = copy(buf, data[end:])
	}
	return cut, errTooLarge
}

// Parser fills a table from a file's content, and reports whether it understood all of it.
type Parser func(data []byte, t *metric.Table) (ok bool)

// FileSampler is a Sampler of one file.
type FileSampler struct {
	*File
	Parse Parser
	// Warning is the error of a reading that has no other.
	Warning error
}

// Sample implements Sampler.
func (s *FileSampler) Sample(t *metric.Table) error {
	data, err := s.Read()
	// After a failed read there is no data, and parsing that resets the table.
	if !s.Parse(data, t) && err == nil {
		err = s.Fail(ErrMalformed)
	}
	if len(t.Schema.Metrics) == 0 {
		t.Reset(t.Schema) // no store takes a row without columns
	}
	return cmp.Or(err, s.Warning)
}

// maxGuardedBytes bounds the buffer of a file that anyone may have written.
const maxGuardedBytes = 64 << 10

var (
	errNotRegular = errors.New("not a regular file")
	errSecret     = errors.New("is one of strobed's secrets")
)

// Guard makes Files for paths that a site chose, and that may be replaced by
// a link to anything. They read only small regular files, and never a secret.
// A Guard and its Files belong to one goroutine.
type Guard struct {
	secrets []fileID
	link    []byte
}

type fileID struct{ device, inode uint64 }

// Forbid replaces the secrets by the files that paths lead to now.
func (g *Guard) Forbid(paths []string) {
	g.secrets = g.secrets[:0]
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil {
			g.secrets = append(g.secrets, fileID{stat.Dev, stat.Ino})
		}
	}
}

// NewFile returns a File that is checked whenever it is opened.
func (g *Guard) NewFile(path string) *File {
	f := NewFile(path)
	f.guard, f.limit = g, maxGuardedBytes
	return f
}

// open looks at the file before it opens it for reading, as that alone sets
// some devices going, and then opens the very file that it looked at.
func (g *Guard) open(path []byte) (int, error) {
	handle, err := OpenAt(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	switch err := unix.Fstat(handle, &stat); {
	case err != nil:
		return -1, err
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return -1, errNotRegular
	case slices.Contains(g.secrets, fileID{stat.Dev, stat.Ino}):
		return -1, errSecret
	}
	g.link = append(g.link[:0], "/proc/self/fd/"...)
	g.link = append(strconv.AppendInt(g.link, int64(handle), 10), 0)
	return OpenAt(unix.AT_FDCWD, g.link, ReadFlags)
}
