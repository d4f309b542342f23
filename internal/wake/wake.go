// Package wake tells a goroutine that it has work.
package wake

// Signal wakes the goroutine that waits on a channel of capacity one. It never
// blocks, and signals that have not been taken count as one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
