// Package lease keeps a directory to one writer on a shared file system, where
// a lock may be local to a host, or be lost while its holder is cut off.
//
// Two files lie beside the lock. NAME.holder has the random token of whoever
// claimed the lease last. The holder may write for 2 s after it has read its own
// token there. It also rewrites NAME.heartbeat each second, so that others make
// no claim; that is a separate file so that a late beat cannot undo a claim.
// Every host times this on its own clock, and opens the files anew for each read,
// which is when NFS looks for changes.
//
// # Fencing
//
// Host A holds the lease, and B stands by.
//
//	 0 s  A freezes, and its heartbeat stops.
//	10 s  B has seen no beat for leaseTime, and writes its token.
//	13 s  B has waited for settleTime. It reads its token back, and starts to write.
//
// If A wakes at 11 s, its last read is too old to trust. It reads again, finds B's
// token, and every change fails from then on. If it wakes at 10 s, just before B's
// write, it still finds its own token, and may write until 12 s. That is why B
// waits: A has stopped, with a second to spare, before B starts.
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
	// trustTime is how long the holder may write after it has read its own token.
	trustTime = 2 * time.Second
	// settleTime exceeds trustTime by the time left for a change to finish.
	settleTime = trustTime + time.Second
	// maxReads bounds the retries when a read itself takes longer than trustTime.
	maxReads = 3
)

// errLost means that the lease was taken away, so nothing can be changed any more.
var errLost = errors.New("lost the lease")

var errNotHeld = errors.New("the lease on the directory is not held")

// lease is one attempt to hold a directory, under a token of its own.
type lease struct {
	dir disk.Dir
	// holder and heartbeat name the two files.
	holder, heartbeat string
	own               record
	lost              chan<- struct{}

	stop, stopped chan struct{}

	mu sync.Mutex
	// confirmed is when the latest read that showed our token began.
	confirmed time.Time
	// ended says why the lease is over for good.
	ended error
}

// acquire takes the lease beside the named lock, and keeps it until release.
func acquire(dir disk.Dir, name, host string, lost chan<- struct{}) (*lease, error) {
	l := &lease{
		dir: dir, holder: name + ".holder", heartbeat: name + ".heartbeat", own: record{host: host, token: rand.Text()},
		lost: lost, stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err := l.awaitVacancy(); err != nil {
		return nil, err
	}
	if err := l.claim(); err != nil {
		return nil, err
	}
	// The first beat allocates the file, so that later ones work on a full disk.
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
		if errors.Is(l.confirm(), errLost) {
			return
		}
		beat.count++
		// A beat that fails, as on a full disk, costs nothing until another claims.
		_ = l.write(l.heartbeat, beat)
	}
}

// check returns nil if nobody else can be writing now. It needs no disk space.
func (l *lease) check() error {
	for reads := 0; ; reads++ {
		switch fresh, err := l.fresh(); {
		case fresh || err != nil:
			return err
		case reads == maxReads:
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
		return fmt.Errorf("%w: %s was removed or damaged", errLost, l.dir.Path(l.holder))
	}
	return fmt.Errorf("%w on %s: host %q has taken over", errLost, l.dir.Path("."), holder.host)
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

// record is the content of either file. The zero record stands for none.
type record struct {
	count    uint64
	released bool
	host     string
	token    string
}

// encode gives a line of fixed length, which overwrites the last in place and
// so needs no free space. The token comes last, where a claim that is cut short
// leaves the holder's.
func (r record) encode() []byte {
	// A host name has 64 bytes at most, and two quotes.
	return fmt.Appendf(nil, "%20d %-5t %-66q %s\n", r.count, r.released, r.host, r.token)
}

func decode(data []byte) record {
	var r record
	if _, err := fmt.Sscanf(string(data), "%d %t %q %s\n", &r.count, &r.released, &r.host, &r.token); err != nil {
		return record{}
	}
	return r
}

func (l *lease) read(name string) (record, error) {
	data, err := disk.ReadFile(l.dir, name)
	return decode(data), disk.IgnoreNotExist(err)
}

func (l *lease) write(name string, r record) error { return disk.WriteFile(l.dir, name, r.encode()) }

const watchInterval = beatInterval / 4

// snapshot is what both files held at one moment.
type snapshot struct{ holder, heartbeat record }

func (l *lease) snapshot() (s snapshot, err error) {
	s.heartbeat, err = l.read(l.heartbeat)
	if err == nil {
		s.holder, err = l.read(l.holder)
	}
	return s, err
}

// vacant reports whether the lease was never held, or released by its last holder.
func (s snapshot) vacant() bool {
	return s == snapshot{} || s.heartbeat.released && s.heartbeat.token == s.holder.token
}

// awaitVacancy returns nil once the lease may be claimed. It changes nothing.
func (l *lease) awaitVacancy() error {
	first, err := l.snapshot()
	if err != nil || first.vacant() {
		return err
	}
	for deadline, expired := time.Now().Add(leaseTime), false; !expired; {
		time.Sleep(watchInterval)
		// Only a snapshot that began after the deadline shows that nothing moved until then.
		expired = !time.Now().Before(deadline)
		switch latest, err := l.snapshot(); {
		case err != nil || latest.vacant():
			return err
		case latest != first:
			return heldBy(latest.holder)
		}
	}
	return nil
}

// claim writes our token, waits until any earlier holder has stopped trusting its
// lease, and reads the token back. Of several that claim at once, the last to write wins.
func (l *lease) claim() error {
	if err := l.write(l.holder, l.own); err != nil {
		return err
	}
	time.Sleep(settleTime)
	holder, err := l.read(l.holder)
	if err == nil && holder.token != l.own.token {
		return heldBy(holder)
	}
	return err
}

func heldBy(holder record) error {
	if holder.host == "" {
		return disk.ErrLocked
	}
	return fmt.Errorf("%w on host %q", disk.ErrLocked, holder.host)
}
