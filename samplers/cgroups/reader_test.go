package cgroups

import (
	"os"
	"testing"

	"strobe/metric"
	"strobe/samplers/internal/basic"
)

func TestTheSetVmstatSparesReadersItsFile(t *testing.T) {
	tree := newTree(t, map[string]string{"proc/vmstat": "oom_kill 1\nthp_fault_alloc 2\n"})
	fromFile, fromSet := nodeCounts{1, 2, true}, nodeCounts{7, 8, true}
	schema := &metric.Schema{Set: "vmstat"}
	for _, key := range []string{"thp_fault_alloc", "oom_kill"} {
		name, _ := basic.MetricOfKey("vmstat", key)
		schema.Metrics = append(schema.Metrics, metric.NewCounter(name, "events", ""))
	}
	reader := tree.NewReader()
	for _, c := range []struct {
		sampled, read metric.Time
		hasKills      bool
		want          nodeCounts
	}{{10, 10, true, fromSet}, {20, 30, true, fromFile}, {40, 0, true, fromFile}, {50, 50, false, fromFile}} {
		table := metric.Table{Time: c.sampled}
		table.Reset(schema)
		row := table.Add("")
		row.SetUint(0, 8)
		if c.hasKills {
			row.SetUint(1, 7)
		}
		tree.Observe(&table)
		reader.BeginTick(c.read)
		if got := reader.node(); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestResidentBytesAreTheSecondNumberOfStatm(t *testing.T) {
	tree := newTree(t, map[string]string{"proc/2/statm": "900 30 20 1 0 10 0\n"})
	if there, gone := tree.ResidentBytes(2), tree.ResidentBytes(3); there != 30*uint64(os.Getpagesize()) || gone != 0 {
		t.Errorf("got %d and %d", there, gone)
	}
}
