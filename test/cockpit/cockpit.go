// Package cockpit gives tests a real job: 32 nodes for 24 hours, at 60 s, from
// ClusterCockpit's archive among the captures.
package cockpit

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
)

// The archive does not describe the job's nodes, so these are assumed.
const (
	CPUs        = 20
	MemoryBytes = 64e9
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

// Load reads the job, or skips the test if there are no captures.
func Load(t testing.TB) *Job {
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
