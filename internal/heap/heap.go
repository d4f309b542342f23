// Package heap tunes Go's garbage collector for commands and aggregators, and weighs the heap.
package heap

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// smallHeapPercent is GOGC for a heap that is small beside the program itself. The first collection then comes at 16 MiB.
const smallHeapPercent = 400

// An aggregator's heap may grow by spareBytes, and by sparePercent of what is in use, before it is collected. While garbage
// comes so fast that this would be sooner than shortestCycle, as in a backlog of scoring, it may grow to twice its size.
const (
	spareBytes    = 48 << 20
	sparePercent  = 10
	shortestCycle = time.Second
)

// tuned lets the first tuning stand, as a program has one collector.
var tuned sync.Once

func tune(how func()) {
	if os.Getenv("GOGC") == "" {
		tuned.Do(how)
	}
}

// DelayFirstCollection has it come at 16 MiB and not at 4, unless GOGC is set. Most commands that ask a store one question
// end before that, and would spend up to a quarter of their time in collections that free little.
func DelayFirstCollection() {
	tune(func() {
		usual := debug.SetGCPercent(smallHeapPercent)
		afterNextCollection(func() { debug.SetGCPercent(usual) })
	})
}

// KeepTight leaves about as much room for garbage in a large heap as in a small one, unless GOGC is set. No one
// percentage would do: most of a large aggregator's heap is connections, which stay, and a small
// heap would be collected many times a second.
func KeepTight() { tune(func() { keepTight(0) }) }

// keepTight takes the bytes a second that were allocated in the last cycle.
func keepTight(rate float64) {
	const allocated = "/gc/heap/allocs:bytes"
	debug.SetGCPercent(percentFor(float64(read("/gc/heap/live:bytes")), rate))
	began, before := time.Now(), read(allocated)
	afterNextCollection(func() { keepTight(float64(read(allocated)-before) / time.Since(began).Seconds()) })
}

func percentFor(live, rate float64) int {
	room := max(spareBytes+live*sparePercent/100, min(live, rate*shortestCycle.Seconds()))
	return int(math.Round(min(smallHeapPercent, 100*room/max(1, live))))
}

func afterNextCollection(call func()) {
	// An object without pointers might share its memory with one that stays.
	runtime.AddCleanup(new(*byte), func(struct{}) { call() }, struct{}{})
}

// Bytes returns the size of the program's objects, including garbage.
func Bytes() uint64 { return read("/memory/classes/heap/objects:bytes") }

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
