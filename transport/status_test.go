package transport

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestBufferIsReportedWhenItFillsAndWhenItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keeper statusReporter
		for i, step := range []struct {
			buffered int
			sent     bool
		}{{0, true}, {900, false}, {16500, true}, {17000, false}, {300, true}, {100, false}, {1 << 20, true}, {500 << 10, true}} {
			time.Sleep(time.Second)
			if _, sent := keeper.next(time.Now(), step.buffered, true); sent != step.sent {
				t.Errorf("step %d, %d bytes: sent is %v", i, step.buffered, sent)
			}
		}
	})
}
