// Package aggregate is a tier of the tree. A relay passes batches up and
// acknowledgements down; a root commits them to a store. Either may reduce rows
// on the way.
package aggregate

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"strobe/aggregate/internal/live"
	"strobe/aggregate/internal/reduce"
	"strobe/aggregate/internal/root"
	"strobe/aggregate/internal/stage"
	"strobe/aggregate/internal/tier"
	"strobe/internal/disk"
	"strobe/store"
	"strobe/transport"
)

// drainTimeout bounds passing up the open windows at a stop. The nodes still
// have what it cuts short.
const drainTimeout = 2 * time.Second

var errStoreLost = errors.New("another host has taken the store over")

// aggregator serves nodes, with one configuration.
type aggregator struct {
	config   Config
	self     transport.Hop
	listener net.Listener
	log      *slog.Logger
	// join replaces gossip, if it is set.
	join func(*transport.Receiver) (leave func())

	feed    *live.Feed
	traffic *transport.Traffic
	// ready is called once nodes are being served. By then stage is set, and relay or root.
	ready    func()
	stage    *stage.Stage
	relay    *transport.Relay
	root     *root.Root
	receiver atomic.Pointer[transport.Receiver]
	// reported is when it last described itself.
	reported atomic.Pointer[time.Time]
}

// runRelay dials over TCP if dial is nil.
func (a *aggregator) runRelay(ctx context.Context, dial transport.DialFunc) error {
	relay, err := transport.NewRelay(transport.RelayOptions{
		Self: a.self, Addresses: a.config.Upstream.Addresses, Security: a.config.Security, Log: a.log, Dial: dial,
		Boost: func(request transport.Boost) { a.receiver.Load().Boost(request) },
	})
	if err != nil {
		return err
	}
	a.relay = relay
	return a.serve(ctx, relay, relay.Run, "upstream", a.config.Upstream.Addresses)
}

func (a *aggregator) runRoot(ctx context.Context, writer *store.Writer, dir disk.Dir) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sink := root.New(writer, a.log)
	a.root, sink.Reduced = sink, a.feed.Publish
	sink.WithSummaries = a.config.Store != nil && a.config.Store.ClickHouse != nil
	publisher := treePublisher{root: sink, name: a.self.Name, dir: dir, log: a.log}
	publisher.write(true, sink.Members())
	err := a.serve(ctx, sink, func(ctx context.Context) {
		if publisher.run(ctx, writer.Lost()) {
			stop(errStoreLost)
		}
	}, "store", dir.Path("."))
	if errors.Is(context.Cause(ctx), errStoreLost) {
		return errStoreLost
	}
	return err
}

// serve feeds sink until ctx ends, with background running beside it.
func (a *aggregator) serve(ctx context.Context, sink transport.Sink, background func(context.Context), logAttrs ...any) error {
	var plans []*reduce.Plan
	for _, rule := range a.config.Reduce {
		plan, err := reduce.Compile(rule)
		if err != nil {
			return err
		}
		plans = append(plans, plan)
	}
	reducer := stage.New(sink, plans, a.log)
	receiver, err := transport.NewReceiver(a.self, reducer, a.config.Security, a.log)
	if err != nil {
		return err
	}
	a.receiver.Store(receiver)
	receiver.TakeInStep(a.config.Aggregator.InStepNodes)
	receiver.Watch(a.traffic, a.feed.Publish)
	leave, err := a.joinTier(receiver)
	if err != nil {
		return err
	}

	// These outlive ctx, to carry the last windows up.
	var upward sync.WaitGroup
	upwardCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer upward.Wait()
	defer stop()
	upward.Go(func() { background(upwardCtx) })
	upward.Go(func() { reducer.Run(upwardCtx) })

	a.log.Info("listening", append([]any{"aggregator", a.self.Name, "address", a.listener.Addr().String(), "tls", a.config.Security.UsesTLS()}, logAttrs...)...)
	upward.Go(func() {
		<-ctx.Done()
		defer time.AfterFunc(drainTimeout, stop).Stop()
		leave()
		<-upwardCtx.Done()
	})
	a.stage = reducer
	a.reported.Store(new(time.Now()))
	a.ready()
	receiver.Serve(ctx, a.listener)
	reducer.Drain(upwardCtx)
	return nil
}

func (a *aggregator) joinTier(receiver *transport.Receiver) (leave func(), err error) {
	if a.join != nil {
		return a.join(receiver), nil
	}
	if a.config.Tier == nil {
		return func() {}, nil
	}
	options := tier.Options{
		Config: *a.config.Tier, Member: a.self.Name, Listen: a.listener.Addr().String(), Changed: receiver.SetMembers, Log: a.log,
	}
	if file := a.config.gossipKeyFile(); file != "" {
		options.Keys = func() ([][]byte, error) { return transport.GossipKeys(file) }
	}
	members, err := tier.Join(options)
	if err != nil {
		return nil, err
	}
	return members.Leave, nil
}
