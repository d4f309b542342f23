// Package plots turns rows into what pages and reports draw. It asks only a
// query.Service, so it shows a caller nothing that their role hides.
package plots

import (
	"slices"
	"strings"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/query"
)

// Quantity is something to plot: one number for each node and moment.
type Quantity struct {
	query.Quantity
	// sources are the ways to measure it, best first.
	sources []source
}

// source is a weighted sum of a set's columns, of which counters count as rates.
type source struct {
	set   string
	terms []term
	// instances selects some by name, and accept by rule. Those of a node are combined.
	instances []string
	accept    func(instance string) bool
	// own marks a set whose instance is a job.
	own bool
	// numbered marks a set of GPUs, of which a job may have only some.
	numbered bool
}

type term struct {
	column   string
	weight   float64
	optional bool
}

func weighted(weight float64, columns ...string) []term {
	terms := make([]term, len(columns))
	for i, column := range columns {
		terms[i] = term{column: column, weight: weight}
	}
	return terms
}

// firstAndAny requires only the first of the columns.
func firstAndAny(weight float64, columns ...string) []term {
	terms := weighted(weight, columns...)
	for i := range terms[1:] {
		terms[i+1].optional = true
	}
	return terms
}

func inEach(terms []term, sets ...string) []source {
	sources := make([]source, len(sets))
	for i, set := range sets {
		sources[i] = source{set: set, terms: terms}
	}
	return sources
}

const (
	unitBytes          = "bytes"
	unitBytesPerSecond = "bytes_per_second"
	unitPercent        = "percent"
	unitWatts          = "watts"
)

// derived returns the quantities that have names of their own. Those that are
// scored have the name and the definition of their resource.
func derived() []Quantity {
	busy := firstAndAny(1e-3, "user_ms", "nice_ms", "system_ms", "irq_ms", "softirq_ms")
	energy := weighted(1e-6, "energy_uj")
	total := weighted(1, "mem_total_bytes")
	metadata := firstAndAny(1, "open_ops", "close_ops", "getattr_ops", "setattr_ops", "mkdir_ops", "unlink_ops", "rename_ops")
	traffic := func(name, title string, sources ...source) Quantity {
		return Quantity{Quantity: query.Quantity{Metric: name, Title: title, Unit: unitBytesPerSecond}, sources: sources}
	}
	fabric := func(column string) []source { return inEach(weighted(1, column), "infiniband", "slingshot") }
	lustre := func(columns ...string) source { return source{set: "lustre_client", terms: weighted(1, columns...)} }
	gpus := func(weight float64, column string) []source {
		terms := weighted(weight, column)
		return []source{{set: "nvidia_gpu", terms: terms, numbered: true}, {set: "amd_gpu", terms: terms, numbered: true}}
	}
	return []Quantity{
		{Quantity: query.Quantity{Metric: "cpu", Title: "Busy CPUs", Unit: "cpus"}, sources: []source{
			{set: jobset.Jobs.Set, terms: weighted(1e-6, "cpu_us"), own: true},
			{set: "cpu", terms: busy, instances: []string{"all", ""}},
			{set: "cpu", terms: busy, accept: func(instance string) bool { return strings.HasPrefix(instance, "cpu") }},
		}},
		{Quantity: query.Quantity{Metric: "memory", Title: "Memory in use", Unit: unitBytes}, sources: []source{
			{set: jobset.Jobs.Set, terms: weighted(1, "memory_bytes"), own: true},
			{set: "meminfo", terms: slices.Concat(total, weighted(-1, "mem_available_bytes"))},
			{set: "meminfo", terms: slices.Concat(total, weighted(-1, "mem_free_bytes", "buffers_bytes", "cached_bytes"))},
		}},
		traffic("memory_bandwidth", "Memory bandwidth",
			source{set: "memory_bandwidth", terms: weighted(1, "total_bytes")},
			source{set: "memory_bandwidth", terms: weighted(1, "read_bytes", "write_bytes")}),
		{Quantity: query.Quantity{Metric: "power", Title: "Power", Unit: unitWatts}, sources: []source{
			{set: "rapl", terms: energy, instances: []string{"all"}},
			{set: "rapl", terms: energy, accept: isWholeZone},
			{set: "cray_pm", terms: energy, instances: []string{"node"}},
		}},
		{Quantity: query.Quantity{Metric: "gpu", Title: "GPU utilisation", Unit: unitPercent, Intensive: true}, sources: gpus(1, "utilization_pct")},
		{Quantity: query.Quantity{Metric: "gpu_memory", Title: "GPU memory in use", Unit: unitBytes}, sources: gpus(1, "memory_used_bytes")},
		{Quantity: query.Quantity{Metric: "gpu_power", Title: "GPU power", Unit: unitWatts}, sources: gpus(1e-6, "power_uw")},
		traffic("network_rx", "Fabric, received", fabric("rx_bytes")...),
		traffic("network_tx", "Fabric, sent", fabric("tx_bytes")...),
		traffic("lustre", "Lustre reads and writes", lustre("read_bytes", "write_bytes")),
		traffic("lustre_read", "Lustre reads", lustre("read_bytes")),
		traffic("lustre_write", "Lustre writes", lustre("write_bytes")),
		{Quantity: query.Quantity{Metric: "lustre_metadata", Title: "Lustre metadata calls", Unit: "ops_per_second"}, sources: inEach(metadata, "lustre_client")},
		traffic("lustre_servers", "Lustre servers' reads and writes", source{set: lustreJobs, terms: weighted(1, "read_bytes", "write_bytes")}),
		{Quantity: query.Quantity{Metric: "lustre_servers_metadata", Title: "Lustre servers' metadata calls", Unit: "ops_per_second"}, sources: inEach(metadata, lustreJobs)},
		traffic("nfs", "NFS reads and writes", source{set: "nfs", terms: weighted(1, "read_bytes", "write_bytes")}),
		traffic("ethernet", "Ethernet, both ways",
			source{set: "netdev", terms: weighted(1, "rx_bytes", "tx_bytes"), accept: func(name string) bool { return name != "lo" }}),
	}
}

