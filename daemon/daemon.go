// Package daemon is what runs on a node: it samples on the shared ticks, tags
// rows with their job, and hands them to a sender.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"strobe/daemon/internal/apps"
	"strobe/daemon/internal/jobs"
	"strobe/daemon/internal/tick"
	"strobe/internal/disk"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/metric/selfset"
	"strobe/samplers"
)

// Sink takes what a Daemon produces, from several goroutines. It must not block,
// and must not keep a table.
type Sink interface {
	Send(*metric.Table) error
	SendSpan(metric.Span) error
	SendGap(metric.Gap) error
	// Flush sends what has been gathered, as one batch.
	Flush()
}

// Daemon samples one node.
type Daemon struct {
	node     string
	sink     Sink
	log      *slog.Logger
	jobs     *jobs.Tracker
	apps     *apps.Server
	excess   *excessLog
	provided map[string]openSampler
	recorder flightRecorder
	// nameInHooks is what a hook has said that the scheduler calls this node.
	nameInHooks atomic.Pointer[string]
	// state is nil if there is no state_dir. boot identifies this boot of the node, unless it is empty.
	state disk.Dir
	boot  string

	settings sharedSettings
	// iterations counts those of the scheduler's loop, and metered says whether it has a CPU budget.
	iterations atomic.Uint64
	metered    atomic.Bool
	cpuTime    func() time.Duration
	inStep     func() bool
	// These belong to the scheduler's goroutine.
	scheduler *scheduler
	stats     map[string]*samplerStats
}

// New returns a Daemon that runs those of plans that are enabled.
func New(node Node, plans []samplers.Plan, sink Sink, log *slog.Logger) *Daemon {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // if unknown, jobs survive a reboot
	d := &Daemon{
		node: node.Name, sink: sink, log: log, boot: strings.TrimSpace(string(boot)), provided: map[string]openSampler{},
		settings: sharedSettings{latest: settings{plans: plans}}, cpuTime: selfset.CPUTime, stats: map[string]*samplerStats{},
		inStep: func() bool { return false }, excess: &excessLog{log: log},
	}
	d.recorder.cost.slowdown = 1
	if node.StateDir != "" {
		d.state = disk.OS(node.StateDir)
	}
	d.jobs = jobs.New(jobs.Options{Node: node.Name, Cluster: node.Cluster, State: d.state, Boot: d.boot, Report: sink.SendSpan, Log: log})
	return d
}

// provide makes open the source of a set that the daemon itself produces. It must come before
// the plans are made.
func (d *Daemon) provide(set string, open openSampler) { d.provided[set] = open }

// observe shows every table to f as it is sent. It must come before Sample. f is
// called from several goroutines, but for one set at a time; it must not block or keep the table.
func (d *Daemon) observe(f func(*metric.Table)) { d.sink = &observedSink{d.sink, f} }

type openSampler = func() (samplers.Sampler, error)

type observedSink struct {
	Sink
	observe func(*metric.Table)
}

func (s *observedSink) Send(t *metric.Table) error {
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
	d.settings.setWake(clock.Wake)
	if err := d.schedule(clock); ctx.Err() == nil {
		return err
	}
	return nil
}

// checkLiveness fails unless the scheduler's loop iterates before ctx ends. It does
// not if a quick sampler or the sink is stuck.
func (d *Daemon) checkLiveness(ctx context.Context) error {
	before := d.iterations.Load()
	for pause := time.Millisecond; d.iterations.Load() == before; pause = min(2*pause, 100*time.Millisecond) {
		d.settings.wakeScheduler()
		if !wake.Sleep(ctx, pause) {
			return errors.New("the tick loop is stuck")
		}
	}
	return nil
}
