package host

import (
	"context"
	"errors"
	"maps"
	"runtime/debug"

	"github.com/shirou/gopsutil/v3/cpu"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// manyCPUs is where reading /proc/cpuinfo leaves enough garbage to matter.
const manyCPUs = 32

// processors remembers what the CPUs are, since reading /proc/cpuinfo may
// interrupt every one of them.
type processors struct {
	// online is the kernel's list of CPUs as it was when found was read.
	online string
	found  facts
	err    error
}

func (p *processors) read(env source.Env, into facts) error {
	online, _ := source.ReadString(env.Path("sys/devices/system/cpu/online")) // without it, no change shows
	// With no count at all, nothing could be opened, and trying again is cheap.
	if online != p.online || p.found["online_cpus"].IsNull() {
		p.online, p.found = online, facts{}
		p.err = readProcessors(env, p.found)
		if count, _ := p.found["online_cpus"].Float(); count >= manyCPUs {
			// The daemon hardly allocates, so no collection would come by itself.
			debug.FreeOSMemory()
		}
	}
	maps.Copy(into, p.found)
	return p.err
}

func readProcessors(env source.Env, into facts) error {
	infos, infoErr := askGopsutil(env, cpu.InfoWithContext, "proc/cpuinfo")
	if len(infos) > 0 {
		into["cpu_vendor"], into["cpu_model"] = metric.TextValue(infos[0].VendorID), metric.TextValue(modelName(&infos[0]))
	}
	if infoErr != nil {
		infos = nil // they stop at the bad line, and must not be counted
	}
	into.setCount("cpu_sockets", countSockets(env, infos))

	cores, coresErr := askGopsutil(env, counter(false), "sys/devices/system/cpu", "proc/cpuinfo")
	into.setCount("physical_cores", cores)

	logical, logicalErr := len(infos), error(nil)
	if logical == 0 {
		logical, logicalErr = askGopsutil(env, counter(true), "proc/stat", "proc/cpuinfo")
	}
	into.setCount("online_cpus", logical)
	return errors.Join(infoErr, coresErr, logicalErr)
}

func counter(logical bool) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return cpu.CountsWithContext(ctx, logical) }
}

// modelName falls back on the part number, which is all that Arm CPUs give.
// gopsutil has no name for recent ones, nor for those of other makers.
func modelName(info *cpu.InfoStat) string {
	if (info.ModelName == "" || info.ModelName == "Undefined") && info.Model != "" {
		return "part " + info.Model
	}
	return info.ModelName
}

// countSockets returns 0 unless every CPU's socket is known. Only x86 names
// them in /proc/cpuinfo.
func countSockets(env source.Env, infos []cpu.InfoStat) int {
	sockets := map[string]bool{}
	for i := range infos {
		socket := infos[i].PhysicalID
		if socket == "" {
			socket, _ = source.ReadString(env.CPUPath(int(infos[i].CPU), "topology/physical_package_id"))
		}
		if _, ok := source.ParseUint([]byte(socket)); !ok {
			return 0
		}
		sockets[socket] = true
	}
	return len(sockets)
}