// isWholeZone accepts the RAPL zones that add up to a node: cores lie within their package.
func isWholeZone(zone string) bool {
	_, part, _ := strings.Cut(zone, "/")
	return strings.HasPrefix(zone, "package-") && (part == "" || strings.HasPrefix(part, "dram"))
}

// lustreJobs is sampled on file servers, and counts each job apart.
const lustreJobs = "lustre_jobs"

// parseTarget splits an instance of lustreJobs, such as "scratch-OST000a/4211".
func parseTarget(instance string) (fileSystem, target, job string) {
	target, job, _ = strings.Cut(instance, "/")
	if i := strings.LastIndexByte(target, '-'); i >= 0 {
		return target[:i], target, job
	}
	return target, target, job
}

// ofColumn returns a gauge as it is, or a counter's rate, in a unit without a prefix.
func ofColumn(set string, m metric.Metric) Quantity {
	unit := metric.ParseUnit(m.ImpliedUnit())
	q := Quantity{Quantity: query.Quantity{Metric: set + "." + m.Name, Title: set + " " + m.Name, Help: m.Help, Unit: unit.Base}}
	switch q.Unit {
	case "pct":
		q.Unit, q.Intensive = unitPercent, true
	case "hz", "celsius", "ratio":
		q.Intensive = true
	}
	if m.Kind == metric.Counter {
		q.Title += ", per second"
	}
	if m.Kind == metric.Counter || unit.IsRate {
		q.Unit += "_per_second"
		if q.Unit == "joules_per_second" {
			q.Unit = unitWatts
		}
	}
	// An instance "all" holds the others, which would otherwise count twice.
	terms := weighted(1/unit.PerBase, m.Name)
	q.sources = []source{{set: set, terms: terms, instances: []string{"all", ""}}, {set: set, terms: terms}}
	return q
}

// narrowed returns q for one instance, or q itself if instance is empty.
func (q Quantity) narrowed(instance string) Quantity {
	if instance == "" {
		return q
	}
	sources := q.sources
	q.sources = nil
	for _, s := range sources {
		switch {
		case s.set == lustreJobs:
			q.sources = append(q.sources, source{set: s.set, terms: s.terms, accept: func(name string) bool {
				fileSystem, target, _ := parseTarget(name)
				return instance == fileSystem || instance == target || instance == name
			}})
		case !s.own:
			q.sources = append(q.sources, source{set: s.set, terms: s.terms, instances: []string{instance}})
		}
	}
	return q
}
