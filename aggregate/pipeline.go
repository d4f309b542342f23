package aggregate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"strobe/aggregate/internal/root"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/quantity"
	"strobe/store"
	"strobe/transport"
)

// Pipeline is a node's sender and a root in one process, joined by a pipe, for `strobe run`.
type Pipeline struct {
	*transport.Sender
	store *store.Writer
}

// StartPipeline opens the store in dir, or makes one, for the rows of one node.
func StartPipeline(dir, node string, log *slog.Logger) (*Pipeline, error) {
	writer, err := store.Open(quantity.StoreConfig(dir), log)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{store: writer}
	receiver, err := transport.NewReceiver(transport.NewHop(node), root.New(writer, log), transport.Security{}, log)
	if err == nil {
		p.Sender, err = transport.NewSender(transport.SenderOptions{
			Node: node, Upstream: transport.DefaultUpstream(), Log: log,
			Dial: func(ctx context.Context, _ transport.Address) (net.Conn, error) {
				near, far := net.Pipe()
				go receiver.ServeConn(ctx, far)
				return near, nil
			},
		})
	}
	if err != nil {
		return nil, errors.Join(err, writer.Close(context.Background()))
	}
	return p, nil
}

// Close returns once all that was sent is in the store.
func (p *Pipeline) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(p.Sender.Close(ctx), p.store.Close(ctx))
}

// AwaitFreeTick waits until the tick of a job's last row in a store is over. A run's
// last row is filed under the tick after its end, which the next run must not use again.
func AwaitFreeTick(dir, node, job string, interval time.Duration) error {
	const longestWait = 2 * time.Second
	reader, err := store.OpenReader(dir)
	if err != nil {
		return nil //nolint:nilerr // a new store, or one whose fault shows on opening it to write
	}
	now := metric.TimeOf(time.Now())
	free := now
	q := store.Query{Set: jobset.Jobs.Set, Nodes: []string{node}, Instances: []string{job}, From: now.Truncate(interval)}
	for series, err := range reader.Scan(context.Background(), q) {
		if err != nil {
			return err
		}
		for _, tick := range series.Times {
			free = max(free, tick.Truncate(interval).Add(interval))
		}
	}
	if free.Sub(now) > longestWait {
		return fmt.Errorf("the last run of job %s has this store's ticks until %s; give this run another --job", job, free)
	}
	time.Sleep(time.Until(free.UTC()))
	return nil
}
