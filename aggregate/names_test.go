package aggregate

import (
	"math"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/query"
)

const twoLiveNodes = "two live nodes have one name"

// behindTwoRelays has a rule at relays a and b, which keeps the fast set's rows
// from the root unless forwardRaw is set.
func (c *simCluster) behindTwoRelays(window time.Duration, forwardRaw bool) {
	a, b := c.addAggregator("a", nil, "root"), c.addAggregator("b", nil, "root")
	c.declare(simRule("fast", "cluster", window, forwardRaw), a, b)
	c.declare(simRule("slow", "node", window, forwardRaw), a, b)
}

func TestTwoLiveNodesWithOneNameAreNeverMixed(t *testing.T) {
	for _, forwardRaw := range []bool{true, false} {
		simulated(t, func(t *testing.T, c *simCluster) {
			c.behindTwoRelays(5*time.Second, forwardRaw)
			first, clone := c.addNode("a"), c.addNode("b")
			clone.name, clone.spool, c.nodes = first.name, disktest.New(), c.nodes[:1]
			c.start()
			time.Sleep(10 * time.Second)
			clone.start()
			time.Sleep(30 * time.Second)
			if err := first.stop(time.Minute); err != nil {
				t.Error(err)
			}
			time.Sleep(time.Minute)
			if c.log.Count(twoLiveNodes) != 1 || c.log.Count("this node is refused") != 1 {
				t.Errorf("each end should say so once:\n%s", c.log.String())
			}
			c.check() // which finds any row that the first did not make

			// Once restarted it is the only one, and its spool neither gets in nor keeps it out.
			_ = clone.stop(time.Second)
			clone.samples, clone.lives, clone.index = first.samples, first.lives, first.index
			for _, s := range clone.samples {
				s.node = clone
			}
			c.nodes[0] = clone
			clone.start()
			time.Sleep(10 * time.Second)
			c.finish()
		})
	}
}

func TestARestartedNodeGetsIn(t *testing.T) {
	for name, meanwhile := range map[string]func(*simCluster, *simNode){
		"after a power cut":   func(*simCluster, *simNode) {},
		"behind a hung relay": func(c *simCluster, _ *simNode) { c.net.hold("a", time.Hour, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, c *simCluster) {
				c.behindTwoRelays(20*time.Second, false)
				n := c.addNode("a")
				c.start()
				time.Sleep(42 * time.Second)
				meanwhile(c, n)
				n.crash(simKeepAlive, anyRandom())
				n.upstream = simAddresses([]string{"b"})
				n.start()
				time.Sleep(simKeepAlive + 5*time.Second)
				if lives := len(c.read(c.reader(), "hello")) / len(simInstances); lives != 2 || c.log.Count(twoLiveNodes) > 0 {
					t.Errorf("%d lives are stored:\n%s", lives, c.log.String())
				}
				c.finish()
			})
		})
	}
}

func TestARestartThatSetsTheClockBackIsNoSecondNode(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		n := c.addNode("root")
		n.offset.Store(int64(time.Hour))
		c.start()
		time.Sleep(10 * time.Second)
		c.net.each(n.name, func(conn *simConn) { conn.peer.stalled = time.Now().Add(3 * time.Second) })
		time.Sleep(2 * time.Second)
		n.crash(0, anyRandom())
		n.offset.Store(0)
		n.lastTick = 0
		n.start()
		time.Sleep(10 * time.Second)
		if err := n.stop(time.Minute); err != nil || c.log.Count(twoLiveNodes) > 0 {
			t.Errorf("%v\n%s", err, c.log.String())
		}
	})
}

func TestAWrongClockIsNamedAndADelayIsNotForLong(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		ahead, stepped, delayed := c.addNode("root"), c.addNode("root"), c.addNode("root")
		ahead.offset.Store(int64(time.Hour))
		c.start()
		time.Sleep(10 * time.Minute)
		stepped.offset.Store(int64(time.Minute))
		c.net.hold(delayed.name, 7*time.Second, 0) // across its next report
		time.Sleep(30 * time.Second)

		var tree query.Tree
		if err := disk.ReadJSON(c.root.disk, query.TreeFile, &tree); err != nil || len(tree.Members) != 3 {
			t.Fatalf("%v, %+v", err, tree)
		}
		want := map[string]float64{ahead.name: 3600, stepped.name: 60, delayed.name: 0}
		for _, m := range tree.Members {
			if math.Abs(*m.ClockOffset-want[m.Name]) > 0.2 {
				t.Errorf("%s is shown %v s off, and is %v", m.Name, *m.ClockOffset, want[m.Name])
			}
		}
		if c.log.Count("clock differs") != 3 {
			t.Errorf("log:\n%s", c.log.String())
		}
		c.finish()
	})
}
