package e2e

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// tally has the kernel report each read of a file. That, and not the clock, says
// how many samples a node took, since a loaded node misses ticks. It needs
// nothing of the node, and so works under TLS and kill -9.
type tally struct {
	path   string
	events *os.File
	reads  chan []time.Time
}

func startTally(t *testing.T, path string) *tally {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	check(t, err)
	y := &tally{path: path, events: os.NewFile(uintptr(fd), "inotify"), reads: make(chan []time.Time, 1)}
	t.Cleanup(func() { y.events.Close() })
	// The kernel merges equal events in a row. Watching the folder too puts another between them.
	_, err = unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_ACCESS)
	check(t, err)
	file, err := unix.InotifyAddWatch(fd, path, unix.IN_ACCESS|unix.IN_ATTRIB)
	check(t, err)
	go y.count(uint32(file))
	return y
}

// count runs until the file's attributes change.
func (y *tally) count(file uint32) {
	var reads []time.Time
	defer func() { y.reads <- reads }()
	buffer := make([]byte, 64<<10)
	for {
		n, err := y.events.Read(buffer)
		if err != nil {
			return
		}
		for event := buffer[:n]; len(event) > 0; event = event[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(event[12:]):] {
			if binary.NativeEndian.Uint32(event) != file {
				continue
			}
			if binary.NativeEndian.Uint32(event[4:]) != unix.IN_ACCESS {
				return
			}
			reads = append(reads, time.Now())
		}
	}
}

// finish returns a time for each read so far, which is never before the read itself.
func (y *tally) finish(t *testing.T) []time.Time {
	check(t, os.Chmod(y.path, 0o444))
	defer y.events.Close()
	return <-y.reads
}
