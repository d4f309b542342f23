package lease

import (
	"errors"
	"maps"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
)

func withTwoHosts(t *testing.T, test func(t *testing.T, a, b *host)) {
	synctest.Test(t, func(t *testing.T) {
		shared := disktest.New()
		test(t, newHost(shared, "alpha"), newHost(shared, "beta"))
	})
}

func cutOff(string, string) error { return syscall.EIO }

func isLost(d *Dir) bool {
	select {
	case <-d.Lost():
		return true
	default:
		return false
	}
}

var must = testenv.Check

func expectError(t *testing.T, what string, err, want error, text string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %v with %q", what, err, want, text)
	}
}

func TestALiveHolderIsNamedAndLeftAlone(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		a.mustLock(t)
		time.Sleep(time.Hour)
		b.intercept(func(operation, name string) error {
			if operation == "write" {
				t.Errorf("the contender wrote %s", name)
			}
			return nil
		})
		_, err := b.dir.Lock("lock")
		expectError(t, "Lock", err, disk.ErrLocked, "alpha")
		expectError(t, "the contender's Remove", b.dir.Remove("data"), errNotHeld, "")
		must(t, disk.WriteFile(a.dir, "data", []byte("a")))
	})
}

func TestTheInnerLockIsTakenFirstAndGivenBack(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, _ *host) {
		unlockInner, err := a.Disk.Lock("lock")
		must(t, err)
		local := Guard(a.Disk)
		_, err = local.Lock("lock")
		expectError(t, "Lock under the inner lock", err, disk.ErrLocked, "")
		must(t, unlockInner())

		unlockRemote := a.mustLock(t)
		_, err = local.Lock("lock")
		expectError(t, "Lock under the lease", err, disk.ErrLocked, "alpha")
		must(t, unlockRemote())

		unlock, err := local.Lock("lock")
		must(t, err)
		must(t, unlock())
		_, err = a.Disk.Lock("lock")
		must(t, err)
	})
}

func TestAReleasedLeaseNeedNotRunOut(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		must(t, a.mustLock(t)())
		expectError(t, "Remove after Close", a.dir.Remove("data"), errNotHeld, "")
		began := time.Now()
		b.mustLock(t)
		if took := time.Since(began); took != settleTime || isLost(a.dir) {
			t.Errorf("Lock took %s; lost: %t", took, isLost(a.dir))
		}
	})
}

func TestAHolderThatWasCutOffChangesNothingMore(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		unlock := a.mustLock(t)
		must(t, disk.WriteFile(a.dir, "data", []byte("first")))
		f, err := a.dir.Create("data")
		must(t, err)
		a.intercept(cutOff)
		began := time.Now()
		b.mustLock(t)
		if took := time.Since(began); took != leaseTime+settleTime {
			t.Errorf("the takeover took %s", took)
		}
		a.intercept(nil)

		before := a.Files("")
		_, writeErr := f.WriteAt([]byte("late"), 0)
		_, createErr := a.dir.Create("new")
		for what, err := range map[string]error{
			"WriteAt": writeErr, "Truncate": f.Truncate(0), "Sync": f.Sync(),
			"Create": createErr, "Rename": a.dir.Rename("data", "moved"), "Remove": a.dir.Remove("data"),
		} {
			expectError(t, what, err, errLost, "beta")
		}
		must(t, unlock())
		if after := a.Files(""); !maps.Equal(before, after) || !isLost(a.dir) {
			t.Errorf("%q became %q; lost: %t", before, after, isLost(a.dir))
		}
	})
}

func TestAnOutageWithNoContenderCostsNothing(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, _ *host) {
		a.mustLock(t)
		a.intercept(cutOff)
		time.Sleep(time.Minute + beatInterval/2)
		expectError(t, "Remove while cut off", a.dir.Remove("data"), syscall.EIO, "cannot confirm")
		a.intercept(nil)
		must(t, a.dir.Remove("data"))
	})
}

