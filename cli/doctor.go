package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/daemon"
	"strobe/internal/hostname"
	"strobe/internal/tomlconf"
	"strobe/internal/units"
	"strobe/samplers"
	"strobe/score"
	"strobe/transport"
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
	results := append(examineSamplers(&file.Config), examineClock())
	switch {
	case c.Config == "":
		results = append(results, diagnosis{"upstream", statusUnset, "there is no " + daemon.DefaultConfigFile, "give strobed's file with --config"})
	case !file.isRoot:
		results = append(results, examineUpstream(file.Upstream.Addresses, file.Security)...)
	}
	if !file.isRelay { // a relay scores nothing
		results = append(results, examineLimits(file.Score, file.isRoot)...)
	}

	if err := printDiagnoses(c.Format, results); err != nil {
		return err
	}
	if c.Strict && slices.ContainsFunc(results, diagnosis.isFault) {
		return exitStatus(exitFailure)
	}
	return nil
}

func examineSamplers(config *daemon.Config) []diagnosis {
	plans := config.Plans()
	readings := readOnce(slices.DeleteFunc(slices.Clone(plans), func(p samplers.Plan) bool { return !p.Enabled }))
	var results []diagnosis
	for _, plan := range plans {
		if !plan.Enabled {
			needs := "enabled = true under [samplers." + plan.Name + "]"
			if config.Sampling.Only != nil {
				needs = "its name in [sampling] only, and no enabled = false"
			}
			results = append(results, diagnosis{plan.Name, statusOff, "needs " + needs, ""})
			continue
		}
		results, readings = append(results, examineReading(plan, readings[0])), readings[1:]
	}
	return results
}

func examineReading(plan samplers.Plan, reading samplers.Reading) diagnosis {
	var blocked *samplers.BlockedError
	switch {
	case errors.As(reading.Err, &blocked):
		return diagnosis{plan.Name, statusBlocked, oneLine(blocked.Cause), blocked.Fix}
	case errors.Is(reading.Err, samplers.ErrAbsent) && len(reading.Table.Rows) == 0:
		return diagnosis{plan.Name, statusAbsent, oneLine(reading.Err), ""}
	}
	known := 0
	for _, row := range reading.Table.Rows {
		for _, isKnown := range row.Known {
			if isKnown {
				known++
			}
		}
	}
	detail := fmt.Sprintf("%d values every %s", known, units.FormatDuration(plan.Interval))
	switch {
	case reading.Err == nil:
		return diagnosis{plan.Name, statusWorking, detail, ""}
	case known > 0:
		return diagnosis{plan.Name, statusWorking, detail + ", but: " + oneLine(reading.Err), ""}
	}
	return diagnosis{plan.Name, statusFailing, oneLine(reading.Err),
		"repair that source, or set enabled = false under [samplers." + plan.Name + "]"}
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

func examineClock() diagnosis {
	const fix = "run chronyd or ptp4l, or ticks will not line up across nodes"
	var clock unix.Timex
	state, err := unix.Adjtimex(&clock)
	switch {
	case err != nil:
		return diagnosis{"clock", statusBlocked, "adjtimex: " + err.Error(), "allow that system call"}
	case state == unix.TIME_ERROR:
		return diagnosis{"clock", statusFailing, "the kernel says that the clock is not synchronised", fix}
	}
	return diagnosis{"clock", statusWorking, fmt.Sprintf("synchronised, to within %s at worst", units.FormatSeconds(float64(clock.Maxerror)/1e6)), ""}
}

func examineUpstream(addresses []transport.Address, security transport.Security) []diagnosis {
	var results []diagnosis
	for _, address := range addresses {
		d := diagnosis{check: "upstream", status: statusWorking, detail: string(address) + " is reachable, with no key"}
		var dial *net.OpError
		switch err := transport.Probe(context.Background(), address, security); {
		case errors.As(err, &dial) && dial.Op == "dial":
			d.status, d.detail = statusFailing, fmt.Sprintf("%s is unreachable: %v", address, dial.Err)
			d.fix = "start `strobe aggregate` there, and check its [aggregator] listen and any firewall"
		case err != nil:
			d.status, d.detail = statusFailing, fmt.Sprintf("%s: %v", address, err)
			d.fix = "check that this is the aggregator's [aggregator] listen, and that both ends have the same [security] key_file"
		case security.KeyFile != "":
			d.detail = string(address) + " is reachable, and the key matches"
		case security.UsesTLS():
			d.detail = string(address) + " is reachable, and each end accepts the other's certificate"
		}
		results = append(results, d)
	}
	return results
}

func examineLimits(config score.Config, isRoot bool) []diagnosis {
	var results []diagnosis
	for _, limit := range []struct {
		key, example, without string
		set                   bool
	}{
		{"lustre_bandwidth", `{ scratch = "80GB/s" }`, "Lustre gets no usage or peak score", len(config.LustreBandwidth) > 0},
		{"memory_bandwidth", `"400GB/s"`, "memory bandwidth gets no usage or peak score", config.MemoryBandwidth > 0},
		{"power", `"700W"`, "power is scored against the RAPL limit, where there is one", config.Power > 0},
	} {
		d := diagnosis{check: "score." + limit.key, status: statusWorking, detail: "set"}
		if !limit.set {
			d.status, d.detail = statusUnset, limit.without
			d.fix = fmt.Sprintf("set %s = %s under [score] in the aggregator's file", limit.key, limit.example)
			if !isRoot {
				d.fix += ", which --config can check"
			}
		}
		results = append(results, d)
	}
	return results
}
