package site

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/internal/tomlconf"
	"strobe/internal/units"
	"strobe/metric"
)

const (
	// maxCommands keeps the metrics of all commands within one schema.
	maxCommands = metric.MaxMetrics / maxFamilies

	defaultTimeout   = 10 * time.Second
	defaultMaxOutput = 256 << 10
	largestMaxOutput = 4 << 20
)

type execOptions struct {
	User     string        `toml:"user"`
	Commands []execCommand `toml:"commands"`
}

// execCommand is one [[samplers.exec.commands]] table.
type execCommand struct {
	Command   []string          `toml:"command"`
	Env       map[string]string `toml:"env"`
	Timeout   *time.Duration    `toml:"timeout"`
	MaxOutput units.Size        `toml:"max_output"`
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
