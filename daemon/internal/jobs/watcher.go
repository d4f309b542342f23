package jobs

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A watch is on the directories in another, or on a file that the kernel updates.
	onChildren = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ONLYDIR
	onUpdate   = unix.IN_MODIFY
)

// watcher says whose directories have changed. Without inotify it only waits.
type watcher struct {
	fd   int
	file *os.File
	// owners has the job of each watch, and nil for the directories above jobs.
	owners map[int32]*jobCgroup
	// lost is why some changes will be missed, if any will.
	lost   error
	buffer [2048]byte
}

// watches is the set of one owner. The kernel keeps a watch on a cgroup that has
// been removed, and the cgroup's memory with it, so each has to be taken off.
type watches map[int32]bool

func newWatcher(inotifyInit func(flags int) (int, error)) (*watcher, error) {
	w := &watcher{owners: map[int32]*jobCgroup{}}
	w.fd, w.lost = inotifyInit(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if w.lost != nil {
		// This never has anything to read, and can be waited on and closed like the real one.
		var err error
		if w.fd, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err != nil {
			return nil, errors.Join(w.lost, err)
		}
	}
	w.file = os.NewFile(uintptr(w.fd), "inotify")
	return w, nil
}

func (w *watcher) watch(path string, events uint32, owner *jobCgroup, set watches) {
	id, err := unix.InotifyAddWatch(w.fd, path, events)
	if err == nil {
		w.owners[int32(id)], set[int32(id)] = owner, true
	} else if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
		w.lost = err
	}
}

// keepOnly takes off the watches of old that are not in current.
func (w *watcher) keepOnly(old, current watches) {
	for id := range old {
		if !current[id] {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(id)) // it fails if the kernel has done so
			delete(w.owners, id)
		}
	}
}

// wait marks the jobs that change before the deadline, and reports whether the
// list of jobs may have. It returns at the first change, or at interrupt.
func (w *watcher) wait(deadline time.Time, stopped func() bool) (relist, overflowed bool) {
	if w.file.SetReadDeadline(deadline) != nil || stopped() {
		return false, false
	}
	n, _ := w.file.Read(w.buffer[:]) // the deadline is the only failure
	for events := w.buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
		id, mask, nameBytes := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:]), binary.NativeEndian.Uint32(events[12:])
		events = events[unix.SizeofInotifyEvent+nameBytes:]
		if owner, known := w.owners[id]; owner != nil {
			owner.changed = true
		} else if known {
			relist = true
		}
		overflowed = overflowed || mask&unix.IN_Q_OVERFLOW != 0
	}
	return relist, overflowed
}

func (w *watcher) interrupt() { _ = w.file.SetReadDeadline(time.Unix(1, 0)) }
