package aggregate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"strobe/metric"
)

// simulated runs a test on a cluster that has only its root so far.
func simulated(t *testing.T, test func(t *testing.T, c *simCluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSimCluster(t, 1)) })
}

// via returns the aggregator that a host is connected to, if any.
func (c *simCluster) via(host string) (name string) {
	c.net.each(host, func(conn *simConn) {
		if conn.dialled && name == "" {
			name = conn.peer.host.name
		}
	})
	return name
}

func (c *simCluster) aggregator(name string) *simAggregator {
	for _, a := range c.aggregators {
		if a.name == name {
			return a
		}
	}
	c.t.Fatalf("there is no aggregator %q", name)
	return nil
}

// lastStored returns the latest tick of the raw rows.
func (c *simCluster) lastStored() (tick metric.Time) {
	for key := range c.read(c.reader(), "fast") {
		tick = max(tick, key.time)
	}
	return tick
}

func anyRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 1)) }

func TestALoopIsNamed(t *testing.T) {
	for _, loop := range []string{"a -> a", "a -> b -> a", "a -> b -> c -> a"} {
		t.Run(loop, func(t *testing.T) {
			simulated(t, func(t *testing.T, c *simCluster) {
				names := strings.Split(loop, " -> ")
				for i, name := range names[:len(names)-1] {
					c.addAggregator(name, nil, names[i+1])
				}
				c.start()
				time.Sleep(20 * time.Second)
				if c.log.Count("form a loop, and never reach a root: "+loop) == 0 {
					t.Errorf("the loop is not named:\n%s", c.log.String())
				}
			})
		})
	}
}

func TestANodeLeavesAFailedAggregatorWithinFiveSeconds(t *testing.T) {
	failures := map[string]func(*simAggregator){
		"killed":      func(a *simAggregator) { a.crash(0, anyRandom()) },
		"powered off": func(a *simAggregator) { a.crash(simKeepAlive, anyRandom()) },
		"silent":      func(a *simAggregator) { a.cluster.net.hold(a.name, time.Minute, time.Minute) },
	}
	for name, fail := range failures {
		for _, setting := range []string{"tier", "list", "list after an outage"} {
			// The node may begin with the member that it was told of, or with the other.
			for _, first := range []string{"a", "b"} {
				t.Run(name+"/"+setting+"/"+first, func(t *testing.T) {
					simulated(t, func(t *testing.T, c *simCluster) {
						var tier *simTier
						upstream := []string{first, map[string]string{"a": "b", "b": "a"}[first]}
						if setting == "tier" {
							tier, upstream = c.newTier(), upstream[:1]
						}
						c.addAggregator("a", tier, "root")
						c.addAggregator("b", tier, "root")
						for _, a := range c.aggregators[1:] {
							a.start()
						}
						n := c.addNode(upstream...)
						if setting == "list after an outage" {
							n.start()
							time.Sleep(time.Minute)
						}
						c.root.start()
						time.Sleep(time.Second)
						if n.sender == nil {
							n.start()
						}
						time.Sleep(40 * time.Second)
						failedAt := metric.TimeOf(time.Now())
						fail(c.aggregator(c.via(n.name)))
						time.Sleep(5 * time.Second)
						if c.lastStored() <= failedAt.Add(time.Second) {
							t.Errorf("nothing is stored after %s:\n%s", c.lastStored(), c.log.String())
						}
						c.finish()
					})
				})
			}
		}
	}
}

func TestNodesSpreadOverATierAndFillANewMemberGradually(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		const nodes = 200
		tier := c.newTier()
		for i := range 4 {
			c.addAggregator(fmt.Sprint("relay", i), tier, "root")
		}
		for range nodes {
			c.addNode("relay0").interval = 10 * time.Second
		}
		c.start()
		time.Sleep(45 * time.Second)
		before, shares := map[*simNode]string{}, map[string]int{}
		for _, n := range c.nodes {
			before[n] = c.via(n.name)
			shares[before[n]]++
		}
		for name, share := range shares {
			if len(shares) != 4 || share < 35 || share > 65 {
				t.Errorf("%q has %d nodes: %v", name, share, shares)
			}
		}

		c.addAggregator("new", tier, "root").start()
		moved := 0
		for second := range 30 {
			time.Sleep(time.Second)
			earlier := moved
			for n, was := range before {
				if now := c.via(n.name); now == "new" {
					moved++
					delete(before, n)
				} else if now != was && now != "" {
					t.Fatalf("%s went from %s to %s", n.name, was, now)
				}
			}
			if moved-earlier > 8 {
				t.Errorf("%d nodes moved in second %d", moved-earlier, second)
			}
		}
		if moved < 28 || moved > 52 {
			t.Errorf("%d of %d nodes moved to the fifth member", moved, nodes)
		}
		c.finish()
	})
}

// A member that was tried in this round, and whose shunning has run out, is both
// the better one and not to be chosen.
func TestANodeSettlesAfterARoundOfSlowFailures(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		tier := c.newTier()
		for i := range 8 {
			c.addAggregator(fmt.Sprint("relay", i), tier, "root")
		}
		n := c.addNode("relay0")
		c.start()
		time.Sleep(30 * time.Second)
		c.net.hold(n.name, 20*time.Second, 20*time.Second)
		time.Sleep(30 * time.Second)
		if behind := time.Since(c.lastStored().UTC()); behind > 2*time.Second {
			t.Errorf("the node is %s behind", behind)
		}
		c.finish()
	})
}
