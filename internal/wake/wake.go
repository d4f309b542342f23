// Package wake wakes a goroutine: when it has work, or after a pause.
package wake

import (
	"context"
	"time"
)

// Signal wakes the goroutine that waits on a channel of capacity one. It never
// blocks, and signals that have not been taken count as one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Wait returns when a channel is signalled or closed, or else with the error of ctx.
func Wait(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sleep pauses, and reports false if ctx ended first.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// Closed reports whether a channel is closed. It never blocks.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// ClosedWithin waits for a channel to be closed, and reports false if the limit passes first.
func ClosedWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
