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
	"time"

	"strobe/aggregate/internal/reduce"
	"strobe/aggregate/internal/root"
	"strobe/aggregate/internal/stage"
	"strobe/aggregate/internal/tier"
	"strobe/internal/disk"
	"strobe/store"
	"strobe/transport"
)

const (
	// drainTimeout bounds passing up the open windows at a stop. The nodes still
	// have what it cuts short.
	drainTimeout = 2 * time.Second
	// closeTimeout bounds the writing of Parquet and CSV at a stop. What it cuts
	// short is safe in the journal.
	closeTimeout = 20 * time.Second
)

var errStoreLost = errors.New("another host has taken the store over")

// Run is `strobe aggregate`: it serves until ctx ends, and then passes on or
// writes out what it holds.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	a := aggregator{config: config, self: transport.NewHop(config.Aggregator.Name), log: log}
	if config.Upstream == nil && config.Store == nil {
		a.config.Store = new(Store)
		a.config.Store.SetDefaults()
	}
	var writer *store.Writer
	var err error
	// A standby listens only once it has the store, as it may use the first root's
	// address. Otherwise the port comes first, so that a failure leaves no new store.
	if config.Store != nil && config.Store.Standby {
		if writer, err = awaitStore(ctx, config.Store.Config, log); writer == nil {
			return err
		}
	}
	if a.listener, err = transport.Listen(ctx, config.Aggregator.Listen, config.Security); err == nil {
		defer a.listener.Close()
		if config.Upstream != nil {
			return a.runRelay(ctx, nil)
		}
		if writer == nil {
			writer, err = store.Open(a.config.Store.Config, log)
		}
	}
	if err == nil {
		jobsCtx, stopJobs := context.WithCancel(ctx)
		var jobs sync.WaitGroup
		jobs.Go(func() { a.keepJobs(jobsCtx, writer) })
		err = a.runRoot(ctx, writer, disk.OS(a.config.Store.Dir))
		stopJobs()
		jobs.Wait()
	}
	if writer != nil {
		err = errors.Join(err, closeStore(ctx, writer, log))
	}
	return err
}

// awaitStore returns neither a store nor an error if ctx ends first.
func awaitStore(ctx context.Context, config store.Config, log *slog.Logger) (*store.Writer, error) {
	for first := true; ; first = false {
		writer, err := store.Open(config, log)
		if !errors.Is(err, store.ErrInUse) {
			return writer, err
		}
		if first {
			log.Info("standing by until the store is free", "store", config.Dir)
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return nil, nil
		}
	}
}

func closeStore(ctx context.Context, writer *store.Writer, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	err := writer.Close(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		log.Warn("the rest of the journal will be written out after the next start")
		return nil
	}
	return err
}

// NewRoot returns the sink that commits batches to a store, for a root that
// lives inside another program.
func NewRoot(writer *store.Writer, log *slog.Logger) transport.Sink { return root.New(writer, log) }

type aggregator struct {
	config   Config
	self     transport.Hop
	listener net.Listener
	log      *slog.Logger
	// join replaces gossip, if it is set.
	join func(*transport.Receiver) (leave func())
}

// runRelay dials over TCP if dial is nil.
func (a *aggregator) runRelay(ctx context.Context, dial transport.DialFunc) error {
	relay, err := transport.NewRelay(transport.RelayOptions{
		Self: a.self, Addresses: a.config.Upstream.Addresses, Security: a.config.Security, Log: a.log, Dial: dial,
	})
	if err != nil {
		return err
	}
	return a.serve(ctx, relay, relay.Run, "upstream", a.config.Upstream.Addresses)
}

func (a *aggregator) runRoot(ctx context.Context, writer *store.Writer, dir disk.Dir) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sink := root.New(writer, a.log)
	publisher := treePublisher{root: sink, name: a.self.Name, dir: dir, log: a.log}
	publisher.publish(true)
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
