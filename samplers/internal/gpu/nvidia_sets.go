package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/metric/gpuset"
	"strobe/samplers/internal/source"
)

type nvidiaOptions struct {
	// NVML has `strobe-nvml` used where it can run. With `false`, only `nvidia-smi` is used.
	NVML bool `toml:"nvml"`
	// Helper is the absolute path of `strobe-nvml`. The default is beside `strobed`, or else in `PATH`.
	Helper string `toml:"helper"`
	// Command is the program to fall back on, with any arguments to put before Strobe's. The default is `["nvidia-smi"]`.
	Command []string `toml:"command"`
	// User is who runs either program if `strobed` is the superuser: a local name, or `"UID:GID"`. The default is `"nobody"`.
	User string `toml:"user"`
}

func (o *nvidiaOptions) Validate() error {
	if o.Helper != "" && !filepath.IsAbs(o.Helper) {
		return tomlconf.Invalid("helper", "must be the absolute path of %s", helperName)
	}
	if o.Command == nil {
		return nil
	}
	if len(o.Command) == 0 || o.Command[0] == "" || strings.Contains(o.Command[0], "/") && !filepath.IsAbs(o.Command[0]) {
		return tomlconf.Invalid("command", "must start with a program's name or absolute path")
	}
	return nil
}

var nvidiaSchema = &metric.Schema{Set: gpuset.Nvidia, Metrics: slices.Concat(
	commonMetrics(),
	[]metric.Metric{source.Gauge("throttle_reasons", "mask",
		"Why clocks are reduced, as a sum: 1 idle, 2 application clocks, 4 power cap, 8 hardware slowdown, "+
			"16 sync boost, 32 too hot (software), 64 too hot (hardware), 128 power brake, 256 display clocks")},
	gpuset.NvidiaMetrics(),
)}

// The columns that strobed works out itself.
var (
	lostColumn = nvidiaSchema.Index("lost_state")
	xidColumn  = nvidiaSchema.Index("xid_errors")
	lastXID    = nvidiaSchema.Index("last_xid_value")

	hardwareXIDColumn = nvidiaSchema.Index("hardware_xid_errors")
	lastHardwareXID   = nvidiaSchema.Index("last_hardware_xid_value")
)

func nvidiaDefinitions() []source.Definition {
	part := func(schema *metric.Schema, floor time.Duration, instance, help string) source.Definition {
		return source.Definition{
			Name: schema.Set, Metrics: schema.Metrics, Instance: instance, Help: help, MinInterval: floor, PartOf: gpuset.Nvidia,
			New:     func(env source.Env) (source.Sampler, error) { return openPart(env, schema) },
			Lacking: func(env source.Env) bool { return lacksDriver(*env.Whole) },
		}
	}
	return []source.Definition{
		nvidiaGPU(),
		part(gpuset.Slices, 100*time.Millisecond, "the GPU's PCI address and the ID of the GPU instance: `0000:07:00.0/3`",
			"The MIG slices of NVIDIA GPUs. Activity is a share of the slice. `job_id` is the job that has processes on it."),
		part(gpuset.Jobs, time.Second, "the job, and the GPU or slice: `4211/0000:07:00.0`, `4211/0000:07:00.0/3`",
			"What each job holds on each NVIDIA GPU or slice, while it has a process there."),
		part(gpuset.Processes, 10*time.Second, "the job, the process's ID, and the GPU or slice: `4211/30127/0000:07:00.0`",
			"What each process of a job holds on each NVIDIA GPU or slice."),
	}
}

func nvidiaGPU() source.Definition {
	def := source.Definition{
		Name: gpuset.Nvidia,
		Help: "NVIDIA GPUs, from NVML. Where only nvidia-smi can run, the columns after `throttle_reasons_mask` are null, " +
			"except `lost_state`. What a GPU does not support is null, as is utilisation with MIG on.",
		Instance:    instanceHelp,
		Metrics:     nvidiaSchema.Metrics,
		MinInterval: 100 * time.Millisecond,
		Options:     func() any { return &nvidiaOptions{NVML: true} },
		Lacking:     lacksDriver,
	}
	// A sampler that failed to open is tried again, and not replaced, so that
	// its back-off holds and a stuck child gets no siblings.
	var unopened *nvidiaSampler
	def.New = func(env source.Env) (source.Sampler, error) {
		helpers, helperErr := acquireFleet(env)
		if helperErr == nil {
			return &bestSource{env: env, helpers: helpers}, nil
		}
		if unopened == nil {
			unopened = newNvidiaSampler(env, time.Now)
		}
		s := unopened
		err := s.open()
		if errors.Is(err, source.ErrAbsent) && !errors.Is(helperErr, source.ErrAbsent) {
			return nil, helperErr
		}
		if err != nil {
			return nil, err
		}
		unopened = nil
		return &bestSource{env: env, smi: s}, nil
	}
	return def
}

// lacksDriver reports whether NVIDIA's driver is not loaded, and the site has named no other way to its GPUs.
func lacksDriver(env source.Env) bool {
	options := env.Options.(*nvidiaOptions)
	return options.Command == nil && options.Helper == "" && os.Getenv("LD_LIBRARY_PATH") == "" && env.HasNone(driverGPUs)
}

// bestSource reads helpers, or else nvidia-smi until they can run. It has one of the two.
type bestSource struct {
	env     source.Env
	helpers *fleet
	smi     *nvidiaSampler
}

func (b *bestSource) Sample(t *metric.Table) error {
	if b.smi != nil {
		return b.smi.Sample(t)
	}
	b.helpers.poll(t.Time, 0)
	t.Reset(b.env.Schema)
	return b.helpers.addGPUs(t)
}

// Peek implements source.Peeker. It has no rows from nvidia-smi, which keeps its own time.
func (b *bestSource) Peek(t *metric.Table) error {
	// The rest of the interval keeps a peek clear of the next tick.
	patience := min(t.Interval, b.env.Interval) * 3 / 4
	t.Reset(b.env.Schema)
	if b.helpers != nil {
		b.helpers.peek(t, patience)
	}
	return nil
}

func (b *bestSource) Rescan() error {
	if b.smi == nil {
		return b.helpers.rescan()
	}
	if helpers, err := acquireFleet(b.env); err == nil {
		b.smi.Close()
		b.smi, b.helpers = nil, helpers
		return nil
	}
	return b.smi.Rescan()
}

func (b *bestSource) Close() {
	if b.smi != nil {
		b.smi.Close()
	} else {
		b.helpers.release()
	}
}
