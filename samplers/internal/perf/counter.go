package perf

import (
	"errors"
	"fmt"
	"math/bits"
)

var errStopped = errors.New("the counter has stopped, as it does when its CPU goes offline")

// counter is an open event, or the reason why it is not open.
type counter struct {
	probe
	handle handle
	last   eventCount
	err    error
}

// advance returns the count since the last call. When events outnumber
// hardware counters the kernel lets them take turns, so the count is scaled up
// by this interval's share, and is unknown if the event had no turn.
func (c *counter) advance() (increase uint64, known bool) {
	if c.handle == nil {
		return 0, false
	}
	now, err := c.handle.Read()
	last := c.last
	if err == nil && (now.enabled <= last.enabled || now.running < last.running || now.count < last.count) {
		err = errStopped
	}
	if err != nil {
		c.fail(err)
		return 0, false
	}
	c.last = now
	running := now.running - last.running
	high, low := bits.Mul64(now.count-last.count, max(now.enabled-last.enabled, running))
	if high >= running {
		return 0, false
	}
	increase, _ = bits.Div64(high, low, running)
	return increase, true
}

// fail closes the event, which leaves it to the next rescan.
func (c *counter) fail(cause error) {
	_ = c.close() // the cause matters more
	c.err = fmt.Errorf("%s on CPU %d: %w", c.label, c.cpu, cause)
}

func (c *counter) close() error {
	h := c.handle
	c.handle = nil
	if h == nil {
		return nil
	}
	return h.Close()
}
