package samplers

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"strobe/internal/suggest"
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/samplers/internal/job"
	"strobe/samplers/internal/source"
)

// Config is the [sampling] and [samplers] sections of strobed's file.
type Config struct {
	// Sampling says what is sampled, and how often.
	Sampling sampling        `toml:"sampling"`
	Samplers tomlconf.Tables `toml:"samplers"`
}

type sampling struct {
	// Interval is the time between ticks, in whole milliseconds from `10ms` to `1h`.
	Interval time.Duration `toml:"interval"`
	// Only names the samplers to run. The default is all that the host has, except those that are off by default.
	Only []name `toml:"only"`
}

func (s *sampling) Validate() error {
	if s.Only != nil && len(s.Only) == 0 {
		return tomlconf.Invalid("only", "is empty, so nothing would be sampled; leave it out to sample all that the host has")
	}
	return tomlconf.Blame("interval", metric.CheckInterval(s.Interval))
}

// settings are the keys that every [samplers.NAME] table has.
type settings struct {
	// Enabled switches the sampler on or off. The default is `true`, unless the metric reference says otherwise.
	Enabled *bool `toml:"enabled"`
	// Interval is the sampler's own interval, from `10ms` to `1h`. The default is `[sampling] interval`, or a multiple of it for
	// a costly source.
	Interval *time.Duration `toml:"interval"`
	source.Filter
}

func (s *settings) Validate() error {
	if s.Interval == nil {
		return nil
	}
	return tomlconf.Blame("interval", metric.CheckInterval(*s.Interval))
}

// name is the name of a sampler that exists.
type name string

func (n *name) UnmarshalText(text []byte) error {
	if names := Names(); !slices.Contains(names, string(text)) {
		return fmt.Errorf("there is no sampler %q; the nearest is %q", text, suggest.Nearest(string(text), names))
	}
	*n = name(text)
	return nil
}

// DefaultConfig samples all that the host has, once a second.
func DefaultConfig() Config {
	c := Config{Sampling: sampling{Interval: time.Second}, Samplers: tomlconf.Tables{}}
	for _, def := range definitions() {
		c.Samplers[def.Name] = []any{&settings{}}
		if def.Options != nil {
			c.Samplers[def.Name] = append(c.Samplers[def.Name], def.Options())
		}
	}
	return c
}

// Only restricts c to the named samplers, as the key of that name does.
func (c *Config) Only(names ...string) error {
	c.Sampling.Only = make([]name, len(names))
	for i, text := range names {
		if err := c.Sampling.Only[i].UnmarshalText([]byte(text)); err != nil {
			return err
		}
	}
	return nil
}

// Host is where samplers run.
type Host struct {
	// Root is the directory that holds proc and sys.
	Root string
	// Secrets are files that commands run by samplers must not be able to read.
	Secrets []string
	// Provided has the sources of the sets that a daemon produces itself, such as
	// "app". They replace any other source, and a set that has neither gets no plan.
	Provided map[string]func() (Sampler, error)
	// JobOf returns the job of a process, or "". Without it, jobs are looked for in cgroups at each call.
	JobOf func(pid int) string
}

// Plans returns every sampler as c sets it up, enabled or not.
func (c *Config) Plans(host Host) []Plan {
	live := source.Env{Root: host.Root}.IsLive()
	if host.JobOf == nil {
		host.JobOf = func(pid int) string { return job.OfProcess(host.Root, pid) }
	}
	var plans []Plan
	envs := map[string]*source.Env{}
	for _, def := range definitions() {
		provided := host.Provided[def.Name]
		if def.New == nil && provided == nil {
			continue
		}
		tables := c.Samplers[def.Name]
		set := tables[0].(*settings)
		plan := Plan{
			Name:     def.Name,
			Enabled:  c.enables(&def, set),
			Quick:    def.NeverBlocks && live,
			OnChange: def.OnChange, Eager: def.Eager, OwnJobs: def.Pushed,
			MinInterval: def.MinInterval, maxInterval: def.MaxInterval, Unwraps: def.MaxInterval > 0, settings: []any{tables, host.Root, host.Secrets},
		}
		usual, whole := c.Sampling.Interval, envs[def.PartOf]
		if whole != nil {
			wholeTables := c.Samplers[def.PartOf]
			if enabled := wholeTables[0].(*settings).Enabled; enabled != nil && !*enabled {
				plan.Enabled = false
			}
			usual, plan.settings = whole.Interval, append(plan.settings, wholeTables, whole.Interval)
		}
		plan = plan.Every(defaultInterval(usual, def.MinInterval))
		if set.Interval != nil {
			plan = plan.Every(*set.Interval)
		}
		env := source.Env{
			Root: host.Root, Secrets: host.Secrets, Filter: set.Filter, JobOf: host.JobOf, Whole: whole,
			Interval: plan.ReadInterval, IntervalIsOwn: set.Interval != nil,
		}
		envs[def.Name] = &env
		if len(tables) > 1 {
			env.Options = tables[1]
		}
		plan.StartsAfresh = plan.Enabled && def.StartsAfresh != nil && def.StartsAfresh(env)
		plan.Open = func() (Sampler, error) { return def.Open(env) }
		if def.Lacking != nil && live {
			plan.Lacking = func() bool { return def.Lacking(env) }
		}
		if provided != nil {
			plan.Open = func() (Sampler, error) { return set.Apply(provided()) }
			plan.Quick = def.NeverBlocks && (live || def.New == nil)
		}
		plans = append(plans, plan)
	}
	return plans
}

// Every returns p with another interval.
func (p Plan) Every(interval time.Duration) Plan {
	if interval != p.Interval {
		p.Interval, p.ReadInterval = interval, readInterval(interval, p.maxInterval)
	}
	return p
}

// Equal reports whether two plans would sample the same, in the same way.
func (p Plan) Equal(other Plan) bool {
	return p.Name == other.Name && p.Enabled == other.Enabled && p.Interval == other.Interval && reflect.DeepEqual(p.settings, other.settings)
}

func (c *Config) enables(def *source.Definition, set *settings) bool {
	listed := slices.Contains(c.Sampling.Only, name(def.Name))
	switch {
	case c.Sampling.Only != nil && !listed && !def.Pushed:
		return false
	case set.Enabled != nil:
		return *set.Enabled
	default:
		return listed || !def.OptIn
	}
}

// defaultInterval returns the first multiple of the node's interval that is at
// least floor, so that a slow sampler's rows still join with the others'.
func defaultInterval(node, floor time.Duration) time.Duration {
	return max(1, (floor+node-1)/node) * node
}

// readInterval returns the longest divisor of interval that is within limit.
func readInterval(interval, limit time.Duration) time.Duration {
	for parts := time.Duration(1); ; parts++ {
		if limit == 0 || interval/parts <= limit && interval%(parts*time.Microsecond) == 0 {
			return interval / parts
		}
	}
}
