package aggregate

import (
	"testing"
	"time"

	"strobe/internal/disk/disktest"
)

func TestADozingNodeIsNotWokenAndGetsHalfTheAnswers(t *testing.T) {
	const seconds = 100
	for _, dozes := range []bool{false, true} {
		simulated(t, func(t *testing.T, c *simCluster) {
			n := c.addNode("root")
			n.dozes, n.spool = dozes, disktest.New()
			c.start()
			time.Sleep(10 * time.Second)
			c.net.each(n.name, func(conn *simConn) { conn.peer.writes, conn.unbidden = 0, 0 })
			for range 4 * seconds {
				time.Sleep(time.Second / 4)
				if lag := n.sender.Stats().Lag; dozes && lag != 0 || len(n.spool.Files("")) > 0 {
					t.Fatalf("a node that is well has a lag of %s, or writes its spool", lag)
				}
			}
			var answers, wakeUps int
			c.net.each(n.name, func(conn *simConn) { answers, wakeUps = conn.peer.writes, conn.unbidden })
			if dozes && (answers != seconds/2 || wakeUps != 0) || !dozes && (answers != seconds || wakeUps != seconds) {
				t.Errorf("dozes = %t: %d answers woke the node %d times", dozes, answers, wakeUps)
			}

			c.net.hold("root", time.Minute, time.Minute)
			if time.Sleep(6 * time.Second); n.sender.Stats().Lag < 5*time.Second {
				t.Errorf("dozes = %t: the lag is %s after 6 s of silence", dozes, n.sender.Stats().Lag)
			}
			if len(n.spool.Files("")) == 0 {
				t.Errorf("dozes = %t: nothing is spooled after 6 s of silence", dozes)
			}
			c.finish()
		})
	}
}
