package score

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"math"
	"slices"
	"testing"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/store"
	"strobe/test/cockpit"
)

// The archive's averages are of the samples that arrived, 91% of all. Strobe
// weighs by time, so the two differ a little.
func TestARealJobAgreesWithItsArchive(t *testing.T) {
	dir := t.TempDir()
	archived := cockpit.Fill(t, dir)
	reader, err := store.OpenReader(dir)
	if err != nil {
		t.Fatal(err)
	}
	run, err := reader.Run(t.Context(), archived.ID)
	if err != nil {
		t.Fatal(err)
	}
	report := compute(t, reader, run.Job, Config{MemoryBandwidth: 75e9})
	within := func(what string, got, want, tolerance float64) {
		t.Helper()
		if !(math.Abs(got-want) <= tolerance*want) {
			t.Errorf("%s is %g, and in the archive %g", what, got, want)
		}
	}
	for _, c := range []struct {
		resource, metric string
		unit             float64
	}{{"cpu", "cpu_load", 1}, {"memory", "mem_used", 1e9}, {"memory_bandwidth", "mem_bw", 1e9}, {"power", "rapl_power", 1}} {
		r, stored := find(t, report, c.resource), archived.Statistics[c.metric]
		var means []float64
		var arrived, due float64
		for _, series := range archived.Series[c.metric] {
			means = append(means, series.Statistics.Avg)
			arrived += float64(len(calc.Filter(series.Data[1:], func(sample *float64) bool { return sample != nil })))
			due += float64(len(series.Data) - 1)
		}
		if c.resource == "cpu" {
			// The archive's highest loads are first samples, which tell of the job before.
			stored.Max = 0
			for _, series := range archived.Series[c.metric] {
				for _, sample := range series.Data[1:] {
					stored.Max = math.Max(stored.Max, *cmp.Or(sample, new(0.0)))
				}
			}
		}
		within(c.resource+" usage", orNull(r.UsageValue)/c.unit, stored.Avg, 0.003)
		within(c.resource+" peak", orNull(r.PeakValue)/c.unit, stored.Max, 1e-6)
		within(c.resource+" sigma", orNull(r.SigmaPct), naiveSigma(means), 0.05)
		within(c.resource+" coverage", orNull(r.CoveragePct), 100*arrived/due, 1e-6)
	}
	within("energy", orNull(report.EnergyJoules), archived.Statistics["rapl_power"].Avg*32*report.DurationSeconds, 0.003)
	// Its memory is a sawtooth, which must not pass for growth.
	if kinds := report.Digest().Findings; !slices.Equal(kinds, []string{"memory_bandwidth_bound"}) {
		t.Errorf("the findings are %v", report.Findings)
	}
	if len(report.Groups) != 1 || len(report.Groups[0].Nodes) != 32 {
		t.Errorf("the groups are %v", report.Groups)
	}

	t.Run("from the store's roll-ups", func(t *testing.T) {
		if err := store.Compact(t.Context(), dir, quantity.Sums, slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
		reader, err := store.OpenReader(dir)
		if err != nil {
			t.Fatal(err)
		}
		rolled := compute(t, coarsely{reader}, run.Job, Config{MemoryBandwidth: 75e9})
		for _, raw := range report.Resources {
			r := find(t, rolled, raw.Name)
			expect(t, r, want{"reduced": 1, "resolution_seconds": 600})
			if math.Abs(*r.UsageValue / *raw.UsageValue - 1) > 0.005 || *r.CoveragePct < *raw.CoveragePct {
				t.Errorf("%s has a usage of %g at %g%% coverage, and from raw rows %g", r.Name, *r.UsageValue, *r.CoveragePct, *raw.UsageValue)
			}
		}
		expect(t, find(t, rolled, "power"), want{"peak_value": *find(t, report, "power").PeakValue})
	})
}

// coarsely reads a store as if only its 10-minute roll-ups were left.
type coarsely struct{ *store.Reader }

func (c coarsely) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	q.Resolution = 10 * time.Minute
	return c.Reader.Scan(ctx, q)
}
