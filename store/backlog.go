package store

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
)

const (
	backlogName = "state/outputs.json"
	// A Writer that is not told of an output may be an import's, on a stopped
	// store. So it holds that output's segments too, for this long.
	forgetOutputsAfter = 10 * time.Minute
)

// hold is an outside output's claim on the segments after Through.
type hold struct {
	Through  uint64 `json:"through"`
	MaxBytes int64  `json:"max_bytes"`
}

// backlog decides how long outside outputs keep segments in the journal.
type backlog struct {
	w      *Writer
	opened time.Time
	inUse  map[string]bool
	// dropped has the counters of the outputs that keep one.
	dropped map[string]*atomic.Uint64

	mu      sync.Mutex
	holds   map[string]hold
	skipped map[string]uint64
}

func readHolds(dir disk.Dir) (holds map[string]hold, err error) {
	err = ignoreNotExist(disk.ReadJSON(dir, backlogName, &holds))
	return holds, err
}

func openBacklog(w *Writer, archived uint64, outputs []Output) (*backlog, error) {
	b := &backlog{w: w, opened: time.Now(), inUse: map[string]bool{}, dropped: map[string]*atomic.Uint64{}, skipped: map[string]uint64{}}
	saved, err := readHolds(w.dir)
	if err != nil {
		return nil, err
	}
	b.holds = map[string]hold{}
	maps.Copy(b.holds, saved)
	for _, o := range outputs {
		h, known := saved[o.Name]
		if !known {
			h.Through = archived
		}
		b.holds[o.Name], b.inUse[o.Name] = hold{h.Through, o.MaxBacklog}, true
		b.dropped[o.Name] = o.Dropped
	}
	return b, b.saveIfChanged(saved)
}

func (b *backlog) saveIfChanged(before map[string]hold) error {
	if maps.Equal(before, b.holds) {
		return nil
	}
	return disk.ReplaceJSON(b.w.dir, backlogName, b.holds)
}

func (b *backlog) advance(name string, through uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := maps.Clone(b.holds)
	b.holds[name] = hold{max(through, before[name].Through), before[name].MaxBytes}
	return b.saveIfChanged(before)
}

// state returns how far the outputs in use are, and how many segments they have missed.
func (b *backlog) state() (through, skipped map[string]uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	through = map[string]uint64{}
	for name := range b.inUse {
		through[name] = b.holds[name].Through
	}
	return through, maps.Clone(b.skipped)
}

// release removes, of some segments that the store itself is done with, those
// that no output may hold. The oldest go first.
func (b *backlog) release(segments []uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := maps.Clone(b.holds)
	if time.Since(b.opened) > forgetOutputsAfter {
		maps.DeleteFunc(b.holds, func(name string, _ hold) bool { return !b.inUse[name] })
	}
	// fromHere is the size of each segment and those after it.
	fromHere := make([]int64, len(segments)+1)
	for i, number := range slices.Backward(segments) {
		size, _ := disk.Size(b.w.dir, journal.Name(number)) // another follower may have removed it
		fromHere[i] = fromHere[i+1] + size
	}
	for i, number := range segments {
		if b.isHeld(number, fromHere[i]) {
			break
		}
		if err := b.w.dir.Remove(journal.Name(number)); err != nil {
			return err
		}
		for name, h := range b.holds {
			if h.Through < number {
				b.holds[name] = hold{number, h.MaxBytes}
				b.skipped[name]++
				b.w.log.Warn("an output is too far behind, and skips a segment of the journal; the store itself has its rows", "output", name, "segment", number)
			}
		}
	}
	return b.saveIfChanged(before)
}

func (b *backlog) isHeld(number uint64, bytesFromHere int64) bool {
	for _, h := range b.holds {
		if h.Through < number && bytesFromHere <= h.MaxBytes {
			return !b.w.isCriticallyFull()
		}
	}
	return false
}
