package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"strobe/daemon"
	"strobe/metric"
	"strobe/samplers"
)

type sampleCommand struct {
	formatFlag
	Root   string   `placeholder:"DIR" help:"Where proc/ and sys/ are found (default /)."`
	Set    []string `placeholder:"S" help:"Only these sets."`
	Config string   `placeholder:"FILE" help:"Set the samplers up as this strobed configuration does."`
}

func (*sampleCommand) Help() string {
	return examples("Counters are printed as they stand, not as rates.",
		"strobe sample --set meminfo",
		"strobe sample --root ./copy-of-a-node --format json")
}

func (c *sampleCommand) Validate() error {
	config := samplers.DefaultConfig()
	return config.Only(c.Set...)
}

func (c *sampleCommand) Run() (err error) {
	config := daemon.DefaultConfig()
	if c.Config != "" {
		config, err = daemon.LoadConfig(c.Config)
		if err != nil {
			return err
		}
	}
	if err := setRoot(&config, c.Root); err != nil {
		return err
	}
	plans := slices.DeleteFunc(config.Plans(), func(p samplers.Plan) bool {
		return len(c.Set) == 0 && !p.Enabled || len(c.Set) > 0 && !slices.Contains(c.Set, p.Name)
	})

	var tables []*metric.Table
	empty, explained := 0, false
	for i, reading := range samplers.ReadOnce(context.Background(), plans) {
		if reading.Err != nil && (len(c.Set) > 0 || !errors.Is(reading.Err, samplers.ErrAbsent)) {
			warn("%s: %v", plans[i].Name, reading.Err)
			explained = true
		}
		if reading.Err != nil && len(reading.Table.Rows) == 0 {
			empty++
		}
		tables = append(tables, &reading.Table)
	}
	err = c.printer().Readings(tables)
	switch {
	case err != nil:
		return err
	case len(c.Set) > 0 && empty > 0, empty == len(plans) && explained:
		return exitStatus(exitFailure)
	case empty == len(plans):
		return fmt.Errorf("found nothing to read under %s; it should hold proc/ or sys/", config.Node.Root)
	}
	return nil
}

func setRoot(config *daemon.Config, root string) error {
	if root == "" {
		return nil
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return fmt.Errorf("--root: %s is not a directory", root)
	}
	config.Node.Root = root
	return nil
}
