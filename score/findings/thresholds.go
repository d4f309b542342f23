package findings

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"strobe/internal/suggest"
	"strobe/internal/tomlconf"
	"strobe/quantity/topology"
	"strobe/score/internal/calc"
)

// Config is the keys of the [score] section that say when to raise findings.
type Config struct {
	// Thresholds overrides [those at which findings are raised](#scorethresholds), by name.
	Thresholds map[string]float64 `toml:"thresholds" json:"thresholds,omitempty"`
	// SkipFindings are the kinds of finding that are not looked for, such as `["fewer_nodes"]`.
	SkipFindings []string `toml:"skip_findings" json:"skip_findings,omitempty"`
	// Topology is for a store in which no root has put one, as when its rows were imported.
	Topology topology.Tree `toml:"-" json:"-"`
}

// LeastData returns the samples, and the share of those that were due, below which a node is not judged.
func (c *Config) LeastData() (samples, coverage float64) {
	at := c.thresholds()
	return at.of(minSamples), at.of(minCoverage)
}

// threshold is a key of [score.thresholds].
type threshold string

const (
	// minCoverage is the share of its due samples that a node needs, to be judged for any finding. Findings on the whole job
	// need that share of its nodes. Kills, timeouts and failures are reported regardless.
	minCoverage threshold = "min_coverage_pct"
	// minSamples is the number of samples that a node needs, likewise.
	minSamples threshold = "min_samples"
	// hangLength is the shortest time without progress that raises `hang`. A job whose steps are long must stop for longer.
	hangLength threshold = "hang_seconds"
	// idleLevel is the use below which a node's CPUs or a GPU count as doing nothing, for `idle`. GPUs below it are left out of
	// `gpu_underfilled`.
	idleLevel threshold = "idle_pct"
	// idleTime is the share of the job that a stretch with nothing to do must last, to raise `idle`.
	idleTime threshold = "idle_time_pct"
	// idleLength is the time that such a stretch must also last.
	idleLength threshold = "idle_seconds"
	// idleCPUs raises `idle` for CPUs if this share of the job's physical cores was never busy, in any twentieth of the job.
	idleCPUs threshold = "idle_cpus_pct"
	// startupTime is the time within which a kill or a failure leaves out `idle`, `gpu_underfilled`, `mpi_imbalance`, and
	// `imbalance` of CPUs or GPUs.
	startupTime threshold = "startup_seconds"
	// imbalanceGap raises `imbalance` if the lower of a node's mean use and the median node's is this far below the higher. They
	// must also be 10 points of the limit apart.
	imbalanceGap threshold = "imbalance_pct"
	// gpuInUse is the share of the time for which GPUs must have had work, for `gpu_underfilled` to call them nearly empty.
	gpuInUse threshold = "gpu_in_use_pct"
	// gpuFilled is the mean SM activity below which such GPUs are nearly empty.
	gpuFilled threshold = "gpu_filled_pct"
	// gpuWaiting raises `gpu_underfilled` if most GPUs had work for less than this share of the time, and seem to have waited
	// for input.
	gpuWaiting threshold = "gpu_waiting_pct"
	// mpiWait raises `mpi_imbalance` if a rank's share of time in MPI is this many points below the median rank's.
	mpiWait threshold = "mpi_wait_pct"
	// stragglerDelay raises `straggler` if the other nodes or GPUs waited for a late one for this share of the time.
	stragglerDelay threshold = "straggler_pct"
	// memoryNear raises `memory_growth` if a node's memory has risen to this share of its limit.
	memoryNear threshold = "memory_growth_pct"
	// memoryStall raises `memory_pressure` if the job waited for reclaim or swap for this share of the time.
	memoryStall threshold = "memory_stall_pct"
	// swapRate raises `memory_pressure` if that wait is unknown, and a node swapped in this many pages a second.
	swapRate threshold = "swap_pages_per_second"
	// busyLevel is how busy every node's cores must have been, for `fewer_nodes`.
	busyLevel threshold = "fewer_nodes_cpu_pct"
	// lowMemory is the share that no node's memory, nor its GPUs', may have reached, for `fewer_nodes`.
	lowMemory threshold = "fewer_nodes_memory_pct"
	// bandwidthNear raises `memory_bandwidth_bound` if a node's memory traffic averaged this share of its peak.
	bandwidthNear threshold = "memory_bandwidth_pct"
	// queueing raises `bad_pinning` if threads queued for this share of the time, while some of the job's CPUs were idle.
	queueing threshold = "cpu_wait_pct"
	// ioVolume is the least reading or writing that counts for `single_node_io`. Where no bandwidth is configured, it is also
	// the least that other jobs must have moved for `contention`.
	ioVolume threshold = "io_volume_bytes"
	// singleNodeShare raises `single_node_io` if one node did this share of the reading or writing on a file system.
	singleNodeShare threshold = "single_node_io_pct"
	// ioLoss is the share of the computing time that dips in CPU use must have cost, for `io_stall` or `contention`.
	ioLoss threshold = "io_stall_pct"
	// diskWait raises `io_stall` if the job waited for the disk, with its CPUs idle, for this share of its time.
	diskWait threshold = "disk_wait_pct"
	// contentionLoad raises `contention` if other jobs took this share of a file system's configured bandwidth during the job's
	// dips.
	contentionLoad threshold = "contention_pct"
	// fabricWaitRatio raises `fabric_contention` if the job's ports waited this many times as much, while other jobs loaded its
	// switches, as when it sent as much in quiet times.
	fabricWaitRatio threshold = "fabric_wait_ratio"
	// operationRate is the rate on one node from which opens, closes and stats can raise `metadata_heavy`, and reads or writes
	// can raise `small_io`.
	operationRate threshold = "io_ops_per_second"
	// smallIOSize is the mean size of a read or write below which `small_io` is raised.
	smallIOSize threshold = "small_io_bytes"
	// throttledTime raises `slow_node`, and makes a node suspect in `strobe health`, if CPUs or GPUs were throttled for this
	// share of the time, other than by a power cap.
	throttledTime threshold = "throttled_pct"
	// fabricErrors raises `slow_node`, and makes a node suspect in `strobe health`, if a port had this many errors.
	fabricErrors threshold = "fabric_errors"
	// correctedErrors makes a node suspect in `strobe health` if a memory module had this many corrected errors.
	correctedErrors threshold = "corrected_errors"
	// variationGap raises `run_variation` if the running time, the mean use of CPUs or GPUs, or the peak memory differs this
	// much from the median of earlier runs.
	variationGap threshold = "run_variation_pct"
	// variationBaseline is the number of earlier runs that `run_variation` needs.
	variationBaseline threshold = "run_variation_runs"
	// spareMemory raises `memory_overrequest` if the job would be safe with this share less memory.
	spareMemory threshold = "spare_memory_pct"
	// spareBytes is the least memory that this must also free.
	spareBytes threshold = "spare_memory_bytes"
	// spareTime raises `time_overrequest` if the job would be safe with a time limit that is shorter by this share.
	spareTime threshold = "spare_time_pct"
	// spareSeconds is the least time that this must also take off the limit.
	spareSeconds threshold = "spare_time_seconds"
	// spareCPUs is the share of its CPUs that a job must be able to do without, before it is told to ask for fewer.
	spareCPUs threshold = "spare_cpus_pct"
)

