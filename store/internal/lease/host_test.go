package lease

import (
	"sync"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
)

// host is one host's view of a shared disk. Its locks exclude nobody.
type host struct {
	*disktest.Disk
	dir *Dir

	mu sync.Mutex
	// before runs ahead of each operation, and may delay or fail it.
	before func(operation, name string) error
}

func newHost(shared *disktest.Disk, name string) *host {
	h := &host{Disk: shared}
	h.dir = Guard(h)
	h.dir.host = name
	return h
}

func (h *host) mustLock(t *testing.T) (unlock func() error) {
	t.Helper()
	unlock, err := h.dir.Lock("lock")
	if err != nil {
		t.Fatalf("%s: Lock: %v", h.dir.host, err)
	}
	t.Cleanup(func() { _ = unlock() })
	return unlock
}

func (h *host) intercept(before func(operation, name string) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.before = before
}

// pauseAt stops the whole host when it first comes to an operation on a file.
func (h *host) pauseAt(operation, name string) (resume func()) {
	resumed := make(chan struct{})
	wait := func(string, string) error {
		<-resumed
		return nil
	}
	h.intercept(func(o, n string) error {
		if o != operation || n != name {
			return nil
		}
		h.intercept(wait)
		return wait(o, n)
	})
	return func() { close(resumed) }
}

func (h *host) pass(operation, name string) error {
	h.mu.Lock()
	before := h.before
	h.mu.Unlock()
	if before == nil {
		return nil
	}
	return before(operation, name)
}

func (*host) Lock(string) (func() error, error) { return func() error { return nil }, nil }

func (h *host) Open(name string) (disk.File, error)   { return h.open(h.Disk.Open, name) }
func (h *host) Create(name string) (disk.File, error) { return h.open(h.Disk.Create, name) }

func (h *host) open(open func(string) (disk.File, error), name string) (disk.File, error) {
	if err := h.pass("open", name); err != nil {
		return nil, err
	}
	f, err := open(name)
	return hostFile{f, h, name}, err
}

type hostFile struct {
	disk.File
	host *host
	name string
}

func (f hostFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.host.pass("write", f.name); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

func (f hostFile) Sync() error {
	if err := f.host.pass("sync", f.name); err != nil {
		return err
	}
	return f.File.Sync()
}

func (f hostFile) Close() error { return f.host.pass("close", f.name) }
