package kernel

import (
	"math"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const pressureExample = "some avg10=0.18 avg60=0.34 avg300=0.10 total=159886802\nfull avg10=0.17 avg60=0.33 avg300=0.09 total=159229614\n"

func pressureByProcfs(root string, averages bool) map[[2]string]float64 {
	found := map[[2]string]float64{}
	for _, resource := range []string{"cpu", "memory", "io"} {
		stats := testenv.Must(testenv.Must(procfs.NewFS(root + "/proc")).PSIStatsForResource(resource))
		for kind, line := range map[string]*procfs.PSILine{"some": stats.Some, "full": stats.Full} {
			if resource == "cpu" && kind == "full" {
				continue
			}
			found[[2]string{resource, kind + "_us"}] = float64(line.Total)
			for name, value := range map[string]float64{"avg10": line.Avg10, "avg60": line.Avg60, "avg300": line.Avg300} {
				if averages {
					found[[2]string{resource, kind + "_" + name + "_pct"}] = value
				}
			}
		}
	}
	return found
}

func TestLivePressure(t *testing.T) {
	expectBetween(t, pressure(), func() map[[2]string]float64 { return pressureByProcfs("/", false) })
}

func TestCapturedPressure(t *testing.T) {
	for _, capture := range []string{"procfs", "node_exporter"} {
		root := testenv.Capture(t, capture)
		r := sourcetest.MustSample(t, open(t, pressure(), root))
		for key, want := range pressureByProcfs(root, true) {
			if got, known := r.Value(key[0], key[1]).Float(); !known || got != want {
				t.Errorf("%s: %v is %v, want %v", capture, key, got, want)
			}
		}
		r.Expect("cpu", values{"full_us": "", "full_avg10_pct": ""})
	}

	r := sourcetest.MustSample(t, open(t, pressure(), testenv.Capture(t, "node_exporter")))
	r.ExpectInstances("cpu", "memory", "io", "irq")
	for series, want := range exporterValues(t) {
		if rest, found := strings.CutPrefix(series, "node_pressure_"); found {
			words := strings.Split(rest, "_")
			got, known := r.Value(words[0], values{"waiting": "some_us", "stalled": "full_us"}[words[1]]).Float()
			if !known || got != math.Round(want*1e6) {
				t.Errorf("%s is %v µs, want %v s", series, got, want)
			}
		}
	}
}

func TestABadPressureFieldCostsOnlyItself(t *testing.T) {
	env := sourcetest.Env(pressure(), sourcetest.Tree(t, values{
		"proc/pressure/cpu":    "excluded",
		"proc/pressure/memory": strings.Replace(pressureExample, "0.34", "NaN", 1),
		"proc/pressure/io":     pressureExample,
	}))
	env.Filter.Exclude = []source.Pattern{"cpu"}
	r := sourcetest.Sample(t, sourcetest.Open(t, pressure(), env))
	if r.Err == nil || !strings.Contains(r.Err.Error(), "pressure/memory") {
		t.Errorf("error %v", r.Err)
	}
	r.ExpectInstances("memory", "io")
	r.Expect("memory", values{"some_avg60_pct": "", "some_us": "159886802", "full_avg60_pct": "0.33"})
	r.Expect("io", values{"some_avg60_pct": "0.34"})
}
