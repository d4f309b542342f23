package basic

import (
	"bytes"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

func loadavg() source.Definition {
	def := source.Definition{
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
	}
	def.Open = func(env source.Env) (source.Sampler, error) {
		return openFileSampler(env.Path("proc/loadavg"), loadavgParser(def.Schema(), env.Filter))
	}
	return def
}

func loadavgParser(all *metric.Schema, filter source.Filter) parser {
	schema, positions, _ := filter.Select("metric", all)
	return func(data []byte, t *metric.Table) bool {
		t.Reset(schema)
		var fields [6][]byte
		for i := range 4 {
			fields[i], data = source.NextField(data)
		}
		fields[3], fields[4], _ = bytes.Cut(fields[3], []byte("/"))
		fields[5], _ = source.NextField(data)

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
