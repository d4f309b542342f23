// Package lease keeps a directory to one writer on a shared file system, where
// a lock may be local to a host, or be lost while its holder is cut off.
//
// Two files lie beside the lock. NAME.holder has the token of whoever claimed
// the lease last, and is written only to claim it. A holder trusts a reading of
// its own token for trustTime, and a claimant waits longer than that before it
// reads its claim back, so no two trust theirs at once. NAME.heartbeat shows
// others that the holder lives, so that they make no claim. It is a file apart
// so that a late beat cannot undo a claim. Every host times this on its own
// clock, and opens the files anew for each read, which is when NFS looks for
// changes.
//
// The file system knows nothing of the lease. A change that had passed its
// check when the holder was paused or cut off, or that lay unsynced in its
// host's cache, can still land after a takeover. No Sync reports such a write
// as durable, but only powering the old host off rules it out.
package lease

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"strobe/internal/disk"
)

const (
	beatInterval = time.Second
	// leaseTime is how long a heartbeat must stand still for a takeover.
	leaseTime = 10 * time.Second
	trustTime = 2 * time.Second
	// settleTime exceeds trustTime by the time left for a change to finish.
	settleTime = trustTime + time.Second
	// mostReadings bounds the tries for a reading that is not stale on arrival.
	mostReadings = 3
)

// ErrLost means that the lease was taken away, so nothing can be changed any more.
var ErrLost = errors.New("lost the lease")

var errNotHeld = errors.New("the lease on the directory is not held")

// lease is one attempt to hold a directory, under a token of its own.
type lease struct {
	files
	own  record
	lost chan<- struct{}

	stop, stopped chan struct{}

	mu sync.Mutex
	// confirmed is when the latest reading that showed our token began.
	confirmed time.Time
	// ended says why the lease is over for good.
	ended error
}

// acquire takes the lease beside the named lock, and keeps it until release.
func acquire(dir disk.Dir, name, host string, lost chan<- struct{}) (*lease, error) {
	l := &lease{
		files: files{dir: dir, holder: name + ".holder", heartbeat: name + ".heartbeat"},
		own:   record{host: host, token: rand.Text()},
		lost:  lost, stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err := l.awaitVacancy(); err != nil {
		return nil, err
	}
	if err := l.claim(l.own); err != nil {
		return nil, err
	}
	// The first beat takes the space that later ones overwrite.
	if err := l.write(l.heartbeat, l.own); err != nil {
		return nil, err
	}
	go l.keepBeating()
	return l, nil
}

func (l *lease) keepBeating() {
	defer close(l.stopped)
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for beat := l.own; ; {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
		}
		if errors.Is(l.confirm(), ErrLost) {
			return
		}
		beat.count++
		// A beat that fails, as on a full disk, costs nothing until another claims.
		_ = l.write(l.heartbeat, beat)
	}
}

// check returns nil if nobody else can be writing now. It needs no disk space.
func (l *lease) check() error {
	for readings := 0; ; readings++ {
		switch fresh, err := l.fresh(); {
		case fresh || err != nil:
			return err
		case readings == mostReadings:
			return fmt.Errorf("cannot confirm the lease: reading %s takes more than %s", l.dir.Path(l.holder), trustTime)
		}
		if err := l.confirm(); err != nil {
			return err
		}
	}
}

func (l *lease) fresh() (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The monotonic clock stops while a host is suspended, and the wall clock does not.
	age := max(time.Since(l.confirmed), time.Since(l.confirmed.Round(0)))
	return age < trustTime, l.ended
}

// confirm reads who holds the lease, and renews or ends ours.
func (l *lease) confirm() error {
	began := time.Now()
	holder, err := l.read(l.holder)
	if err != nil {
		return fmt.Errorf("cannot confirm the lease: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ended != nil:
	case holder.token != l.own.token:
		l.ended = l.lostTo(holder)
		close(l.lost)
	case began.After(l.confirmed):
		l.confirmed = began
	}
	return l.ended
}

func (l *lease) lostTo(holder record) error {
	if holder.token == "" {
		return fmt.Errorf("%w: %s was removed or damaged", ErrLost, l.dir.Path(l.holder))
	}
	return fmt.Errorf("%w on %s: host %q has taken over", ErrLost, l.dir.Path("."), holder.host)
}

// release ends the lease, and spares the next holder the wait for it to run out.
func (l *lease) release() {
	close(l.stop)
	<-l.stopped
	l.mu.Lock()
	held := l.ended == nil
	if held {
		l.ended = errNotHeld
	}
	l.mu.Unlock()
	if held {
		last := l.own
		last.released = true
		// If this fails, the lease runs out as after a crash.
		_ = l.write(l.heartbeat, last)
	}
}
