package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/internal/tomlconf"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/samplers/internal/command"
	"strobe/samplers/internal/source"
)

const (
	// silenceTimeout is how long nvidia-smi may say nothing. Without persistence
	// mode, it takes seconds to start for each GPU.
	silenceTimeout = time.Minute
	// longestPeriod bounds the age of a value at long intervals.
	longestPeriod = 5 * time.Second

	firstDelay   = time.Second
	longestDelay = 5 * time.Minute
)

var (
	errSilent = errors.New("nvidia-smi has stopped answering")
	errStale  = errors.New("nvidia-smi has given no recent values for one or more GPUs")
)

type nvidiaOptions struct {
	Command []string `toml:"command"`
	User    string   `toml:"user"`
}

func (o *nvidiaOptions) Validate() error {
	if o.Command == nil {
		return nil
	}
	if len(o.Command) == 0 || o.Command[0] == "" || strings.Contains(o.Command[0], "/") && !filepath.IsAbs(o.Command[0]) {
		return tomlconf.Invalid("command", "must start with a program's name or absolute path")
	}
	return nil
}

// nvidiaGPU keeps nvidia-smi running, since linking NVML would take cgo. It
// asks for single fields: the XML report also gathers processes, every
// supported clock, and PCIe throughput at 40 ms a GPU.
func nvidiaGPU() source.Definition {
	def := source.Definition{
		Name: "nvidia_gpu",
		Help: "NVIDIA GPUs, from an nvidia-smi that keeps running. What a GPU does not support is null, " +
			"as is utilisation with MIG on.",
		Instance: instanceHelp,
		Metrics: append(commonMetrics(), source.Gauge("throttle_reasons", "mask",
			"Why clocks are reduced, as a sum: 1 idle, 2 application clocks, 4 power cap, 8 hardware slowdown, "+
				"16 sync boost, 32 too hot (software), 64 too hot (hardware), 128 power brake, 256 display clocks")),
		MinInterval: time.Second,
		Options:     func() any { return &nvidiaOptions{} },
	}
	// A sampler that failed to open is tried again, and not replaced, so that
	// its back-off holds and a stuck child gets no siblings.
	var unopened *nvidiaSampler
	def.New = func(env source.Env) (source.Sampler, error) {
		if filepath.Clean(env.Root) != "/" && env.Options.(*nvidiaOptions).Command == nil {
			return nil, source.Absent("nvidia-smi describes this machine, not the one under %s", env.Root)
		}
		if unopened == nil {
			unopened = newNvidiaSampler(env, time.Now)
		}
		s := unopened
		if err := s.open(); err != nil {
			return nil, err
		}
		unopened = nil
		return s, nil
	}
	return def
}

type nvidiaSampler struct {
	env    source.Env
	now    func() time.Time
	period time.Duration
	query  query

	// present is the driver's own list of GPUs.
	present []string
	samples *latestSamples
	// child is nil only when the last one has gone.
	child *child

	failure error
	delay   time.Duration
	retryAt time.Time
}

func newNvidiaSampler(env source.Env, now func() time.Time) *nvidiaSampler {
	return &nvidiaSampler{env: env, now: now, period: min(env.Interval, longestPeriod), query: fullQuery(), samples: new(latestSamples)}
}

// open runs nvidia-smi once, to learn which fields it knows and to have values
// for the first Sample.
func (s *nvidiaSampler) open() error {
	if err := s.Rescan(); err != nil {
		return err
	}
	if s.child != nil && !s.child.hasEnded() || s.now().Before(s.retryAt) {
		return s.failure
	}
	for rejected := true; rejected; {
		if err := s.start(); err != nil {
			return err
		}
		if !wake.ClosedWithin(s.child.done, silenceTimeout) {
			s.child.process.Close()
			s.backOff(errSilent)
			return s.failure
		}
		s.query, rejected = s.query.withoutRejected(s.child.errorLine)
	}
	ended := s.child
	s.child = nil
	if len(s.samples.list) == 0 {
		s.backOff(s.explain(ended.failure()))
		return s.failure
	}
	// Letting go of the GPUs can take so long that the values would be stale.
	for i := range s.samples.list {
		s.samples.list[i].at = s.now()
	}
	s.failure, s.delay = nil, 0
	return nil
}

