package client

import (
	"time"

	"strobe/client/shm"
)

// Counter is a running total, from Client.Counter.
type Counter struct{ slot *shm.Slot }

// Add increases the counter. An amount that is negative or not finite is ignored.
func (c Counter) Add(amount float64) { c.slot.Add(amount) }

// Gauge is a level, from Client.Gauge. It is null until it is set.
type Gauge struct{ slot *shm.Slot }

// Set sets the gauge. A value that is not finite makes it null.
func (g Gauge) Set(value float64) { g.slot.Set(value) }

// Timer counts calls and the time spent in them, from Client.Timer.
type Timer struct {
	slot  *shm.Slot
	clock *shm.Clock
}

// Start begins a call, whose time counts as it passes. Up to 16,383 may be under way.
func (t Timer) Start() { t.slot.Start(t.clock.Now()) }

// Stop ends a call.
func (t Timer) Stop() { t.slot.Stop(t.clock.Now()) }

// Record counts a call that the program has timed itself.
func (t Timer) Record(d time.Duration) { t.slot.Record(uint64(max(d, 0))) }
