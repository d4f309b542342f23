package heap

import (
	"runtime"
	"testing"
)

func TestBytesCountsObjectsAndNotTheBallast(t *testing.T) {
	t.Setenv("GOGC", "")
	KeepTight()
	held := make([]byte, 8<<20)
	runtime.GC()
	if mib := Bytes() >> 20; mib != 8 || len(ballast) == 0 {
		t.Errorf("the heap has %d MiB, beside %d bytes of ballast", mib, len(ballast))
	}
	runtime.KeepAlive(held)
}
