package lease

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"strobe/internal/disk"
)

// Dir is a disk.Dir that can be changed only while its Lock is held. Reading
// always works. It serves for one lock, held once.
type Dir struct {
	inner disk.Dir
	host  string
	lost  chan struct{}
	// taken is set while Lock runs, and for good once it has succeeded.
	taken atomic.Bool
	lease atomic.Pointer[lease]
}

// Guard wraps dir.
func Guard(dir disk.Dir) *Dir {
	// The name only tells a person where to look, so none is no failure.
	host, _ := os.Hostname()
	return &Dir{inner: dir, host: host, lost: make(chan struct{})}
}

// Lock takes the inner lock and then the lease. That takes 3 s, and 10 s more
// after a holder that did not release it. If a holder lives, the error matches
// disk.ErrLocked and names its host.
func (d *Dir) Lock(name string) (_ io.Closer, err error) {
	if d.taken.Swap(true) {
		return nil, errors.New("a guarded directory can be locked only once")
	}
	defer func() { d.taken.Store(err == nil) }()
	lock, err := d.inner.Lock(name)
	if err != nil {
		return nil, err
	}
	l, err := acquire(d.inner, name, d.host, d.lost)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	d.lease.Store(l)
	return closer(sync.OnceValue(func() error {
		l.release()
		return lock.Close()
	})), nil
}

type closer func() error

func (c closer) Close() error { return c() }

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

// Path implements disk.Dir.
func (d *Dir) Path(name string) string { return d.inner.Path(name) }

// List implements disk.Dir.
func (d *Dir) List(name string) ([]string, error) { return d.inner.List(name) }

// Free implements disk.Dir.
func (d *Dir) Free() (int64, error) { return d.inner.Free() }

// Open implements disk.Dir.
func (d *Dir) Open(name string) (disk.File, error) { return d.guard(d.inner.Open(name)) }

// Create implements disk.Dir.
func (d *Dir) Create(name string) (disk.File, error) {
	if err := d.Err(); err != nil {
		return nil, err
	}
	return d.guard(d.inner.Create(name))
}

// Rename implements disk.Dir.
func (d *Dir) Rename(from, to string) error {
	return d.durably(func() error { return d.inner.Rename(from, to) })
}

// Remove implements disk.Dir.
func (d *Dir) Remove(name string) error {
	return d.durably(func() error { return d.inner.Remove(name) })
}

// RemoveEmpty implements disk.Dir.
func (d *Dir) RemoveEmpty(name string) error {
	return d.durably(func() error { return d.inner.RemoveEmpty(name) })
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
