package lease

import (
	"fmt"
	"time"

	"strobe/internal/disk"
)

const watchInterval = beatInterval / 4

// sighting is what both files held at one look.
type sighting struct{ holder, heartbeat record }

func (f files) look() (s sighting, err error) {
	s.heartbeat, err = f.read(f.heartbeat)
	if err == nil {
		s.holder, err = f.read(f.holder)
	}
	return s, err
}

// vacant reports whether the lease was never held, or released by its last holder.
func (s sighting) vacant() bool {
	return s == sighting{} || s.heartbeat.released && s.heartbeat.token == s.holder.token
}

// awaitVacancy returns nil once the lease may be claimed. It changes nothing.
func (f files) awaitVacancy() error {
	first, err := f.look()
	if err != nil || first.vacant() {
		return err
	}
	for deadline, expired := time.Now().Add(leaseTime), false; !expired; {
		time.Sleep(watchInterval)
		// Only a look that began after the deadline shows that nothing moved until then.
		expired = !time.Now().Before(deadline)
		switch latest, err := f.look(); {
		case err != nil || latest.vacant():
			return err
		case latest != first:
			return heldBy(latest.holder)
		}
	}
	return nil
}

// claim succeeds for the last of those who claim at once, and only when an
// earlier holder has stopped trusting its lease.
func (f files) claim(own record) error {
	if err := f.write(f.holder, own); err != nil {
		return err
	}
	time.Sleep(settleTime)
	holder, err := f.read(f.holder)
	if err == nil && holder.token != own.token {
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
