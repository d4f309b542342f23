package site

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"strobe/internal/tomlconf"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/samplers/internal/command"
	"strobe/samplers/internal/source"
)

func exec() source.Definition {
	return source.Definition{
		Name: "exec",
		Help: "A site's own numbers, printed in the Prometheus text format by the commands that " +
			"`[[samplers.exec.commands]]` tables name. They run with no privileges.",
		Instance:    "a series' labels, sorted by name: `fs=scratch,tier=ssd`",
		Extra:       "Each metric that a command prints gives a column of the same name, in lower case, with its TYPE and HELP.",
		MinInterval: 30 * time.Second,
		Options:     func() any { return &execOptions{} },
		New:         openCommands,
		Lacking:     func(env source.Env) bool { return len(env.Options.(*execOptions).Commands) == 0 },
	}
}

type execSampler struct {
	filter  source.Filter
	runners []*runner
	// reports holds the latest of each runner.
	reports []report
	schema  *metric.Schema
}

func openCommands(env source.Env) (source.Sampler, error) {
	options := env.Options.(*execOptions)
	if len(options.Commands) == 0 {
		return nil, source.Absent(`no commands are configured; add a [[samplers.exec.commands]] table with command = ["/path/to/program"]`)
	}
	s := &execSampler{filter: env.Filter, reports: make([]report, len(options.Commands))}
	for i := range options.Commands {
		s.runners = append(s.runners, newRunner(i+1, &options.Commands[i], options.User, env))
	}
	var firstErr error
	for _, r := range s.runners {
		err := command.Check(r.spec)
		if err == nil {
			return s, nil
		}
		firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", r.name, explainMissing(err)))
	}
	return nil, firstErr
}

func (s *execSampler) Sample(t *metric.Table) error {
	errs := make([]error, len(s.runners))
	var all sync.WaitGroup
	for i, r := range s.runners {
		all.Go(func() {
			output, err := r.run()
			if err != nil {
				s.reports[i].forgetValues()
			} else {
				err = s.reports[i].update(output, &s.filter)
			}
			errs[i] = err
		})
	}
	all.Wait()
	s.trimLongest(errs)
	s.fill(t, errs)
	for i, err := range errs {
		if _, isExcess := errors.AsType[metric.Excess](err); isExcess {
			errs[i] = metric.Excessf("%s: %v", s.runners[i].name, err)
		} else if err != nil {
			errs[i] = fmt.Errorf("%s: %w", s.runners[i].name, err)
		}
	}
	return errors.Join(errs...)
}

// trimLongest cuts the reports with the most instances to one length, at which all fit in one table.
func (s *execSampler) trimLongest(errs []error) {
	columns := 0
	for i := range s.reports {
		columns += len(s.reports[i].families)
	}
	most := largestFitting(maxSeries, func(most int) bool {
		rows := 0
		for i := range s.reports {
			rows += min(s.reports[i].instances, most)
		}
		return rows*columns <= maxValues
	})
	for i := range s.reports {
		if s.reports[i].instances > most {
			s.reports[i].keepInstances(most)
			errs[i] = metric.Excessf("some instances are left out, as they take the set past %d instances times metrics", maxValues)
		}
	}
}

// fill merges the reports. Where two clash, the earlier command wins.
func (s *execSampler) fill(t *metric.Table, errs []error) {
	columns := s.mergeFamilies()
	t.Reset(s.schema)
	rows := map[string]int{}
	for i := range s.reports {
		for _, series := range s.reports[i].series {
			declared := s.reports[i].families[series.family].Metric
			row, known := rows[series.instance]
			if !known {
				row = len(t.Rows)
				rows[series.instance] = row
				t.Add(series.instance)
			}
			column := columns[declared.Name]
			if merged := s.schema.Metrics[column]; merged.Kind == declared.Kind && !t.Rows[row].Known[column] {
				t.Rows[row].Set(column, series.value.as(merged.Type))
			} else if errs[i] == nil {
				errs[i] = fmt.Errorf("an earlier command prints %s with the same labels, or with another TYPE", declared.Name)
			}
		}
	}
}

