package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestLiveNUMA(t *testing.T) {
	expectBetween(t, numa(), func() map[[2]string]float64 {
		found := map[[2]string]float64{}
		for _, zone := range testenv.Must(testenv.Must(procfs.NewDefaultFS()).Zoneinfo()) {
			for name, count := range map[string]*int64{"numa_hit_events": zone.NumaHit, "local_node_events": zone.NumaLocal, "other_node_events": zone.NumaOther} {
				if count != nil {
					found[[2]string{"node" + zone.Node, name}] += float64(*count)
				}
			}
		}
		return found
	})
}

func TestCapturedNUMA(t *testing.T) {
	r := sourcetest.MustSample(t, open(t, numa(), testenv.Capture(t, "node_exporter")))
	r.ExpectInstances("node0", "node1", "node2")
	expected := exporterValues(t)
	for _, node := range r.Instances() {
		for column, line := range numaLines {
			name := line.key
			if line.unit == "events" {
				name += "_total"
			}
			want, listed := expected[fmt.Sprintf("node_memory_numa_%s{node=%q}", name, strings.TrimPrefix(node, "node"))]
			if got, known := r.Value(node, r.Schema.Metrics[column].Name).Float(); !known || !listed || got != want {
				t.Errorf("%s %s is %v, want %v", node, line.key, got, want)
			}
		}
	}
}

func TestNUMANodesComeAndGo(t *testing.T) {
	env := sourcetest.Env(numa(), sourcetest.Tree(t, examples()["numa"]))
	env.Filter.Exclude = []source.Pattern{"node3"}
	s := sourcetest.Open(t, numa(), env)
	sourcetest.MustSample(t, s).Expect("node0", values{"mem_free_bytes": "12288", "numa_hit_events": "7", "mem_total_bytes": ""})

	sourcetest.Write(t, env.Root, values{
		"elsewhere/meminfo":        "Node 12 MemTotal: lots kB\nNode 12 Active(anon): 9 kB\nNode 12 HugePages_Free:     3\n",
		"elsewhere/numastat":       "other_node 5\n",
		numaDir + "/node3/meminfo": "excluded",
		numaDir + "/online":        "3,12\n",
	})
	if err := errors.Join(os.RemoveAll(env.Path(numaDir, "node0")), os.Symlink(env.Path("elsewhere"), env.Path(numaDir, "node12"))); err != nil {
		t.Fatal(err)
	}
	rescan(t, s)
	r := sourcetest.Sample(t, s)
	r.ExpectInstances("node12")
	r.Expect("node12", values{"mem_total_bytes": "", "active_bytes": "", "free_hugepages": "3", "other_node_events": "5"})
	if r.Err == nil {
		t.Error("a bad value was not reported")
	}
}
