package cli

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"strobe/aggregate"
	"strobe/internal/suggest"
	"strobe/internal/tomlconf"
	"strobe/samplers"
	"strobe/transport"
)

type aggregateCommand struct {
	Config string `default:"/etc/strobe/aggregate.toml" placeholder:"FILE" help:"The configuration (default ${default})."`
	Check  bool   `help:"Only validate the file."`
}

func (*aggregateCommand) Help() string {
	return examples("Runs until SIGTERM, and then writes out what it holds.",
		"strobe aggregate --config /etc/strobe/aggregate.toml --check",
		"strobe aggregate --config /etc/strobe/aggregate.toml")
}

func (c *aggregateCommand) Run() error {
	ctx := untilSignal()
	config, err := loadAggregator(c.Config)
	if err != nil {
		return err
	}
	if c.Check {
		fmt.Println(c.Config, "is valid")
		return nil
	}
	survivePipe() // a log reader that goes must not take the root with it
	return aggregate.Run(ctx, config, newLog(slog.LevelInfo))
}

// aggregatorFile adds a check that needs the samplers, which package aggregate does not know.
type aggregatorFile struct{ aggregate.Config }

func (f *aggregatorFile) Validate() error {
	if err := f.Config.Validate(); err != nil {
		return err
	}
	sampled := samplers.Names()
	for i, rule := range f.Reduce {
		if !slices.Contains(sampled, rule.Set) {
			return tomlconf.InvalidIn("reduce", i, "set", "no sampler has the set %q; the nearest is %q", rule.Set, suggest.Nearest(rule.Set, sampled))
		}
		if slices.Contains(sampled, rule.Name) {
			return tomlconf.InvalidIn("reduce", i, "name", "is the set that the rule writes, and nodes sample %q; try \"%s_%ds\"",
				rule.Name, rule.Name, int(rule.Window.Seconds()))
		}
	}
	return nil
}

func loadAggregator(path string) (aggregate.Config, error) {
	file := aggregatorFile{aggregate.DefaultConfig()}
	err := tomlconf.Load(path, &file)
	return file.Config, err
}

type keygenCommand struct {
	File string `arg:"" help:"Where to write the key. It must not exist."`
}

func (*keygenCommand) Help() string {
	return examples("Whoever has the key can write as any node, so keep it from users.", "strobe keygen /etc/strobe/cluster.key")
}

func (c *keygenCommand) Run() error {
	if err := os.MkdirAll(filepath.Dir(c.File), 0o755); err != nil {
		return err
	}
	if err := transport.GenerateKey(c.File); err != nil {
		return err
	}
	warn("wrote %s; copy it to every node and aggregator, and name it in [security] key_file", c.File)
	return nil
}
