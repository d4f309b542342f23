// Package doctor checks what works on a host, and says how to fix what does not.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/daemon"
	"strobe/internal/units"
	"strobe/samplers"
	"strobe/transport"
)

// The statuses of a Check. None is longer than Working.
const (
	Working = "working"
	absent  = "absent"
	off     = "off"
	unset   = "unset"
	blocked = "blocked"
	failing = "failing"
)

// Check is the outcome for one sampler, address or setting. Fix may be empty.
type Check struct{ Name, Status, Detail, Fix string }

// IsFault reports whether an administrator has to act.
func (c Check) IsFault() bool { return c.Status == blocked || c.Status == failing }

// Host is the configuration to check.
type Host struct {
	daemon.Config
	// HasFile is false if the configuration is only the defaults. IsRoot and IsRelay say that the file is an aggregator's.
	HasFile, IsRoot, IsRelay bool
	Limits                   Limits
}

// Limits says which keys of [score] are set.
type Limits struct{ LustreBandwidth, MemoryBandwidth, Power bool }

// Examine reads each sampler once, and checks the clock, the upstream aggregators and the limits for scores.
func Examine(host Host) []Check {
	results := append(checkSamplers(&host.Config), checkClock())
	switch {
	case !host.HasFile:
		results = append(results, Check{"upstream", unset, "there is no " + daemon.DefaultConfigFile, "give strobed's file with --config"})
	case !host.IsRoot:
		results = append(results, checkUpstream(host.Upstream.Addresses, host.Security)...)
	}
	if !host.IsRelay { // a relay scores nothing
		results = append(results, checkLimits(host.Limits, host.IsRoot)...)
	}
	return results
}

func checkSamplers(config *daemon.Config) []Check {
	plans := config.Plans()
	readings := samplers.ReadOnce(context.Background(), slices.DeleteFunc(slices.Clone(plans), func(p samplers.Plan) bool { return !p.Enabled }))
	var results []Check
	for _, plan := range plans {
		if !plan.Enabled {
			needs := "enabled = true under [samplers." + plan.Name + "]"
			if config.Sampling.Only != nil {
				needs = "its name in [sampling] only, and no enabled = false"
			}
			results = append(results, Check{plan.Name, off, "needs " + needs, ""})
			continue
		}
		results = append(results, checkReading(plan, readings[0]))
		readings = readings[1:]
	}
	return results
}

func checkReading(plan samplers.Plan, reading samplers.Result) Check {
	var denial *samplers.BlockedError
	switch {
	case errors.As(reading.Err, &denial):
		return Check{plan.Name, blocked, oneLine(denial.Cause), denial.Fix}
	case errors.Is(reading.Err, samplers.ErrAbsent) && len(reading.Table.Rows) == 0:
		return Check{plan.Name, absent, oneLine(reading.Err), ""}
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
		return Check{plan.Name, Working, detail, ""}
	case known > 0:
		return Check{plan.Name, Working, detail + ", but: " + oneLine(reading.Err), ""}
	}
	return Check{plan.Name, failing, oneLine(reading.Err),
		"repair that source, or set enabled = false under [samplers." + plan.Name + "]"}
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

func checkClock() Check {
	const fix = "run chronyd or ptp4l, or ticks will not line up across nodes"
	var clock unix.Timex
	state, err := unix.Adjtimex(&clock)
	switch {
	case err != nil:
		return Check{"clock", blocked, "adjtimex: " + err.Error(), "allow that system call"}
	case state == unix.TIME_ERROR:
		return Check{"clock", failing, "the kernel says that the clock is not synchronised", fix}
	}
	return Check{"clock", Working, fmt.Sprintf("synchronised, to within %s at worst", units.FormatSeconds(float64(clock.Maxerror)/1e6)), ""}
}

func checkUpstream(addresses []transport.Address, security transport.Security) []Check {
	var results []Check
	for _, address := range addresses {
		check := Check{Name: "upstream", Status: Working, Detail: string(address) + " is reachable, with no key"}
		var dial *net.OpError
		switch err := transport.Probe(context.Background(), address, security); {
		case errors.As(err, &dial) && dial.Op == "dial":
			check.Status, check.Detail = failing, fmt.Sprintf("%s is unreachable: %v", address, dial.Err)
			check.Fix = "start `strobe aggregate` there, and check its [aggregator] listen and any firewall"
		case err != nil:
			check.Status, check.Detail = failing, fmt.Sprintf("%s: %v", address, err)
			check.Fix = "check that this is the aggregator's [aggregator] listen, and that both ends have the same [security] key_file"
		case security.KeyFile != "":
			check.Detail = string(address) + " is reachable, and the key matches"
		case security.UsesTLS():
			check.Detail = string(address) + " is reachable, and each end accepts the other's certificate"
		}
		results = append(results, check)
	}
	return results
}

func checkLimits(limits Limits, isRoot bool) []Check {
	var results []Check
	for _, limit := range []struct {
		key, example, without string
		set                   bool
	}{
		{"lustre_bandwidth", `{ scratch = "80GB/s" }`, "Lustre gets no usage or peak score", limits.LustreBandwidth},
		{"memory_bandwidth", `"400GB/s"`, "memory bandwidth gets no usage or peak score", limits.MemoryBandwidth},
		{"power", `"700W"`, "power is scored against the RAPL limit, where there is one", limits.Power},
	} {
		check := Check{Name: "score." + limit.key, Status: Working, Detail: "set"}
		if !limit.set {
			check.Status, check.Detail = unset, limit.without
			check.Fix = fmt.Sprintf("set %s = %s under [score] in the aggregator's file", limit.key, limit.example)
			if !isRoot {
				check.Fix += ", which --config can check"
			}
		}
		results = append(results, check)
	}
	return results
}
