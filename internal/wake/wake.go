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

// Sleep pauses, and reports false if ctx ended first.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
