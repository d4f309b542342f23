package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync/atomic"
	"syscall"

	"strobe/internal/disk"
	"strobe/store/internal/damage"
)

// ErrRemoved matches the error for a segment whose file has gone since it was parsed.
var ErrRemoved = errors.New("the segment has been removed")

// File is where a Segment's tables stay. Unless it is held, each read opens it anew. It is safe for concurrent use.
type File struct {
	dir     disk.Dir
	number  uint64
	held    atomic.Pointer[heldFile]
	suspect atomic.Bool
}

type heldFile struct {
	io.ReaderAt
	// file is nil for content in memory.
	file disk.File
}

// NewFile returns the file of a segment, without opening it.
func NewFile(dir disk.Dir, number uint64) *File { return &File{dir: dir, number: number} }

// FileWith returns a segment's file as it would be with the given content.
func FileWith(dir disk.Dir, number uint64, content []byte) *File {
	f := NewFile(dir, number)
	f.held.Store(&heldFile{ReaderAt: bytes.NewReader(content)})
	return f
}

// Number returns the segment's.
func (f *File) Number() uint64 { return f.number }

// Hold keeps the file open, so that it can be read even after it has been removed. That lasts until Release, or
// until nothing refers to the File.
func (f *File) Hold() error {
	if f.IsHeld() {
		return nil
	}
	file, err := f.dir.Open(Name(f.number))
	if err != nil {
		return err
	}
	held := &heldFile{file, file}
	runtime.AddCleanup(held, func(file disk.File) { file.Close() }, file)
	f.held.Store(held)
	return nil
}

// IsHeld reports whether the file is open.
func (f *File) IsHeld() bool { return f.held.Load() != nil }

// Release undoes Hold. No read may be under way.
func (f *File) Release() {
	if held := f.held.Swap(nil); held != nil && held.file != nil {
		held.file.Close()
	}
}

// Size returns the length of the file that Hold has opened.
func (f *File) Size() (int64, error) {
	held := f.held.Load()
	defer runtime.KeepAlive(held)
	return held.file.Size()
}

// IsSuspect reports whether the segment should be parsed anew: bytes that were parsed have since failed their
// checksum, or the records of jobs that its directory points to could not be read.
func (f *File) IsSuspect() bool { return f.suspect.Load() }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.readAt(data, offset)
	// Over NFS, a file that another host removes goes even while it is open.
	if err != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE)) {
		return n, fmt.Errorf("%w: %w", ErrRemoved, err)
	}
	return n, err
}

func (f *File) readAt(data []byte, offset int64) (int, error) {
	if held := f.held.Load(); held != nil {
		defer runtime.KeepAlive(held)
		return held.ReadAt(data, offset)
	}
	file, err := f.dir.Open(Name(f.number))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(data, offset)
}

// Damage is a fault in a segment's content, as opposed to a failure to read it.
type Damage struct{ error }

func (d Damage) Unwrap() error { return d.error }

// Damaged returns a Damage that names the file, and the way out.
func (f *File) Damaged(format string, args ...any) error {
	return Damage{damage.Errorf(f.dir, "%s: %w", f.dir.Path(Name(f.number)), fmt.Errorf(format, args...))}
}