// mergeFamilies updates the schema, and returns the position of each name in it.
func (s *execSampler) mergeFamilies() map[string]int {
	columns := map[string]int{}
	var merged []family
	for i := range s.reports {
		for _, f := range s.reports[i].families {
			if column, known := columns[f.Name]; !known {
				columns[f.Name], merged = len(merged), append(merged, f)
			} else if merged[column].Kind == f.Kind {
				merged[column].needs |= f.needs
			}
		}
	}
	metrics := make([]metric.Metric, len(merged))
	for column, f := range merged {
		f.Type = f.needs.narrowestType(f.Kind)
		metrics[column] = f.Metric
	}
	if s.schema == nil || !slices.Equal(metrics, s.schema.Metrics) {
		s.schema = &metric.Schema{Set: "exec", Metrics: metrics}
	}
	return columns
}

// Close has nothing to do: Sample leaves no command running.
func (s *execSampler) Close() {}

const (
	// maxCommands keeps the metrics of all commands within one schema.
	maxCommands = metric.MaxMetrics / maxFamilies

	defaultTimeout   = 10 * time.Second
	defaultMaxOutput = 256 << 10
	largestMaxOutput = 4 << 20
)

type execOptions struct {
	// User is who runs the commands if `strobed` is the superuser: a name in `/etc/passwd`, or `"UID:GID"`. Any other `strobed`
	// runs them as its own user. The default is `"nobody"`.
	User string `toml:"user"`
	// Each of these tables is a command whose output becomes metrics. All commands start together.
	Commands []execCommand `toml:"commands"`
}

// execCommand is one [[samplers.exec.commands]] table.
type execCommand struct {
	// Command is the program and its arguments. No shell is involved. Keep the program on a local file system. It is required.
	Command []string `toml:"command"`
	// Env has variables to add to the command's environment, or to replace in it. None is inherited. The default is `PATH` and
	// `LC_ALL=C`.
	Env map[string]string `toml:"env"`
	// Timeout is how long the command may run before its process group is killed. It never gets more than four fifths of the
	// interval. The default is `"10s"`.
	Timeout *time.Duration `toml:"timeout"`
	// MaxOutput is how much the command may print before it is killed, up to `4MiB`. The default is `"256KiB"`.
	MaxOutput units.Size `toml:"max_output"`
}

func (o *execOptions) Validate() error {
	if len(o.Commands) > maxCommands {
		return tomlconf.Invalid("commands", "has %d tables; the limit is %d", len(o.Commands), maxCommands)
	}
	return nil
}

func (c *execCommand) Validate() error {
	if len(c.Command) == 0 || c.Command[0] == "" {
		return tomlconf.Invalid("command", `must list a program and its arguments, such as ["/usr/local/bin/check", "--all"]`)
	}
	switch program := c.Command[0]; {
	case strings.Contains(program, " -") || strings.Contains(program, " ") && !filepath.IsAbs(program):
		return tomlconf.Invalid("command", `needs each argument as an item of its own; for a shell, write ["sh", "-c", "..."]`)
	case strings.Contains(program, "/") && !filepath.IsAbs(program):
		return tomlconf.Invalid("command", "must start with an absolute path or a bare name, not %q", program)
	case strings.ContainsRune(strings.Join(c.Command, ""), 0):
		return tomlconf.Invalid("command", "must not hold a NUL")
	case c.timeout() <= 0:
		return tomlconf.Invalid("timeout", "must be longer than 0")
	case c.MaxOutput > largestMaxOutput:
		return tomlconf.Invalid("max_output", "may be at most %s", units.Size(largestMaxOutput))
	}
	for name, value := range c.Env {
		if name == "" || strings.Contains(name, "=") || strings.ContainsRune(name+value, 0) {
			return tomlconf.Invalid("env", "%q cannot be set", name)
		}
	}
	return nil
}

func (c *execCommand) timeout() time.Duration { return *cmp.Or(c.Timeout, new(defaultTimeout)) }

func (c *execCommand) environment() []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		env = append(env, name+"="+c.Env[name])
	}
	return env
}