func defaultThresholds() map[threshold]float64 {
	return map[threshold]float64{
		minCoverage: 75, minSamples: 3, hangLength: 40,
		idleLevel: 5, idleTime: 30, idleLength: 30, idleCPUs: 30, startupTime: 300, imbalanceGap: 30, mpiWait: 20, stragglerDelay: 5,
		gpuInUse: 80, gpuFilled: 25, gpuWaiting: 60,
		memoryNear: 80, memoryStall: 10, swapRate: 250, busyLevel: 70, lowMemory: 25, bandwidthNear: 80, queueing: 20,
		ioVolume: 1e9, singleNodeShare: 90, ioLoss: 10, diskWait: 20, contentionLoad: 50, fabricWaitRatio: 2, operationRate: 100, smallIOSize: 32 << 10,
		throttledTime: 5, fabricErrors: 100, correctedErrors: 100, variationGap: 25, variationBaseline: 3,
		spareMemory: 33, spareBytes: 256 << 20, spareTime: 50, spareSeconds: 900, spareCPUs: 50,
	}
}

func (t threshold) isPercent() bool { return strings.HasSuffix(string(t), "_pct") }

// thresholds gives the values in force, with percentages as fractions.
type thresholds struct{ overrides map[string]float64 }

var defaults = sync.OnceValue(defaultThresholds)

func (c *Config) thresholds() thresholds { return thresholds{c.Thresholds} }

func (t thresholds) of(name threshold) float64 {
	value, set := t.overrides[string(name)]
	if !set {
		value = defaults()[name]
	}
	if name.isPercent() {
		return value / 100
	}
	return value
}

// Validate reports the first key with an impossible value.
func (c *Config) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(c.Thresholds)) {
		_, exists := defaults()[threshold(name)]
		switch key, value := "thresholds."+name, c.Thresholds[name]; {
		case !exists:
			names := thresholdNames()
			if nearest := suggest.Nearest(name, names); nearest != "" {
				return tomlconf.Invalid(key, "unknown threshold; did you mean %q?", nearest)
			}
			return tomlconf.Invalid(key, "unknown threshold; there are %s", strings.Join(names, ", "))
		case value <= 0 || !calc.IsFinite(value):
			return tomlconf.Invalid(key, "must be above 0, not %g", value)
		case value > 100 && threshold(name).isPercent():
			return tomlconf.Invalid(key, "must be at most 100, not %g", value)
		}
	}
	for _, kind := range c.SkipFindings {
		if !slices.Contains(Kinds(), kind) {
			return tomlconf.Invalid("skip_findings", "%.80q is no kind of finding; there are %s", kind, strings.Join(Kinds(), ", "))
		}
	}
	return nil
}

func thresholdNames() (names []string) {
	for name := range defaults() {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return names
}
