// Package gate is a lock that may be held while waiting for a disk or a peer.
// Unlike with sync.Mutex, simulated time goes on while others wait for it.
package gate

// Gate is held by one goroutine at a time, and may be unlocked by another.
type Gate chan struct{}

// New returns an unlocked Gate.
func New() Gate { return make(Gate, 1) }

// Lock waits for the Gate and takes it.
func (g Gate) Lock() { g <- struct{}{} }

// Unlock frees a Gate that is held.
func (g Gate) Unlock() { <-g }

// TryLock takes the Gate if it is free.
func (g Gate) TryLock() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}
