package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"text/tabwriter"
	"time"

	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

const (
	treeNodes   = 1000
	window      = 10 * time.Second
	treeWindows = 3

	clusterRule = `[[reduce]]
name = "memory_10s"
set = "meminfo"
window = "10s"
by = "cluster"
ops = ["min", "max", "mean"]
forward_raw = false
`
)

// reportTree compares the bytes that two relays send up for the same rows, when
// one of them reduces.
func reportTree(bin string) error {
	fmt.Fprintln(os.Stderr, "measuring a tree for about 1m20s")
	recording, err := recordBusyMeminfo(20)
	if err != nil {
		return err
	}
	var fleets [2]*fleet
	for i, rule := range []string{"", clusterRule} {
		if fleets[i], err = startFleet(bin, rule); err != nil {
			return err
		}
		defer fleets[i].remove()
	}
	raw, reduced := fleets[0], fleets[1]

	// The count runs from the middle of a window, once all nodes have long been connected.
	now := metric.TimeOf(time.Now())
	from := now.Truncate(window).Add(window + window/2)
	to := from.Add(treeWindows * window)
	var rawBytes, reducedBytes int64
	nodes := newReplay(recording, treeNodes)
	for tick := now.Truncate(time.Second); tick <= to; tick = tick.Add(time.Second) {
		if time.Sleep(time.Until(tick.UTC())); tick == from || tick == to {
			rawBytes, reducedBytes = raw.up.Load()-rawBytes, reduced.up.Load()-reducedBytes
		}
		for node := range treeNodes {
			time.Sleep(time.Until(tick.Add(time.Duration(node) * 900 * time.Millisecond / treeNodes).UTC()))
			table := nodes.next(node, tick)
			if err := errors.Join(raw.send(node, table), reduced.send(node, table)); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(raw.finish(), reduced.finish()); err != nil {
		return err
	}
	if err := checkCounted(reduced.store(), from, to); err != nil {
		return err
	}

	out, seconds := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), (treeWindows * window).Seconds()
	ratio := float64(rawBytes) / float64(reducedBytes)
	fmt.Fprintf(out, "\n%d simulated nodes, meminfo at 1s, TLS\traw\treduced\tratio\tgoal\t\n", treeNodes)
	fmt.Fprintf(out, "Bytes a second from the relay to the root\t%.0f\t%.0f\t%.1f\t≥ 50\t%s\n",
		float64(rawBytes)/seconds, float64(reducedBytes)/seconds, ratio, verdict(50, ratio))
	return out.Flush()
}

// checkCounted makes sure that the few bytes did carry every sample.
func checkCounted(dir string, from, to metric.Time) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	var samples float64
	for series, err := range reader.Scan(context.Background(), store.Query{Set: "memory_10s", Metrics: []string{"samples"}, From: from, To: to}) {
		if err != nil {
			return err
		}
		for i := range series.Len() {
			n, _ := series.Value(i, 0).Float()
			samples += n
		}
	}
	if want := treeNodes * (treeWindows * window).Seconds(); samples != want {
		return fmt.Errorf("the reduction counted %.0f samples of %.0f", samples, want)
	}
	return nil
}

// fleet is a root, a relay, and real senders that stand in for nodes.
type fleet struct {
	*cluster
	senders []*transport.Sender
}

func startFleet(bin, rule string) (f *fleet, err error) {
	f = &fleet{}
	f.cluster, err = startCluster(bin, func(c *cluster) error {
		relay, err := c.startAggregator("relay", fmt.Sprintf("upstream.addresses = [%q]\n%s", c.proxy.Addr(), rule))
		upstream := transport.DefaultUpstream()
		upstream.Addresses = []transport.Address{transport.Address(relay)}
		for err == nil && len(f.senders) < treeNodes {
			var sender *transport.Sender
			sender, err = transport.NewSender(transport.SenderOptions{
				Node: fmt.Sprintf("n%04d", len(f.senders)), Upstream: upstream,
				Security: transport.Security{KeyFile: c.key()}, Log: slog.New(slog.DiscardHandler),
			})
			f.senders = append(f.senders, sender)
		}
		return err
	})
	return f, err
}

func (f *fleet) send(node int, t *metric.Table) error {
	defer f.senders[node].Flush()
	return f.senders[node].Send(t)
}

func (f *fleet) finish() error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	var closing sync.WaitGroup
	errs := make([]error, len(f.senders))
	for i, sender := range f.senders {
		closing.Go(func() { errs[i] = sender.Close(ctx) })
	}
	closing.Wait()
	return errors.Join(cmp.Or(errs...), f.stop())
}
