package lease

import (
	"fmt"
	"time"

	"strobe/internal/disk"
)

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
