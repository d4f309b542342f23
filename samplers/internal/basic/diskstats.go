package basic

import (
	"cmp"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// sectorBytes is the kernel's unit of accounting, whatever the device's own.
const sectorBytes = 512

func diskstats() source.Definition {
	return source.Definition{
		Name: "diskstats",
		Help: "Block devices and partitions, from /proc/diskstats. Discards need Linux 4.18 and flushes 5.5. " +
			"The kernel prints times as 32 bits of milliseconds; their wrap shows as a reset.",
		Instance:    "the device: `sda`, `nvme0n1p1`",
		NeverBlocks: true,
		Metrics: []metric.Metric{
			source.Counter("read", "ops", "Reads completed"),
			source.Counter("read_merged", "ops", "Reads merged into an adjacent one"),
			source.Counter("read", "bytes", "Bytes read"),
			source.Counter("read_time", "us", "Time spent on reads, summed over requests"),
			source.Counter("write", "ops", "Writes completed"),
			source.Counter("write_merged", "ops", "Writes merged into an adjacent one"),
			source.Counter("write", "bytes", "Bytes written"),
			source.Counter("write_time", "us", "Time spent on writes, summed over requests"),
			source.Gauge("in_flight", "ops", "Requests in progress"),
			source.Counter("busy", "ms", "Time with at least one request in progress"),
			source.Counter("weighted_busy", "ms", "Busy time multiplied by the number of requests in progress"),
			source.Counter("discard", "ops", "Discards completed"),
			source.Counter("discard_merged", "ops", "Discards merged into an adjacent one"),
			source.Counter("discard", "bytes", "Bytes discarded"),
			source.Counter("discard_time", "us", "Time spent on discards, summed over requests"),
			source.Counter("flush", "ops", "Cache flushes completed"),
			source.Counter("flush_time", "us", "Time spent on cache flushes"),
		},
		// A disk and all its partitions are one record, so a read of any length may stop short of the end.
		New: fromFile(source.OpenQuickFile, "proc/diskstats", diskstatsParser),
	}
}

func diskstatsParser(schema *metric.Schema, filter source.Filter) source.Parser {
	scaleOf := map[string]uint64{"bytes": sectorBytes, "us": source.MicrosPerMilli}
	var scales []uint64
	for _, m := range schema.Metrics {
		scales = append(scales, cmp.Or(scaleOf[m.Unit], 1))
	}
	return func(data []byte, t *metric.Table) bool {
		t.Reset(schema)
		ok := true // a diskless node's file is empty
		for len(data) > 0 {
			var line []byte
			line, data = source.NextLine(data)
			major, line := source.NextField(line)
			minor, line := source.NextField(line)
			name, fields := source.NextField(line)
			if !isNumber(major) || !isNumber(minor) || len(name) == 0 {
				ok = ok && len(major) == 0
				continue
			}
			if !filter.KeepsBytes(name) {
				continue
			}
			const oldestKernelFields = 11
			row := t.AddBytes(name)
			count, good := source.SetFields(row, fields, scales)
			if count < oldestKernelFields {
				// Shorter lines have other meanings for their columns.
				good = false
				clear(row.Known)
			}
			ok = ok && good
		}
		return ok
	}
}
