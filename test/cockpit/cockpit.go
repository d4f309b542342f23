// Package cockpit gives tests a real job: 32 nodes for 24 hours, at 60 s, from
// ClusterCockpit's archive among the captures.
package cockpit

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"log/slog"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/quantity"
	"strobe/store"
)

// The archive does not describe the job's nodes, so these are assumed.
const (
	cpus        = 20
	memoryBytes = 64e9
)

// Statistics are those that the archive stores with its data, in its units:
// a load, GB, GB/s or W.
type Statistics struct{ Avg, Min, Max float64 }

// Series is one metric of one node. A sample that was lost is nil.
type Series struct {
	Node       string `json:"hostname"`
	Statistics Statistics
	Data       []*float64
}

// Job is the archived job. Its maps are by the archive's names of metrics:
// cpu_load, mem_used, mem_bw and rapl_power.
type Job struct {
	ID, Cluster, User string
	Start, End        metric.Time
	Statistics        map[string]Statistics
	Series            map[string][]Series
}

// load reads the job, or skips the test if there are no captures.
func load(t testing.TB) *Job {
	t.Helper()
	var meta struct {
		JobID         int
		Cluster, User string
		StartTime     int64
		Statistics    map[string]Statistics
	}
	var data map[string]struct{ Node struct{ Series []Series } }
	decode(t, "meta.json", &meta)
	decode(t, "data.json.gz", &data)
	job := &Job{
		ID: strconv.Itoa(meta.JobID), Cluster: meta.Cluster, User: meta.User,
		Start:      metric.Time(meta.StartTime * 1e6).Truncate(interval),
		Statistics: meta.Statistics, Series: map[string][]Series{},
	}
	for name, scopes := range data {
		job.Series[name] = scopes.Node.Series
	}
	job.End = job.tick(len(job.Series["cpu_load"][0].Data) - 1)
	return job
}

func decode(t testing.TB, name string, into any) {
	t.Helper()
	file, err := os.Open(testenv.Capture(t, "jobs-clustercockpit", name))
	testenv.Check(t, err)
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		text, err = gzip.NewReader(file)
		testenv.Check(t, err)
	}
	if err := json.NewDecoder(text).Decode(into); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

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

var conversions = []conversion{
	// The load stands in for busy CPUs.
	{"cpu_load", "all", rowtext.Schema("cpu", "+user_ms", "online_cpus"), 1e3, cpus},
	{"mem_used", "", rowtext.Schema("meminfo", "mem_available_bytes", "mem_total_bytes"), 1e9, memoryBytes},
	{"mem_bw", "socket0", rowtext.Schema("memory_bandwidth", "+total_bytes"), 1e9, 0},
	{"rapl_power", "all", rowtext.Schema("rapl", "+energy_uj"), 1e6, 0},
}

// Fill loads the job and writes it to the store in dir, which it makes if need
// be, as sets cpu, meminfo, memory_bandwidth and rapl. Lost samples stay lost.
func Fill(t testing.TB, dir string) *Job {
	t.Helper()
	job := load(t)
	writer, err := store.Open(quantity.StoreConfig(dir), slog.New(slog.DiscardHandler))
	testenv.Check(t, err)
	for n, series := range job.Series["cpu_load"] {
		batch := &metric.Batch{First: 1, Last: 1, Final: true, Spans: []metric.Span{{
			Cluster: job.Cluster, Job: job.ID, Node: series.Node, From: job.Start, To: job.End, User: job.User, CPUs: cpus,
		}}}
		for _, c := range conversions {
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
