// Package samplers turns the sources of a Linux host into rows.
package samplers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/selfset"
	"strobe/samplers/internal/basic"
	"strobe/samplers/internal/beegfs"
	"strobe/samplers/internal/edac"
	"strobe/samplers/internal/energy"
	"strobe/samplers/internal/fabric"
	"strobe/samplers/internal/gpfs"
	"strobe/samplers/internal/gpu"
	"strobe/samplers/internal/host"
	"strobe/samplers/internal/job"
	"strobe/samplers/internal/kernel"
	"strobe/samplers/internal/lustre"
	"strobe/samplers/internal/mounts"
	"strobe/samplers/internal/perf"
	"strobe/samplers/internal/site"
	"strobe/samplers/internal/source"
)

type (
	// Sampler turns one source into the rows of one set.
	Sampler = source.Sampler
	// Rescanner is a Sampler that has to be told to look for new instances.
	Rescanner = source.Rescanner
	// BlockedError means that a source exists, and an administrator must act
	// before it can be read.
	BlockedError = source.BlockedError
	// FaultError means that some of a source's devices are broken.
	FaultError = source.FaultError
)

// ErrAbsent matches errors that mean that a host does not have a source.
var ErrAbsent = source.ErrAbsent

// Peek reads one of metric.RecordableSets between its ticks, and leaves the rows of those as they would have been.
func Peek(s Sampler, t *metric.Table) error { return source.Peek(s, t) }

// Plan says how to run one sampler.
type Plan struct {
	Name    string
	Enabled bool
	// Interval is the time between stored readings. ReadInterval divides it,
	// and is shorter only where a counter could otherwise wrap unseen.
	Interval, ReadInterval time.Duration
	// Quick samplers never block, so they can share one goroutine.
	Quick bool
	// Eager samplers also run on the node's first tick.
	Eager bool
	// OnChange sets are stored only when they differ from the last reading.
	OnChange bool
	// Open finds the source. After an error it may be called again.
	Open func() (Sampler, error)
	// Lacking, if set, reports that a source which Open found absent must be so still. It is quick, and never blocks.
	Lacking func() bool
	// OwnJobs samplers say themselves which job a row belongs to, if any.
	OwnJobs bool
	// Unwraps says that its counters are extended past the wraps of the hardware's, which it must see to count.
	Unwraps bool
	// StartsAfresh says that no rate may be taken between its first reading and any earlier daemon's last.
	StartsAfresh bool
	// MinInterval is the shortest interval that suits a costly source, or 0.
	MinInterval time.Duration

	maxInterval time.Duration
	settings    []any
}

// definitions lists every sampler, in the order of reading and of the manual.
func definitions() []source.Definition {
	// The definition of nvidia_gpu remembers a failed attempt to open it, so each caller gets its own.
	return slices.Concat(beforeGPUs(), gpu.Definitions(), host.Definitions(), job.Definitions(), site.Definitions(), provided())
}

// beforeGPUs has most of the metrics, which are declared once and never changed.
var beforeGPUs = sync.OnceValue(func() []source.Definition {
	return slices.Concat(
		basic.Definitions(),
		kernel.Definitions(),
		edac.Definitions(),
		lustre.Definitions(),
		gpfs.Definitions(),
		beegfs.Definitions(),
		mounts.Definitions(),
		fabric.Definitions(),
		energy.Definitions(),
		perf.Definitions(),
	)
})

// provided declares the sets whose rows come from the daemon itself. They have
// no New, and are configured and documented like the rest.
func provided() []source.Definition {
	return []source.Definition{{
		Name: appset.Schema.Set, Metrics: appset.Schema.Metrics, NeverBlocks: true, Pushed: true,
		Help:     "What applications publish through a client library or `strobe publish`.",
		Instance: "a name and its tags: `residual{rank=3,solver=cg}`",
	}, {
		Name: selfset.Node.Set, Metrics: selfset.Node.Metrics, NeverBlocks: true, MinInterval: selfset.Every, Eager: true,
		Help: "The daemon's report on itself.",
	}, {
		Name: selfset.Samplers.Set, Metrics: selfset.Samplers.Metrics, NeverBlocks: true, MinInterval: selfset.Every, Eager: true,
		Help: "The daemon's report on each sampler whose source the host has.", Instance: "the sampler",
	}}
}

// Names returns the names of all samplers, which are those of their sets.
func Names() []string {
	var names []string
	for _, def := range definitions() {
		names = append(names, def.Name)
	}
	return names
}

// Describe returns the declaration of a metric, if a sampler has one.
func Describe(set, name string) (metric.Metric, bool) {
	for _, def := range definitions() {
		if def.Name != set {
			continue
		}
		if i := def.Schema().Index(name); i >= 0 {
			return def.Metrics[i], true
		}
		if def.Describe != nil {
			return def.Describe(name)
		}
	}
	return metric.Metric{}, false
}

// MetricOfKey returns the metric that the set meminfo or vmstat makes of a key in
// the kernel's file, and what it multiplies the value by. It returns "" if it cannot tell.
func MetricOfKey(set, key string) (name string, scale uint64) { return basic.MetricOfKey(set, key) }

// KeyOfMetric is the inverse of MetricOfKey.
func KeyOfMetric(set, name string) (key string, scale uint64) { return basic.KeyOfMetric(set, name) }

// Result is the outcome of opening a sampler and reading it once. It may have
// both rows and an error.
type Result struct {
	Table metric.Table
	Err   error
}

// ReadOnce returns a reading for each plan. They are taken side by side, and a
// source that has not answered within 15 seconds, or when ctx ends, is abandoned.
func ReadOnce(ctx context.Context, plans []Plan) []Result {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // a GPU driver may have to be loaded first
	defer cancel()
	pending := make([]chan Result, len(plans))
	for i, plan := range plans {
		pending[i] = make(chan Result, 1)
		go func() {
			sampler, err := plan.Open()
			r := Result{Err: err}
			if err == nil {
				r.Err = sampler.Sample(&r.Table)
				sampler.Close()
			}
			pending[i] <- r
		}()
	}
	readings := make([]Result, len(plans))
	for i, result := range pending {
		select {
		case readings[i] = <-result:
		case <-ctx.Done():
			readings[i].Err = errors.New("the source did not answer in time")
			if len(result) > 0 { // it had answered, and select chose at random
				readings[i] = <-result
			}
		}
	}
	return readings
}