func TestAPausedHolderLearnsOfItsLossAndUndoesNothing(t *testing.T) {
	for _, at := range [][2]string{{"open", "lock.holder"}, {"close", "lock.holder"}, {"write", "lock.heartbeat"}} {
		t.Run(at[0], func(t *testing.T) {
			withTwoHosts(t, func(t *testing.T, a, b *host) {
				a.mustLock(t)
				resume := a.pauseAt(at[0], at[1])
				time.Sleep(2 * beatInterval)
				b.mustLock(t)
				resume()
				time.Sleep(time.Minute)
				if !isLost(a.dir) || b.dir.Err() != nil {
					t.Errorf("the first has lost: %t; the second: %v", isLost(a.dir), b.dir.Err())
				}
			})
		})
	}
}

func TestASyncThatOutlastsTheLeaseFails(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		a.mustLock(t)
		f, err := a.dir.Create("data")
		must(t, err)
		resume, synced := a.pauseAt("sync", "data"), make(chan error)
		go func() { synced <- f.Sync() }()
		b.mustLock(t)
		resume()
		expectError(t, "Sync", <-synced, errLost, "beta")
	})
}

func TestASlowReadingIsNotTrusted(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, _ *host) {
		a.mustLock(t)
		a.intercept(func(operation, _ string) error {
			if operation == "close" {
				time.Sleep(trustTime)
			}
			return nil
		})
		if err := a.dir.Remove("data"); err == nil || isLost(a.dir) {
			t.Errorf("Remove: %v; lost: %t", err, isLost(a.dir))
		}
	})
}

func TestOneOfTwoContendersWins(t *testing.T) {
	// Both find the lease vacant, and the second claim is late by the delay.
	for _, delay := range []time.Duration{0, time.Millisecond, settleTime - time.Millisecond} {
		withTwoHosts(t, func(t *testing.T, a, b *host) {
			results := make(chan error)
			for h, delay := range map[*host]time.Duration{a: 0, b: delay} {
				h.intercept(func(operation, name string) error {
					if operation == "write" && name == "lock.holder" {
						time.Sleep(time.Millisecond + delay)
					}
					return nil
				})
				go func() {
					unlock, err := h.dir.Lock("lock")
					if err == nil {
						t.Cleanup(func() { _ = unlock() })
					}
					results <- err
				}()
			}
			first, second := <-results, <-results
			if (first == nil) == (second == nil) || !errors.Is(errors.Join(first, second), disk.ErrLocked) {
				t.Errorf("%s apart: %v and %v", delay, first, second)
			}
		})
	}
}

func TestALateClaimWaitsForTheWinnerToStop(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		resume, locked := b.pauseAt("write", "lock.holder"), make(chan error)
		go func() {
			unlock, err := b.dir.Lock("lock")
			if err == nil {
				t.Cleanup(func() { _ = unlock() })
			}
			locked <- err
		}()
		synctest.Wait()
		a.mustLock(t)
		must(t, a.dir.Err())
		// Cut off, the winner cannot see the claim, and has only its clock to go by.
		a.intercept(cutOff)
		resume()
		must(t, <-locked)
		if a.dir.Err() == nil {
			t.Error("both may write")
		}
	})
}

func TestAFullDiskDoesNotCostTheLease(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, b *host) {
		a.mustLock(t)
		a.FailAfter(0, syscall.ENOSPC)
		time.Sleep(time.Minute + beatInterval/2)
		// The contender's claim is torn.
		b.intercept(func(operation, _ string) error {
			if operation == "write" {
				a.FailAfter(1, syscall.ENOSPC)
			}
			return nil
		})
		a.intercept(func(operation, name string) error {
			if operation == "open" && name == "lock.heartbeat" {
				return syscall.ENOSPC
			}
			return nil
		})
		a.Heal()
		_, err := b.dir.Lock("lock")
		expectError(t, "the contender's Lock", err, syscall.ENOSPC, "")
		time.Sleep(time.Minute)
		must(t, a.dir.Err())
		a.Heal()
		must(t, a.dir.Remove("data"))
	})
}

func TestRemovingTheHolderFileEndsTheLease(t *testing.T) {
	withTwoHosts(t, func(t *testing.T, a, _ *host) {
		a.mustLock(t)
		must(t, a.Remove("lock.holder"))
		time.Sleep(trustTime)
		expectError(t, "Err", a.dir.Err(), errLost, "lock.holder was removed")
	})
}
