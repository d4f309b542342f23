package cli

import (
	"os"
	"slices"
	"strings"

	"strobe/daemon"
	"strobe/daemon/doctor"
	"strobe/internal/hostname"
	"strobe/internal/tomlconf"
	"strobe/score"
	"strobe/view"
	"strobe/view/tabular"
)

type doctorCommand struct {
	formatFlag
	Config string `placeholder:"FILE" help:"A node's or an aggregator's configuration (default strobed's, if there is one)."`
	Root   string `placeholder:"DIR" help:"Where proc/ and sys/ are found (default /)."`
	Strict bool   `help:"Exit 1 if anything is blocked or failing."`
}

func (*doctorCommand) Help() string {
	return examples("Run it as the user that strobed runs as, since what may be read depends on that.",
		"sudo strobe doctor",
		"strobe doctor --config /etc/strobe/aggregate.toml")
}

// doctorFile is what doctor needs of either program's file.
type doctorFile struct {
	daemon.Config
	Score score.Config `toml:"score"`

	isRoot, isRelay bool
}

// load checks the file as its own program would.
func (f *doctorFile) load(path string) error {
	var sections map[string]tomlconf.Ignored
	if err := tomlconf.Load(path, &sections); err != nil {
		return err
	}
	if !slices.ContainsFunc([]string{"aggregator", "store", "tier", "reduce", "accounting", "policy"}, func(name string) bool {
		_, has := sections[name]
		return has
	}) {
		fresh := func() any { return &doctorFile{Config: daemon.DefaultConfig()} }
		return tomlconf.Layers{Path: path, DropIns: daemon.DropIns, Host: hostname.Short(), NameTable: "node", Scratch: fresh}.Load(f)
	}
	config, err := loadAggregator(path)
	f.Security, f.Score = config.Security, config.Score
	f.isRoot, f.isRelay = config.Upstream == nil, config.Upstream != nil
	if f.isRelay {
		f.Upstream.Addresses = config.Upstream.Addresses
	}
	return err
}

func (c *doctorCommand) Run() error {
	if _, err := os.Stat(daemon.DefaultConfigFile); c.Config == "" && err == nil {
		c.Config = daemon.DefaultConfigFile
	}
	file := doctorFile{Config: daemon.DefaultConfig()}
	if c.Config != "" {
		if err := file.load(c.Config); err != nil {
			return err
		}
	}
	if err := setRoot(&file.Config, c.Root); err != nil {
		return err
	}
	results := doctor.Examine(doctor.Host{
		Config: file.Config, HasFile: c.Config != "", IsRoot: file.isRoot, IsRelay: file.isRelay,
		Limits: doctor.Limits{
			LustreBandwidth: len(file.Score.LustreBandwidth) > 0, MemoryBandwidth: file.Score.MemoryBandwidth > 0, Power: file.Score.Power > 0,
		},
	})
	return c.report(results)
}

func (c *doctorCommand) report(results []doctor.Check) error {
	var shown []view.Diagnosis
	var faults []string
	for _, d := range results {
		shown = append(shown, view.Diagnosis{Check: d.Name, Status: d.Status, Detail: d.Detail, Fix: d.Fix, Fault: d.IsFault()})
		if d.IsFault() {
			faults = append(faults, d.Name)
		}
	}
	if err := c.printer().Diagnoses(shown); err != nil || len(faults) == 0 {
		return err
	}
	if c.Format == tabular.Aligned {
		warn("needs attention: %s", strings.Join(faults, ", "))
	}
	if c.Strict {
		return exitStatus(exitFailure)
	}
	return nil
}
