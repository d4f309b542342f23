// Package simcluster fills a store with an invented cluster, for tests,
// benchmarks and pictures. The same Config always gives the same rows.
//
// Its history has a straggler, a job that leaks memory, one that idles, a job
// that swamps the file system, and a rack that loses power.
package simcluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// The jobs that every cluster has.
const (
	// Straggling has one slow node, application metrics, events and earlier runs. It is Owner's.
	Straggling = "4211"
	Owner      = "user01"
	// Swamping saturates the file system scratch.
	Swamping = "4300"
	// Hostile has HostileName, which is markup and script in several alphabets.
	Hostile     = "4666"
	HostileName = `<img src=x onerror=alert(1)></script><b>流体 Ωμέγα 🚀 "&amp;`
)

// seed starts the random numbers of the schedule and of each node.
const seed = 1

// Config describes a cluster.
type Config struct {
	// Nodes must be at least 40.
	Nodes int
	// The rows are of the Length that ends at End, a multiple of Interval.
	End              metric.Time
	Length, Interval time.Duration
	// OnlyCPU leaves out the other sampled sets.
	OnlyCPU bool
	// OneJob makes Straggling take all nodes for all the time.
	OneJob bool
}

// Cluster is a history.
type Cluster struct {
	Config
	// Straggler is the slow node of the job Straggling.
	Straggler string
	// The nodes of DarkRack send nothing for a while after OutageFrom.
	DarkRack   string
	OutageFrom metric.Time
	// SwampFrom is when the job Swamping starts.
	SwampFrom metric.Time

	ticks, rackSize int
	outage, swamp   stretch
	dark            stretch
	// agenda has each node's jobs, in order.
	agenda [][]*job
}

// stretch is the ticks or nodes from first up to, but not including, end.
type stretch struct{ first, end int }

func (s stretch) has(i int) bool { return i >= s.first && i < s.end }

// New invents a history.
func New(config Config) *Cluster {
	c := &Cluster{Config: config, ticks: int(config.Length / config.Interval), rackSize: max(4, min(40, config.Nodes/10))}
	rack := c.Nodes * 7 / 10 / c.rackSize
	c.swamp, c.outage, c.dark = c.during(0.56, 0.66), c.during(0.30, 0.39), stretch{rack * c.rackSize, (rack + 1) * c.rackSize}
	if c.OneJob {
		c.swamp, c.outage = stretch{}, stretch{}
	}
	c.DarkRack = c.rack(c.dark.first)
	c.OutageFrom = c.time(c.outage.first)
	c.SwampFrom = c.time(c.swamp.first)
	c.schedule()
	return c
}

func (c *Cluster) during(from, to float64) stretch {
	return stretch{int(from * float64(c.ticks)), int(to * float64(c.ticks))}
}

func (c *Cluster) time(tick int) metric.Time {
	return c.End.Add(-time.Duration(c.ticks-tick) * c.Interval)
}

func (c *Cluster) name(node int) string {
	return fmt.Sprintf("n%0*d", len(fmt.Sprint(c.Nodes)), node+1)
}

func (c *Cluster) rack(node int) string { return fmt.Sprintf("rack%02d", node/c.rackSize+1) }

func (c *Cluster) hasGPUs(node int) bool { return !c.OneJob && node >= c.Nodes*88/100 }

// Fill writes the history to a new store in dir, in the order in which it would arrive.
func (c *Cluster) Fill(ctx context.Context, dir string) error {
	w, err := store.Open(quantity.StoreConfig(dir), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(c.write(ctx, w), w.Close(ctx))
}

func (c *Cluster) write(ctx context.Context, w *store.Writer) error {
	const ticksPerBatch = 30
	nodes := make([]*node, c.Nodes)
	for i := range nodes {
		nodes[i] = newNode(c, i)
	}
	var batch metric.Batch
	for first := 0; first <= c.ticks; first += ticksPerBatch {
		for _, n := range nodes {
			batch.Reset()
			batch.First, batch.Last = uint64(first/ticksPerBatch+1), uint64(first/ticksPerBatch+1)
			for tick := first; tick < first+ticksPerBatch && tick <= c.ticks; tick++ {
				n.sample(&batch, tick)
			}
			producer := metric.Producer{Node: n.name, Cluster: "simulated", Epoch: "only", Started: c.time(0)}
			if err := w.Append(ctx, producer, &batch, func(uint64) {}); err != nil {
				return err
			}
		}
	}
	return nil
}

// StoreScores scores the jobs that have ended in the store in dir, as its root would have.
func (c *Cluster) StoreScores(ctx context.Context, dir string) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	var records []metric.Scored
	for run, err := range reader.Runs(ctx, store.JobQuery{}) {
		if err != nil {
			return err
		}
		if run.Running {
			continue
		}
		report, err := score.Compute(ctx, reader, run.Job, score.Config{})
		if err != nil {
			return err
		}
		record, err := storedscore.Encode(&run, report, score.Config{}, c.End)
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	w, err := store.Open(quantity.StoreConfig(dir), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(w.AppendScored(ctx, records...), w.Close(ctx))
}
