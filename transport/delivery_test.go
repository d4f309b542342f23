package transport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"strobe/metric"
)

func TestOutageLosesAndRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		network := newNetwork(t, sink)
		node := startNode(t, SenderOptions{Dial: network.dial, Upstream: Upstream{Addresses: []Address{"dead:1", "root:1"}}})
		node.run(t, 5)
		network.setDown(true)
		node.run(t, 60)
		network.setDown(false)
		node.run(t, 5)
		node.finish(t, sink)
		if sink.rows() != 70 || len(sink.gaps) > 0 {
			t.Errorf("%d rows, gaps %v", sink.rows(), sink.gaps)
		}
		if lines := node.log.Count("cannot deliver"); lines > 4 {
			t.Errorf("%d lines for one outage:\n%s", lines, node.log.String())
		}
	})
}

func TestOverflowLeavesAnExactGapAndKeepsJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		network := newNetwork(t, sink)
		node := startNode(t, SenderOptions{Dial: network.dial, Upstream: Upstream{Buffer: 16 << 10}})
		node.run(t, 5)
		network.setDown(true)
		span := metric.Span{Job: "7", Node: "n1", From: 5, To: 6}
		if err := node.SendSpan(span); err != nil {
			t.Fatal(err)
		}
		node.run(t, 1000)
		network.setDown(false)
		node.run(t, 1)
		node.finish(t, sink)

		lost := node.sent - sink.rows()
		want := metric.Gap{From: 5, To: metric.Time(4 + lost), Reason: metric.GapOverflow, Rows: uint64(lost)}
		if lost < 500 || len(sink.gaps) != 1 || sink.gaps[0] != want || len(sink.spans) != 1 || sink.spans[0] != span {
			t.Errorf("lost %d; gaps %v; spans %v", lost, sink.gaps, sink.spans)
		}
		if node.log.Count("the buffer is full") != 1 {
			t.Errorf("log:\n%s", node.log.String())
		}
	})
}

// cutConn fails after so many bytes in either direction, in mid-frame if need be.
type cutConn struct {
	net.Conn
	left *atomic.Int64
}

func (c cutConn) Write(p []byte) (int, error) {
	if left := c.left.Add(-int64(len(p))); left < 0 {
		n, _ := c.Conn.Write(p[:max(0, int64(len(p))+left)])
		c.Close()
		return n, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c cutConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.left.Add(-int64(n)) < 0 {
		c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}

func TestEveryTickIsStoredOnceOrLiesInAGap(t *testing.T) {
	gaps := 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				events, cuts := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
				sink := newSink()
				network := newNetwork(t, sink)
				network.wrap = func(conn net.Conn) net.Conn {
					left := new(atomic.Int64)
					left.Store(cuts.Int64N(6000))
					return cutConn{conn, left}
				}
				node := startNode(t, SenderOptions{Dial: network.dial, Upstream: Upstream{Buffer: 16 << 10}})
				for range 20 {
					network.setDown(events.IntN(4) == 0)
					sink.stall(events.IntN(3) == 0)
					if events.IntN(3) == 0 {
						extra := metric.Metric{Name: fmt.Sprint("m", node.sent), Kind: metric.Gauge}
						node.schema = node.schema.Union(&metric.Schema{Metrics: []metric.Metric{extra}})
					}
					node.run(t, 1+events.IntN(200))
				}
				network.setDown(false)
				sink.stall(false)
				node.finish(t, sink)
				gaps += len(sink.gaps)
			})
		})
	}
	if gaps == 0 {
		t.Error("no seed overflowed the buffer")
	}
}

// muteConn is a connection whose peer has vanished without a word.
type muteConn struct {
	net.Conn
	mute *atomic.Bool
}

func (c muteConn) Write(p []byte) (int, error) {
	if c.mute.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilentRootIsLeftAndSlowRootIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		network := newNetwork(t, sink)
		var mute atomic.Bool
		network.wrap = func(conn net.Conn) net.Conn {
			network.wrap = nil
			return muteConn{conn, &mute}
		}
		node := startNode(t, SenderOptions{Dial: network.dial})
		node.run(t, 1)
		time.Sleep(time.Hour) // idle is not silent either
		sink.stall(true)
		node.run(t, 60)
		sink.stall(false)
		synctest.Wait()
		if network.dials != 1 {
			t.Errorf("left a slow root %d times", network.dials-1)
		}
		mute.Store(true)
		node.run(t, 12)
		if sink.rows() != node.sent {
			t.Errorf("%d of %d rows arrived", sink.rows(), node.sent)
		}
		node.finish(t, sink)
	})
}

func TestDataForOneStoreGoesToNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		network := newNetwork(t, sink)
		node := startNode(t, SenderOptions{Dial: network.dial})
		node.run(t, 2)
		network.setDown(true)
		sink.with(func() { sink.id = "two" })
		node.run(t, 2)
		network.setDown(false)
		node.run(t, 20)
		if sink.rows() != 2 || node.log.Count("holds data for store one") != 1 {
			t.Errorf("%d rows; log:\n%s", sink.rows(), node.log.String())
		}
		sink.with(func() { sink.id = "one" })
		node.finish(t, sink)
	})
}

func TestCloseGivesUpOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		sink.stall(true)
		node := startNode(t, SenderOptions{Dial: newNetwork(t, sink).dial})
		node.run(t, 1)
		began := time.Now()
		if err := node.closeWithin(5 * time.Second); err == nil || time.Since(began) != 5*time.Second {
			t.Errorf("got %v after %s of simulated time", err, time.Since(began))
		}
		if node.Send(&node.table) == nil {
			t.Error("a closed sender took a table")
		}
	})
}

func TestNodeCannotReportForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newSink()
		network := newNetwork(t, sink)
		node := startNode(t, SenderOptions{Dial: network.dial})
		if err := node.SendSpan(metric.Span{Job: "7", Node: "n2"}); err != nil {
			t.Fatal(err)
		}
		node.run(t, 1)
		if sink.rows() > 0 || network.log.Count("reported a job for node n2") == 0 {
			t.Errorf("%d rows; log:\n%s", sink.rows(), network.log.String())
		}
	})
}
