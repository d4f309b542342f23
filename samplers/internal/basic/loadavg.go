package basic

import (
	"bytes"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

func loadavg() source.Definition {
	return source.Definition{
		Name:        "loadavg",
		Help:        "Load averages and task counts, from /proc/loadavg.",
		NeverBlocks: true,
		Metrics: []metric.Metric{
			source.FloatGauge("load1", "tasks", "Threads runnable or in uninterruptible sleep, averaged over 1 minute"),
			source.FloatGauge("load5", "tasks", "Threads runnable or in uninterruptible sleep, averaged over 5 minutes"),
			source.FloatGauge("load15", "tasks", "Threads runnable or in uninterruptible sleep, averaged over 15 minutes"),
			source.Gauge("runnable", "tasks", "Threads running or ready to run"),
			source.Gauge("total", "tasks", "Threads that exist"),
			source.Gauge("last", "pid", "The process ID given out last"),
		},
		New: fromFile(source.OpenTableFile, "proc/loadavg", loadavgParser),
	}
}

func loadavgParser(all *metric.Schema, filter source.Filter) source.Parser {
	schema, positions, _ := filter.Select("metric", all)
	return func(data []byte, t *metric.Table) bool {
		t.Reset(schema)
		var fields [6][]byte
		source.SplitFields(fields[:5], data)
		fields[5] = fields[4]
		fields[3], fields[4], _ = bytes.Cut(fields[3], []byte("/")) // runnable/total

		row, ok := t.Add(""), true
		for column, i := range positions {
			if schema.Metrics[column].Type != metric.Float {
				ok = source.SetScaled(row, column, fields[i], 1) && ok
			} else if load, good := source.ParseFloat(fields[i]); good {
				row.Set(column, metric.FloatValue(load))
			} else {
				ok = false
			}
		}
		return ok
	}
}
