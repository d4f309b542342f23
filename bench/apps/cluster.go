package main

import (
	"fmt"
	"os"
	"time"

	"strobe/bench/internal/harness"
	"strobe/metric"
	"strobe/store"
)

// startNode returns once the daemon listens on c.Path(name).
func startNode(c *harness.Cluster, name string, lines ...string) (*harness.Process, error) {
	daemon, err := c.StartNode(name, "/", c.Address, lines...)
	if err != nil {
		return nil, err
	}
	return daemon, harness.Await(func() error {
		_, err := os.Stat(c.Path(name))
		return err
	})
}

// scan stops the cluster, and shows the stored rows of a set.
func scan(c *harness.Cluster, set string, visit func(*metric.Series)) error {
	if err := c.Stop(); err != nil {
		return err
	}
	return c.Scan(store.Query{}, []string{set}, visit)
}

// catchUp waits until the root has stored all that the nodes have read so far,
// since a daemon that is stopped waits only briefly. It returns how long that took.
func catchUp(c *harness.Cluster) (time.Duration, error) {
	const timeout = 2 * time.Minute
	began := time.Now()
	q := store.Query{From: metric.TimeOf(began).Add(2 * interval)}
	for ; time.Since(began) < timeout; time.Sleep(500 * time.Millisecond) {
		waited, heard := time.Since(began), map[string]bool{}
		err := c.Scan(q, []string{"strobed_samplers"}, func(s *metric.Series) { heard[s.Node] = true })
		if err != nil || len(heard) == nodes {
			return waited, err
		}
	}
	return 0, fmt.Errorf("the root is more than %s behind", timeout)
}
