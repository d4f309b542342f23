// Package daemon is what runs on a node: it samples on the shared ticks, tags
// rows with their job, and hands them to a sender.
package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"strobe/daemon/internal/jobs"
	"strobe/daemon/internal/tick"
	"strobe/internal/control"
	"strobe/metric"
	"strobe/samplers"
	"strobe/transport"
)

// drainTimeout is how long a stopping daemon waits for its last acknowledgement.
const drainTimeout = 5 * time.Second

// Sink takes what a Daemon produces, from several goroutines. It must not block,
// and must not keep a table.
type Sink interface {
	Send(*metric.Table) error
	SendSpan(metric.Span) error
	// Flush sends what has been gathered, as one batch.
	Flush()
}

// Daemon samples one node.
type Daemon struct {
	node     string
	plans    []samplers.Plan
	sink     Sink
	log      *slog.Logger
	jobs     *jobs.Tracker
	provided map[string]openSampler
}

// New returns a Daemon that runs those of plans that are enabled.
func New(node Node, plans []samplers.Plan, sink Sink, log *slog.Logger) *Daemon {
	return &Daemon{node: node.Name, plans: plans, sink: sink, log: log, jobs: newTracker(node, sink, log), provided: map[string]openSampler{}}
}

// provide makes open the source of a set that the daemon itself produces. It must come before
// the plans are made.
func (d *Daemon) provide(set string, open openSampler) { d.provided[set] = open }

// observe shows every table to f as it is sent. It must come before Sample. f is
// called from several goroutines, but for one set at a time; it must not block or keep the table.
func (d *Daemon) observe(f func(*metric.Table)) { d.sink = observedSink{d.sink, f} }

type openSampler = func() (samplers.Sampler, error)

type observedSink struct {
	Sink
	observe func(*metric.Table)
}

func (s observedSink) Send(t *metric.Table) error {
	s.observe(t)
	return s.Sink.Send(t)
}

// Sample runs the samplers until ctx ends. It returns within a second of that,
// even if a source hangs.
func (d *Daemon) Sample(ctx context.Context) error {
	clock, err := tick.NewClock()
	if err != nil {
		return err
	}
	defer clock.Close()
	defer context.AfterFunc(ctx, func() { clock.Close() })()
	if err := d.schedule(clock); ctx.Err() == nil {
		return err
	}
	return nil
}

// Run is strobed: it samples and delivers until ctx ends, and then delivers
// what it still holds, within a bounded time.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	// The socket comes first: it is how a second daemon finds out about the first.
	socket, err := listen(config.Node.Socket)
	if errors.Is(err, fs.ErrPermission) && config.Node.Socket == control.DefaultSocket {
		log.Warn("`strobe job` cannot reach this daemon; set [node] socket to a path that this user may create", "error", err)
	} else if err != nil {
		return err
	}
	defer socket.close()
	sender, err := transport.NewSender(transport.SenderOptions{
		Node: config.Node.Name, Cluster: config.Node.Cluster, Upstream: config.Upstream, Security: config.Security, Log: log,
	})
	if err != nil {
		return err
	}
	d := New(config.Node, nil, sender, log)
	stopApps, err := d.serveApps(&config)
	if err != nil {
		return errors.Join(err, sender.Close(ctx))
	}
	stopJobs := d.findJobs(ctx, &config)
	d.plans = config.plansWith(d.provided)
	socket.serve(d)
	log.Info("sampling", "node", config.Node.Name, "interval", config.Sampling.Interval)
	err = d.Sample(ctx)
	socket.close()
	stopJobs()
	stopApps()

	drainCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := sender.Close(drainCtx); err != nil {
		log.Error("stopping with undelivered rows; the root will record a gap when this node returns", "error", err)
	}
	return err
}
