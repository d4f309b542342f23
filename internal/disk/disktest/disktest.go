// Package disktest is a disk.Dir in memory that fails on demand.
package disktest

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"

	"strobe/internal/disk"
)

// Disk is a disk.Dir that tells what is written from what is synced.
type Disk struct {
	mu     sync.Mutex
	files  map[string]*content
	locked map[string]bool
	// changesLeft counts down to the failure; negative for none.
	changesLeft int
	failure     error
	capacity    int64
}

type content struct{ written, synced []byte }

// New returns an empty Disk.
func New() *Disk {
	return &Disk{files: map[string]*content{}, locked: map[string]bool{}, changesLeft: -1, capacity: 1 << 40}
}

// FailAfter lets n more changes succeed. From then on all fail with err, and
// the first write among them leaves half of its bytes.
func (d *Disk) FailAfter(n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changesLeft, d.failure = n, err
}

// Heal undoes FailAfter.
func (d *Disk) Heal() { d.FailAfter(-1, nil) }

// Failing reports whether changes fail now.
func (d *Disk) Failing() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changesLeft == 0
}

// PowerCut makes every later change fail, and returns the disk as it is found
// afterwards. Of what was not synced, each file keeps all, none, a first part,
// or its length with zeros for some of its bytes.
func (d *Disk) PowerCut(random *rand.Rand) *Disk {
	d.FailAfter(0, syscall.EIO)
	d.mu.Lock()
	defer d.mu.Unlock()
	after := New()
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		file := d.files[name]
		data := bytes.Clone(file.written)
		if unsynced := len(data) - len(file.synced); unsynced > 0 {
			cut := len(file.synced) + random.IntN(unsynced)
			switch random.IntN(4) {
			case 0:
				data = bytes.Clone(file.synced)
			case 1:
				data = data[:cut]
			case 2:
				clear(data[len(file.synced):cut])
			}
		}
		after.files[name] = &content{written: data, synced: bytes.Clone(data)}
	}
	return after
}

// Files returns the content of each file whose name has the given prefix.
func (d *Disk) Files(prefix string) map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string]string{}
	for name, file := range d.files {
		if strings.HasPrefix(name, prefix) {
			files[name] = string(file.written)
		}
	}
	return files
}

// change applies f, unless changes fail by now.
func (d *Disk) change(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.changesLeft == 0 {
		return d.failure
	}
	d.changesLeft--
	return f()
}

// SetCapacity sets the size that Free counts down from. It makes no write fail.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Free implements disk.Dir.
func (d *Disk) Free() (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	free := d.capacity
	for _, file := range d.files {
		free -= int64(len(file.written))
	}
	return max(free, 0), nil
}

// Path implements disk.Dir.
func (d *Disk) Path(name string) string { return name }

// Open implements disk.Dir.
func (d *Disk) Open(name string) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[name] == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return handle{d, d.files[name]}, nil
}

// Create implements disk.Dir.
func (d *Disk) Create(name string) (file disk.File, err error) {
	err = d.change(func() error {
		if d.files[name] == nil {
			d.files[name] = &content{}
		}
		file = handle{d, d.files[name]}
		return nil
	})
	return file, err
}

// List implements disk.Dir.
func (d *Disk) List(name string) ([]string, error) {
	var names []string
	prefix := strings.TrimPrefix(name+"/", "./")
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[name] != nil {
		return nil, &fs.PathError{Op: "list", Path: name, Err: syscall.ENOTDIR}
	}
	for path := range d.files {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			first, _, _ := strings.Cut(rest, "/")
			names = append(names, first)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Rename implements disk.Dir.
func (d *Disk) Rename(from, to string) error {
	return d.change(func() error {
		names := d.under(from)
		for _, name := range names {
			d.files[to+name[len(from):]] = d.files[name]
			delete(d.files, name)
		}
		if len(names) == 0 {
			return fs.ErrNotExist
		}
		return nil
	})
}

// Remove implements disk.Dir.
func (d *Disk) Remove(name string) error {
	return d.change(func() error {
		for _, name := range d.under(name) {
			delete(d.files, name)
		}
		return nil
	})
}

// RemoveEmpty implements disk.Dir. A Disk has no empty directories.
func (*Disk) RemoveEmpty(string) error { return nil }

func (d *Disk) under(root string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.files)), func(name string) bool {
		return name != root && !strings.HasPrefix(name, root+"/")
	})
}

// Lock implements disk.Dir.
func (d *Disk) Lock(name string) (unlock func() error, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locked[name] {
		return nil, disk.ErrLocked
	}
	d.locked[name] = true
	return func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.locked, name)
		return nil
	}, nil
}

type handle struct {
	disk *Disk
	*content
}

func (h handle) ReadAt(p []byte, offset int64) (int, error) {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	return bytes.NewReader(h.written).ReadAt(p, offset)
}

func (h handle) WriteAt(p []byte, offset int64) (n int, err error) {
	err = h.disk.change(func() (err error) {
		if h.disk.changesLeft == 0 {
			p, err = p[:len(p)/2], h.disk.failure
		}
		h.resize(max(len(h.written), int(offset)+len(p)))
		n = copy(h.written[offset:], p)
		return err
	})
	return n, err
}

func (h handle) resize(size int) {
	h.written = append(h.written, make([]byte, max(0, size-len(h.written)))...)[:size]
}

func (h handle) Size() (int64, error) {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	return int64(len(h.written)), nil
}

func (h handle) Truncate(size int64) error {
	return h.disk.change(func() error {
		h.resize(int(size))
		return nil
	})
}

func (h handle) Sync() error {
	return h.disk.change(func() error {
		h.synced = bytes.Clone(h.written)
		return nil
	})
}

func (handle) Close() error { return nil }
