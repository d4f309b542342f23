package samplers

import (
	"os/exec"
	"strings"
	"testing"

	"strobe/internal/prom"
	"strobe/internal/testenv"
	"strobe/metric"
)

func TestPromtoolAcceptsEveryDeclaredMetric(t *testing.T) {
	ones := map[metric.Type]metric.Value{
		metric.Uint: metric.UintValue(1), metric.Int: metric.IntValue(1), metric.Float: metric.FloatValue(1), metric.Text: metric.TextValue("1"),
	}
	latest := prom.NewLatest(prom.DefaultConfig())
	for _, def := range definitions() {
		table := &metric.Table{Schema: def.Schema()}
		row := table.Add("i")
		for i, m := range def.Metrics {
			row.Set(i, ones[m.Type])
		}
		latest.Observe("n1", table)
	}
	var text strings.Builder
	if err := latest.Write(&text, true); err != nil {
		t.Fatal(err)
	}
	check := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	check.Stdin = strings.NewReader(text.String())
	families := strings.Count(text.String(), "# TYPE")
	if output, err := check.CombinedOutput(); err != nil || strings.Contains(text.String(), "_again") || families < 500 {
		t.Errorf("%v, for %d families:\n%s", err, families, output)
	}
}
