package kernel

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const numaDir = "sys/devices/system/node"

// numaLines are the lines of a node's meminfo and numastat that are kept, in
// column order. Those that the set meminfo has too get the same names.
var numaLines = [...]struct{ key, unit, help string }{
	{"MemTotal", "bytes", "Usable memory"},
	{"MemFree", "bytes", "Memory that is not used at all"},
	{"MemUsed", "bytes", "The rest, page cache included"},
	{"Active", "bytes", "Pages used lately"},
	{"Inactive", "bytes", "Pages not used lately, which are reclaimed first"},
	{"Unevictable", "bytes", "Pages that cannot be reclaimed"},
	{"Dirty", "bytes", "Pages waiting to be written"},
	{"FilePages", "bytes", "Page cache, shared memory and tmpfs included"},
	{"AnonPages", "bytes", "Mapped pages with no file behind them"},
	{"Shmem", "bytes", "Shared memory and tmpfs"},
	{"Slab", "bytes", "Caches of kernel objects"},
	{"AnonHugePages", "bytes", "Transparent huge pages with no file behind them"},
	{"HugePages_Total", "hugepages", "Huge pages in the pool"},
	{"HugePages_Free", "hugepages", "Huge pages not yet allocated"},
	{"numa_hit", "events", "Allocations meant for this node, and served by it"},
	{"numa_miss", "events", "Allocations meant for another node, and served by this one"},
	{"numa_foreign", "events", "Allocations meant for this node, and served by another"},
	{"interleave_hit", "events", "Interleaved allocations meant for this node, and served by it"},
	{"local_node", "events", "Allocations served by this node to a task running on it"},
	{"other_node", "events", "Allocations served by this node to a task running on another"},
}

func numa() source.Definition {
	def := source.Definition{
		Name:        "numa",
		Help:        "Memory use and placement on each NUMA node, from meminfo and numastat in /sys/devices/system/node.",
		Instance:    "the NUMA node: `node0`",
		MinInterval: 5 * time.Second,
		NeverBlocks: true,
		New:         openNUMA,
	}
	for _, line := range numaLines {
		declare := source.Gauge
		if line.unit == "events" {
			declare = source.Counter
		}
		def.Metrics = append(def.Metrics, declare(metric.Identifier(strings.TrimPrefix(line.key, "HugePages_")), line.unit, line.help))
	}
	return def
}

func openNUMA(env source.Env) (source.Sampler, error) {
	s := &numaSampler{env: env, instanceFiles: instanceFiles{schema: env.Schema, parse: parseNUMA}}
	if err := s.Rescan(); len(s.instances) == 0 {
		return nil, cmp.Or(err, source.Absent("no NUMA node to read in %s", env.Path(numaDir)))
	}
	return s, nil
}

type numaSampler struct {
	instanceFiles
	env     source.Env
	numbers []int
}

func (s *numaSampler) Rescan() error {
	numbers, err := source.ListNumbered(s.env.Path(numaDir), "node")
	if err != nil || slices.Equal(numbers, s.numbers) {
		return source.Classify(err)
	}
	s.Close()
	s.numbers, s.instances = numbers, nil
	for _, number := range numbers {
		if name := "node" + strconv.Itoa(number); s.env.Filter.Keeps(name) {
			s.add(name, source.NewQuickFile(s.env.Path(numaDir, name, "meminfo")), source.NewQuickFile(s.env.Path(numaDir, name, "numastat")))
		}
	}
	return nil
}

// parseNUMA reads lines such as "Node 0 MemFree: 1024 kB" and "numa_hit 7".
func parseNUMA(data []byte, row *metric.Row) bool {
	ok, found := true, false
	for line := range bytes.Lines(data) {
		key, rest := source.NextField(line)
		if string(key) == "Node" {
			_, rest = source.NextField(rest)
			key, rest, _ = bytes.Cut(bytes.TrimSpace(rest), []byte(":"))
		}
		for column := range numaLines {
			if wanted := &numaLines[column]; wanted.key == string(key) {
				scale := uint64(1)
				if wanted.unit == "bytes" {
					scale = 1024
				}
				value, _ := source.NextField(rest)
				ok, found = source.SetScaled(row, column, value, scale) && ok, true
			}
		}
	}
	return ok && found
}
