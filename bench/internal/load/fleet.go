package load

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"strobe/bench/internal/harness"
	"strobe/metric"
	"strobe/transport"
)

// atOnce is how many nodes may be starting.
const atOnce = 300

// Fleet is nodes that each have a connection, and the sender that strobed has.
// Play, Backfill and Close are for one goroutine.
type Fleet struct {
	model   *Model
	names   []string
	nodes   []node
	senders []*transport.Sender
	// Schedule, if it is set before Play, has the jobs that the nodes report. Without one, all rows carry one job's ID.
	Schedule *Schedule

	sent   Checksum
	values atomic.Uint64
}

// NodeName returns the name of a Fleet's node.
func NodeName(i int) string { return fmt.Sprintf("n%05d", i) }

// Connect returns a Fleet once all of it is connected.
func Connect(model *Model, nodes int, address, keyFile string) (*Fleet, error) {
	f, upstream := &Fleet{model: model}, transport.DefaultUpstream()
	upstream.Addresses = []transport.Address{transport.Address(address)}
	connect := func(i int) error {
		sender, err := transport.NewSender(transport.SenderOptions{
			Node: NodeName(i), Upstream: upstream, Security: transport.Security{KeyFile: keyFile}, Log: slog.New(slog.DiscardHandler),
			DelayAcks: true,
		})
		if err == nil {
			f.nodes, f.senders = append(f.nodes, model.newNode()), append(f.senders, sender)
			f.names = append(f.names, NodeName(i))
		}
		return err
	}
	if err := stagger(nodes, connect, func(i int) error { return f.senders[i].Err() }); err != nil {
		f.Abandon()
		return nil, err
	}
	return f, nil
}

// stagger starts something on each node, with no more than atOnce under way, and waits until done says that all have finished.
func stagger(nodes int, start, done func(node int) error) (err error) {
	for i := 0; i < nodes+atOnce && err == nil; i++ {
		if i >= atOnce {
			err = harness.Await(func() error { return done(i - atOnce) })
		}
		if i < nodes && err == nil {
			err = start(i)
		}
	}
	return err
}

// Play sends the ticks of the whole seconds from begin until ctx ends. As with
// strobed, each node sends once a second: at the tick if the aggregator allows, or else at a moment of its own.
func (f *Fleet) Play(ctx context.Context, begin metric.Time) error {
	for second := begin; ctx.Err() == nil; second = second.Add(time.Second) {
		for i := range f.nodes {
			at := second
			if !f.senders[i].InStep() {
				at = second.Add(time.Second * time.Duration(i) / time.Duration(len(f.nodes)))
			}
			time.Sleep(time.Until(at.UTC()))
			if err := f.sendSecond(i, second); err != nil {
				return err
			}
		}
	}
	return nil
}

// Introduce sends the latest tick, and waits until it is durable. It brings
// each node's schemas, and costs as much as many later ones.
func (f *Fleet) Introduce() error {
	tick := metric.TimeOf(time.Now()).Truncate(time.Second)
	send := func(i int) error { return f.sendSecond(i, tick) }
	return stagger(len(f.nodes), send, func(i int) error {
		if f.senders[i].Stats().BufferedBytes > 0 {
			return fmt.Errorf("the first tick of %s is not acknowledged", NodeName(i))
		}
		return nil
	})
}

// Backfill sends the ticks of a period that is past, as fast as it can.
func (f *Fleet) Backfill(begin metric.Time, length time.Duration) error {
	for second := begin; second < begin.Add(length); second = second.Add(time.Second) {
		for i := range f.nodes {
			if err := f.sendSecond(i, second); err != nil {
				return err
			}
		}
	}
	return nil
}

// sendSecond sends a node's ticks in the second that ends at last, as one batch.
func (f *Fleet) sendSecond(i int, last metric.Time) error {
	job, err := f.reportJob(i, last)
	if err != nil {
		return err
	}
	for tick := last.Add(f.model.interval - time.Second); tick <= last; tick = tick.Add(f.model.interval) {
		err := f.model.tick(f.nodes[i], tick, job, func(t *metric.Table) error {
			for r := range t.Rows {
				row := &t.Rows[r]
				f.sent.Add(&row.Vector, metric.Uint)
				for column := range row.Texts {
					if row.Known[column] && t.Schema.Metrics[column].Type == metric.Text {
						f.sent.Sum -= row.Bits[column]
					}
				}
			}
			return f.senders[i].Send(t)
		})
		if err != nil {
			return err
		}
	}
	f.senders[i].Flush()
	f.values.Store(f.sent.Values)
	return nil
}

// reportJob sends the spans that are due, and returns the ID for the node's rows in the second that ends at last.
func (f *Fleet) reportJob(i int, last metric.Time) (id string, err error) {
	if f.Schedule == nil {
		return "4211", nil
	}
	job := f.Schedule.Latest(i, last)
	if job == nil || job.End < last {
		return "", nil
	}
	for _, span := range job.spansAt(f.names[i], last) {
		if err := f.senders[i].SendSpan(span); err != nil {
			return "", err
		}
	}
	return job.ID, nil
}

// Sets returns the names of those that are sent.
func (f *Fleet) Sets() (names []string) {
	for _, set := range f.model.sets {
		names = append(names, set.table.Schema.Set)
	}
	return names
}

// Values returns how many have been sent so far.
func (f *Fleet) Values() uint64 { return f.values.Load() }

// Sent sums up all that was sent, once the sending is over.
func (f *Fleet) Sent() Checksum { return f.sent }

// Lag returns the age of the latest durable tick, on the node that is furthest behind.
func (f *Fleet) Lag() (lag time.Duration) {
	for _, sender := range f.senders {
		lag = max(lag, sender.Stats().Lag)
	}
	return lag
}

// Close returns once all is acknowledged, or else with an error.
func (f *Fleet) Close() error { return f.close(3 * time.Minute) }

// Abandon ends the Fleet at once, if it has not been closed.
func (f *Fleet) Abandon() { _ = f.close(0) }

func (f *Fleet) close(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var closing errgroup.Group
	for _, sender := range f.senders {
		closing.Go(func() error { return sender.Close(ctx) })
	}
	return closing.Wait()
}
