package score

import (
	"testing"

	"strobe/metric"
	"strobe/score/internal/measure"
)

func TestCoresAreNotSoughtInAStoreThatHasNone(t *testing.T) {
	for column, want := range map[string]int{"physical_cores": 1, "sockets": 0} {
		source := sourceOf(rowsOf("host", "", columns{"online_cpus": {8}, column: {4}}).on("n1").at(-60))
		job := measure.Job{Source: source, Nodes: []string{"n1"}, Part: &metric.Job{Start: at(0), End: at(60)}}
		if err := job.FindCores(t.Context()); err != nil || source.scansOfTheSet["host"] != want {
			t.Errorf("with %s, there are %d scans, and %v", column, source.scansOfTheSet["host"], err)
		}
	}
}