func (s *nvidiaSampler) start(extra ...string) (err error) {
	options := s.env.Options.(*nvidiaOptions)
	spec := command.Spec{Args: options.Command, User: options.User, Secrets: s.env.Secrets}
	if spec.Args == nil {
		spec.Args = []string{"nvidia-smi"}
	}
	spec.Args = slices.Concat(spec.Args, s.query.arguments(), extra)
	// An excluded GPU may be a sick one, which hangs whoever asks about it.
	if kept := slices.DeleteFunc(slices.Clone(s.present), s.excludes); len(kept) < len(s.present) {
		if len(kept) == 0 {
			return source.Absent("every NVIDIA GPU is excluded")
		}
		spec.Args = append(spec.Args, "--id="+strings.Join(kept, ","))
	}
	// Containers and cluster managers keep the driver outside the usual places.
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH"} {
		if value := os.Getenv(name); value != "" {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	s.child, err = startChild(spec, s.query, s.samples, s.now)
	return err
}

func (s *nvidiaSampler) excludes(address string) bool { return !s.env.Filter.Keeps(address) }

func (s *nvidiaSampler) backOff(failure error) {
	s.delay = min(max(2*s.delay, firstDelay), longestDelay)
	s.failure, s.retryAt = failure, s.now().Add(s.delay)
}

// explain tells a host without GPUs from one that keeps them from us.
func (s *nvidiaSampler) explain(failure error) error {
	const fixDevices = "let the command's user open /dev/nvidiactl and /dev/nvidia[0-9]*: have nvidia-persistenced create them at boot, " +
		`set user = "UID:GID" in [samplers.nvidia_gpu] if only a group may use them, and under systemd set PrivateDevices=no`
	says := func(phrases ...string) bool {
		text := strings.ToLower(failure.Error())
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	findsNothing := says("couldn't communicate", "driver not loaded", "no devices were found", "couldn't find libnvidia-ml")
	switch {
	case findsNothing && len(s.present) == 0:
		return source.Absent("%v", failure)
	case says("version mismatch"):
		return source.Blocked(failure, "reload the nvidia kernel module, or reboot, so that it matches the installed libraries")
	case says("couldn't find libnvidia-ml"):
		return source.Blocked(failure, "add the directory of libnvidia-ml.so.1 to /etc/ld.so.conf.d and run ldconfig")
	case findsNothing || says("insufficient permissions"):
		return source.Blocked(failure, fixDevices)
	}
	return failure
}

// Rescan starts afresh if the driver's GPUs have changed, as nvidia-smi lists
// them only when it starts.
func (s *nvidiaSampler) Rescan() error {
	present, err := source.EntryNames(s.env.Path("proc/driver/nvidia/gpus"))
	if err != nil || slices.Equal(present, s.present) {
		return source.Classify(err)
	}
	s.present, s.samples = present, new(latestSamples)
	s.delay, s.retryAt = 0, time.Time{}
	s.Close()
	return nil
}

// supervise keeps one child running, and never waits for it.
func (s *nvidiaSampler) supervise(now time.Time) {
	heard := s.samples.lastHeard()
	switch {
	case s.child == nil:
		if now.Before(s.retryAt) {
			return
		}
		if err := s.start(fmt.Sprintf("--loop-ms=%d", s.period.Milliseconds())); err != nil {
			s.backOff(err)
		}
	case s.child.hasEnded():
		s.query, _ = s.query.withoutRejected(s.child.errorLine)
		s.backOff(s.explain(s.child.failure()))
		s.child = nil
	case now.Sub(s.child.started) <= silenceTimeout:
		// It is too early to call this child either hung or healthy.
	case now.Sub(heard) > silenceTimeout:
		s.failure = errSilent
		s.child.process.Close()
	default:
		s.failure, s.delay = nil, 0
	}
}

func (s *nvidiaSampler) Sample(t *metric.Table) error {
	now := s.now()
	s.supervise(now)
	t.Reset(s.env.Schema)
	// nvidia-smi keeps its own time, and adds that of the query to each period.
	oldest := now.Add(-2*s.period - 2*time.Second)
	s.samples.mu.Lock()
	defer s.samples.mu.Unlock()
	complete := len(s.samples.list) > 0
	for i := range s.samples.list {
		r := &s.samples.list[i]
		if s.excludes(r.address) {
			continue
		}
		if row := t.Add(r.address); r.at.Before(oldest) {
			complete = false
		} else {
			row.CopyFrom(&r.values)
		}
	}
	if !complete {
		return cmp.Or(s.failure, errStale)
	}
	return nil
}

// Close kills the child. It does not wait, as one stuck in the driver may
// never end.
func (s *nvidiaSampler) Close() {
	if s.child != nil {
		s.child.process.Close()
	}
}
