package transport

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledRootNeverBlocksSend(t *testing.T) {
	duringOutage(t, Upstream{Buffer: 16 << 10}, func(t *testing.T, o *outage) {
		o.sink.stall(true)
		o.network.setDown(false)
		o.run(t, 5)
		start := time.Now()
		for range 50000 {
			o.send(t)
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("Send waited for %s", waited)
		}
		o.sink.stall(false)
		o.finish(t, o.sink)
	})
}

func TestANodeBeyondItsRateIsSlowedAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		n := startNode(t, SenderOptions{Dial: newNetwork(t, sink).dial, Upstream: Upstream{Buffer: 32 << 20}})
		const perSecond = valuesPerSecond / valuesPerFrame
		for range 6 * perSecond {
			n.send(t)
		}
		time.Sleep(time.Second)
		if got, want := sink.rows(), int((burst+time.Second).Seconds())*perSecond; got < want*99/100 || got > want*101/100 {
			t.Errorf("%d batches came in a second, and the limit is %d", got, want)
		}
		n.finish(t, sink)
	})
}
