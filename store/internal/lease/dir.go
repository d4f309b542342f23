package lease

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"strobe/internal/disk"
)

// Dir is a disk.Dir that can be changed only while its Lock is held. Reading
// always works. It serves for one lock, held once.
type Dir struct {
	// Each method of disk.Dir that changes something must be overridden below.
	disk.Dir
	host string
	lost chan struct{}
	// taken is set while Lock runs, and for good once it has succeeded.
	taken atomic.Bool
	lease atomic.Pointer[lease]
}

// Guard wraps dir.
func Guard(dir disk.Dir) *Dir {
	// The name only tells a person where to look, so none is no failure.
	host, _ := os.Hostname()
	return &Dir{Dir: dir, host: host, lost: make(chan struct{})}
}

// Lock takes the inner lock and then the lease. That takes 3 s, and 10 s more
// after a holder that did not release it. If a holder lives, the error matches
// disk.ErrLocked and names its host.
func (d *Dir) Lock(name string) (unlock func() error, err error) {
	if d.taken.Swap(true) {
		return nil, errors.New("a guarded directory can be locked only once")
	}
	defer func() { d.taken.Store(err == nil) }()
	unlockInner, err := d.Dir.Lock(name)
	if err != nil {
		return nil, err
	}
	l, err := acquire(d.Dir, name, d.host, d.lost)
	if err != nil {
		return nil, errors.Join(err, unlockInner())
	}
	d.lease.Store(l)
	return sync.OnceValue(func() error {
		l.release()
		return unlockInner()
	}), nil
}

// Lost is closed when another has taken over. From then on every change fails
// with an error that matches errLost.
func (d *Dir) Lost() <-chan struct{} { return d.lost }

// Err returns why the directory cannot be changed now, or nil if it can.
func (d *Dir) Err() error {
	if l := d.lease.Load(); l != nil {
		return l.check()
	}
	return errNotHeld
}

// durably makes a change, and checks the lease before and after. If it was lost in
// between, the new holder may not have seen the change, so the caller must not rely on it.
func (d *Dir) durably(change func() error) error {
	if err := d.Err(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return d.Err()
}

// Open implements disk.Dir.
func (d *Dir) Open(name string) (disk.File, error) { return d.guard(d.Dir.Open(name)) }

// Create implements disk.Dir.
func (d *Dir) Create(name string) (disk.File, error) {
	if err := d.Err(); err != nil {
		return nil, err
	}
	return d.guard(d.Dir.Create(name))
}

// Rename implements disk.Dir.
func (d *Dir) Rename(from, to string) error {
	return d.durably(func() error { return d.Dir.Rename(from, to) })
}

// Remove implements disk.Dir.
func (d *Dir) Remove(name string) error {
	return d.durably(func() error { return d.Dir.Remove(name) })
}

// RemoveEmpty implements disk.Dir.
func (d *Dir) RemoveEmpty(name string) error {
	return d.durably(func() error { return d.Dir.RemoveEmpty(name) })
}

func (d *Dir) guard(inner disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	return file{inner, d}, nil
}

type file struct {
	disk.File
	dir *Dir
}

func (f file) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.dir.Err(); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

func (f file) Truncate(size int64) error {
	if err := f.dir.Err(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func (f file) Sync() error { return f.dir.durably(f.File.Sync) }

// zfsMagic is not in the kernel's headers.
const zfsMagic = 0x2fc12fc1

// Needed reports whether another host may reach a directory, as it may unless
// that, or its nearest existing parent, is on a file system known to be local.
func Needed(path string) bool {
	for {
		var stat unix.Statfs_t
		err := unix.Statfs(path, &stat)
		parent := filepath.Dir(path)
		if !errors.Is(err, fs.ErrNotExist) || parent == path {
			return err != nil || !isLocal(uint32(stat.Type))
		}
		path = parent
	}
}

func isLocal(magic uint32) bool {
	switch magic {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, zfsMagic, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
