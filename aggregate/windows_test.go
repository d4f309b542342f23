package aggregate

import (
	"runtime"
	"testing"
	"time"

	"strobe/internal/disk/disktest"
	"strobe/metric"
	"strobe/store"
)

// threeUnderOneRule has three nodes, whose fast set a relay reduces over 10 s.
func (c *simCluster) threeUnderOneRule() {
	c.declare(simRule("fast", "cluster", 10*time.Second, false), c.addAggregator("relay", nil, "root"))
	for range 3 {
		c.addNode("relay")
	}
}

// expectRow checks the window that ends so long after the bubble's clock began.
func (c *simCluster) expectRow(end time.Duration, want simRow) {
	c.t.Helper()
	key := simKey{time: metric.TimeOf(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(end)), node: "all", instance: "x"}
	rows := c.read(c.reader(), "fast_by_cluster")[key]
	for column, x := range want {
		if len(rows) != 1 || rows[0][column] != x {
			c.t.Errorf("%s at %s should be %v: %v", column, end, x, rows)
		}
	}
}

func TestNodesAreExpectedUntilAGoodbyeOrALongSilence(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		c.threeUnderOneRule()
		c.start()
		time.Sleep(25 * time.Second)
		if err := c.nodes[0].stop(time.Minute); err != nil {
			t.Error(err)
		}
		time.Sleep(20 * time.Second)
		c.nodes[1].crash(simKeepAlive, anyRandom())
		time.Sleep(100 * time.Second)
		c.expectRow(20*time.Second, simRow{"nodes_seen": 3, "nodes_expected": 3, "revision": 0})
		c.expectRow(40*time.Second, simRow{"nodes_seen": 2, "nodes_expected": 2, "revision": 0})
		c.expectRow(70*time.Second, simRow{"nodes_seen": 1, "nodes_expected": 2})
		c.expectRow(140*time.Second, simRow{"nodes_seen": 1, "nodes_expected": 1})
	})
}

func TestLateRowsReviseAWindowAfterARootRestart(t *testing.T) {
	for name, end := range map[string]func(*simAggregator){
		"stop":  (*simAggregator).stop,
		"crash": func(root *simAggregator) { root.crash(0, anyRandom()) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(_ *testing.T, c *simCluster) {
				c.threeUnderOneRule()
				c.start()
				time.Sleep(5 * time.Second)
				c.net.hold("n0", 40*time.Second, 40*time.Second)
				time.Sleep(30 * time.Second)
				c.expectRow(20*time.Second, simRow{"nodes_seen": 2, "nodes_expected": 3, "revision": 0})
				end(c.root)
				c.root.start()
				time.Sleep(30 * time.Second)
				c.expectRow(20*time.Second, simRow{"nodes_seen": 3, "nodes_expected": 3, "revision": 1, "samples": 30})
				c.finish()
			})
		})
	}
}

func TestRowsTooOldToReduceAreAGapOfTheirNodeAlone(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		c.threeUnderOneRule()
		late := c.nodes[0]
		late.offset.Store(int64(-store.RevisableFor - time.Hour))
		c.start()
		time.Sleep(25 * time.Second)
		if err := late.stop(time.Minute); err != nil {
			t.Error(err)
		}
		c.expectRow(20*time.Second, simRow{"nodes_seen": 2, "samples": 20})
		gaps := c.gaps(c.reader())
		late.excuse(gaps[late.name], nil)
		if len(gaps) != 1 || gaps[late.name][0].Reason != metric.GapTooLate {
			t.Errorf("the gaps are %v", gaps)
		}
		for _, s := range late.samples {
			if !s.excused {
				t.Fatalf("%s is in none of %v", s, gaps)
			}
		}
	})
}

func TestABackupThatHasRowsButNotTheirReductionGivesAGap(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		c.declare(simRule("fast", "node", 10*time.Second, true), c.root)
		n := c.addNode("root")
		n.delayAcks = false // or its last batch might await the next one's answer, and be sent again
		c.start()
		time.Sleep(15500 * time.Millisecond)
		// It pauses, so that its open window is counted, and acknowledged, with no new rows.
		n.paused.Store(true)
		simFault{cluster: c, random: anyRandom(), aggregator: c.root, lasts: 15 * time.Second}.restore()
		n.paused.Store(false)
		time.Sleep(time.Minute)
		if gaps := c.gaps(c.finish()); len(gaps[n.name]) != 1 {
			t.Errorf("the gaps are %v", gaps)
		}
	})
}

func TestASpooledLifeDoesNotWaitForItsWindow(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		c.declare(simRule("fast", "cluster", time.Hour, true), c.addAggregator("relay", nil, "root"))
		n := c.addNode("relay")
		n.spool = disktest.New()
		c.start()
		time.Sleep(10 * time.Second)
		n.crash(0, anyRandom())
		n.start()
		time.Sleep(5 * time.Second)
		if behind := time.Since(c.lastStored().UTC()); behind > 2*time.Second {
			t.Errorf("the node is %s behind", behind)
		}
	})
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The relay acknowledges the receipt of rows that it reduces away, so the node's
// window alone would let the whole backlog in.
func TestAReplayTakesBoundedMemoryAtARelay(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		relay := c.addAggregator("relay", nil, "root")
		c.declare(simRule("fast", "node", time.Second, false), relay)
		c.declare(simRule("slow", "node", time.Second, false), relay)
		n := c.addNode("relay")
		n.start()
		time.Sleep(2 * time.Hour)
		c.root.start()
		relay.start()
		before, most := heapInUse(), int64(0)
		for range 10 {
			time.Sleep(time.Second)
			most = max(most, heapInUse()-before)
		}
		time.Sleep(time.Minute)
		if most > 8<<20 {
			t.Errorf("the replay took %d bytes", most)
		}
		c.finish()
	})
}

// A stream that is held back holds up all that share its connection.
func TestAReplayThatIsHeldBackBreaksNoConnection(t *testing.T) {
	simulated(t, func(t *testing.T, c *simCluster) {
		upper := c.addAggregator("upper", nil, "root")
		c.addAggregator("lower", nil, "upper", "absent")
		c.declare(simRule("fast", "cluster", 2*time.Second, false), upper)
		c.declare(simRule("slow", "cluster", 6*time.Second, false), upper)
		c.addNode("lower")
		behind := c.addNode("lower")
		c.start()
		time.Sleep(5 * time.Second)
		complaints := c.log.Count("trying again\" host=lower")
		c.net.hold(behind.name, 10*time.Minute, 10*time.Minute)
		time.Sleep(10*time.Minute + 20*time.Second)
		c.expectRow(10*time.Minute, simRow{"nodes_seen": 2})

		// With the disk full, each node's pieces pile up until it is held back.
		heal := fill(c.root.disk, anyRandom())
		time.Sleep(3 * time.Minute)
		heal()
		if c.log.Count("trying again\" host=lower") > complaints {
			t.Error(c.log.String())
		}
		c.finish()
	})
}
