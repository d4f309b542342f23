package aggregate

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"strobe/internal/disk/disktest"
	"strobe/metric"
)

func TestANodeThatDelaysAcksIsNotWokenAndGetsHalfTheAnswers(t *testing.T) {
	const seconds = 100
	for _, delayAcks := range []bool{false, true} {
		simulated(t, func(t *testing.T, c *simCluster) {
			n := c.addNode("root")
			n.delayAcks, n.spool = delayAcks, disktest.New()
			c.start()
			time.Sleep(10 * time.Second)
			c.net.each(n.name, func(conn *simConn) { conn.peer.writes, conn.unbidden = 0, 0 })
			for range 4 * seconds {
				time.Sleep(time.Second / 4)
				if lag := n.sender.Stats().Lag; delayAcks && lag != 0 || len(n.spool.Files("")) > 0 {
					t.Fatalf("a node that is well has a lag of %s, or writes its spool", lag)
				}
			}
			var answers, wakeUps int
			c.net.each(n.name, func(conn *simConn) { answers, wakeUps = conn.peer.writes, conn.unbidden })
			if delayAcks && (answers != seconds/2 || wakeUps != 0) || !delayAcks && (answers != seconds || wakeUps != seconds) {
				t.Errorf("delayAcks = %t: %d answers woke the node %d times", delayAcks, answers, wakeUps)
			}

			c.net.hold("root", time.Minute, time.Minute)
			time.Sleep(6 * time.Second)
			if n.sender.Stats().Lag < 5*time.Second {
				t.Errorf("delayAcks = %t: the lag is %s after 6 s of silence", delayAcks, n.sender.Stats().Lag)
			}
			if len(n.spool.Files("")) == 0 {
				t.Errorf("delayAcks = %t: nothing is spooled after 6 s of silence", delayAcks)
			}
			c.finish()
		})
	}
}

func TestBatchesThatFillTheWindowDoNotStallANodeThatDelaysAcks(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		n := c.addNode("root")
		n.paused.Store(true)
		c.start()
		defer c.halt()
		random, schema := anyRandom(), &metric.Schema{Set: "wide"}
		for i := range 40 {
			schema.Metrics = append(schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
		}
		for second := range 10 {
			table := metric.Table{Schema: schema, Time: metric.TimeOf(time.Now()), Interval: time.Second}
			for instance := range 1024 {
				row := table.Add(fmt.Sprint(instance))
				for column := range schema.Metrics {
					row.SetUint(column, random.Uint64())
				}
			}
			if err := n.sender.Send(&table); err != nil {
				t.Fatal(err)
			}
			n.sender.Flush()
			time.Sleep(time.Second)
			if n.sender.Stats().Lag > 3*time.Second {
				t.Fatalf("after %d s the lag is %s", second+1, n.sender.Stats().Lag)
			}
		}
	})
}

func TestANodeThatHasPausedStaysWithASlowRoot(t *testing.T) {
	for _, batches := range []time.Duration{10, 11} { // one of which ends with a batch that asks for no answer
		simulated(t, func(t *testing.T, c *simCluster) {
			n := c.addNode("root", "spare")
			n.spool = disktest.New()
			c.start()
			time.Sleep(batches*time.Second + time.Second/2)
			n.paused.Store(true)
			time.Sleep(5 * time.Second)
			c.root.disk.FailAfter(0, syscall.ENOSPC)
			n.paused.Store(false)
			time.Sleep(time.Second)
			if len(n.spool.Files("")) > 0 {
				t.Error("the first batch after the pause is spooled")
			}
			time.Sleep(2 * time.Second)
			c.root.disk.Heal()
			c.finish()
			if c.log.Count("no answer") > 0 {
				t.Errorf("it left the root:\n%s", c.log.String())
			}
		})
	}
}
