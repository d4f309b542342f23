package cockpit

import (
	"log/slog"
	"math"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/quantity"
	"strobe/store"
)

const interval = time.Minute

func (j *Job) tick(sample int) metric.Time { return j.Start.Add(time.Duration(sample) * interval) }

// conversion turns one of the archive's metrics into a set.
type conversion struct {
	from, instance string
	schema         *metric.Schema
	// scale converts to the first column's unit, or to that per second.
	scale float64
	// size is the second column, if there is one.
	size float64
}

func conversions() []conversion {
	counter := func(name string) metric.Metric { return metric.Metric{Name: name, Kind: metric.Counter} }
	gauge := func(name string) metric.Metric { return metric.Metric{Name: name, Kind: metric.Gauge} }
	set := func(name string, metrics ...metric.Metric) *metric.Schema {
		return &metric.Schema{Set: name, Metrics: metrics}
	}
	return []conversion{
		// The load stands in for busy CPUs.
		{"cpu_load", "all", set("cpu", counter("user_ms"), gauge("online_cpus")), 1e3, CPUs},
		{"mem_used", "", set("meminfo", gauge("mem_available_bytes"), gauge("mem_total_bytes")), 1e9, MemoryBytes},
		{"mem_bw", "socket0", set("memory_bandwidth", counter("total_bytes")), 1e9, 0},
		{"rapl_power", "all", set("rapl", counter("energy_uj")), 1e6, 0},
	}
}

// Fill loads the job and writes it to the store in dir, which it makes if need
// be, as sets cpu, meminfo, memory_bandwidth and rapl. Lost samples stay lost.
func Fill(t testing.TB, dir string) *Job {
	t.Helper()
	job := Load(t)
	writer, err := store.Open(quantity.StoreConfig(dir), slog.New(slog.DiscardHandler))
	testenv.Check(t, err)
	for n, series := range job.Series["cpu_load"] {
		batch := &metric.Batch{First: 1, Last: 1, Final: true, Spans: []metric.Span{{
			Cluster: job.Cluster, Job: job.ID, Node: series.Node, From: job.Start, To: job.End, User: job.User, CPUs: CPUs,
		}}}
		for _, c := range conversions() {
			c.addTables(batch, job, job.Series[c.from][n].Data)
		}
		producer := metric.Producer{Node: series.Node, Cluster: job.Cluster, Epoch: "cockpit", Started: job.Start}
		testenv.Check(t, writer.Append(t.Context(), producer, batch, func(uint64) {}))
	}
	testenv.Check(t, writer.Close(t.Context()))
	return job
}

func (c *conversion) addTables(batch *metric.Batch, job *Job, samples []*float64) {
	var total float64
	previous := 0
	for i, sample := range samples {
		if sample == nil {
			continue
		}
		value := c.size - *sample*c.scale
		if c.schema.Metrics[0].Kind == metric.Counter {
			// A rate is taken to have held since the last sample that arrived.
			total += *sample * c.scale * float64(i-previous) * interval.Seconds()
			value, previous = total, i
		}
		table := metric.Table{Schema: c.schema, Time: job.tick(i), Interval: interval}
		row := table.Add(c.instance)
		row.Job = job.ID
		row.SetUint(0, uint64(math.Round(value)))
		if c.size > 0 {
			row.SetUint(1, uint64(c.size))
		}
		batch.Tables = append(batch.Tables, table)
	}
}
