package heap

import (
	"runtime"
	"testing"
	"time"
)

func TestRoomGrowsWithTheRateOfGarbageUpToTheHeapsSize(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, rate float64
		percent    int
	}{{0, 0, 400}, {480, 50, 20}, {480, 240, 50}, {480, 5000, 100}, {24, 5000, 210}} {
		if got := percentFor(c.live*mib, c.rate*mib); got != c.percent {
			t.Errorf("%v MiB and %v a second give %d%%, want %d%%", c.live, c.rate, got, c.percent)
		}
	}
}

func TestRoomForGarbageHardlyGrowsWithTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	KeepTight()
	for _, c := range []struct{ held, leastRoom, mostRoom uint64 }{{8, 32, 36}, {100, 56, 60}, {400, 84, 92}, {20, 48, 52}} {
		held := make([]byte, c.held<<20)
		var room uint64
		// The tuning follows a collection, in another goroutine.
		for range 1000 {
			runtime.GC()
			time.Sleep(time.Millisecond)
			room = read("/gc/heap/goal:bytes")>>20 - c.held
			if room >= c.leastRoom && room <= c.mostRoom {
				break
			}
		}
		if mib := Bytes() >> 20; mib != c.held || room < c.leastRoom || room > c.mostRoom {
			t.Errorf("with %d MiB held, the heap has %d and room for %d more", c.held, mib, room)
		}
		runtime.KeepAlive(held)
	}
}
