// Package heap tunes Go's garbage collector for commands and aggregators, and weighs the heap.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// ballast counts toward the heap's size, and takes no memory, as it is never touched.
var ballast []byte

var delayed sync.Once

// DelayFirstCollection has it come at 16 MiB and not at 4, unless GOGC is set. Most commands that ask a store one question
// end before that, and would spend up to a quarter of their time in collections that free little.
func DelayFirstCollection() {
	if os.Getenv("GOGC") == "" {
		delayed.Do(func() {
			runtime.AddCleanup(new(*byte), func(usual int) { debug.SetGCPercent(usual) }, debug.SetGCPercent(400))
		})
	}
}

// KeepTight collects early, unless GOGC is set: most of an aggregator's heap is
// connections, which stay. It must come before any other goroutine calls Bytes.
func KeepTight() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(35)
		ballast = make([]byte, 64<<20) // or a small heap would be collected many times a second
	}
}

// Bytes returns the size of the program's objects, including garbage.
func Bytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64() - uint64(len(ballast))
}
