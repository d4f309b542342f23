// Package chanlock is a lock that may be held while waiting for a disk or a peer.
// It is a channel, because testing/synctest stops its clock while a goroutine
// waits for a sync.Mutex, and the simulation would hang.
package chanlock

// Mutex is held by one goroutine at a time, and may be unlocked by another.
type Mutex chan struct{}

// New returns an unlocked Mutex.
func New() Mutex { return make(Mutex, 1) }

// Lock waits for the Mutex and takes it.
func (m Mutex) Lock() { m <- struct{}{} }

// Unlock frees a Mutex that is held.
func (m Mutex) Unlock() { <-m }

// TryLock takes the Mutex if it is free.
func (m Mutex) TryLock() bool {
	select {
	case m <- struct{}{}:
		return true
	default:
		return false
	}
}
