package analyze

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"strobe/internal/units"
	"strobe/metric/appset"
)

// activity is a metric in which a period means something to a user.
type activity struct {
	set, metric string
	// what is the subject of a sentence. If named is set, the instance ends it.
	what  string
	named bool
	// least is what it must vary by, per node, to be more than the system's own pulse.
	least float64
	// writes marks those whose bursts may be checkpoints.
	writes bool
}

// activities lists a job's own measures before the node's, which stand in for them.
func activities() []activity {
	const megabyte = 1e6
	return []activity{
		{set: "lustre_client", metric: "write_bytes", what: "writing to ", named: true, least: megabyte, writes: true},
		{set: "lustre_client", metric: "read_bytes", what: "reading from ", named: true, least: megabyte},
		{set: "nfs", metric: "write_bytes", what: "writing to ", named: true, least: megabyte, writes: true},
		{set: "nfs", metric: "read_bytes", what: "reading from ", named: true, least: megabyte},
		{set: "diskstats", metric: "write_bytes", what: "writing to local disks", least: megabyte, writes: true},
		{set: "diskstats", metric: "read_bytes", what: "reading from local disks", least: megabyte},
		{set: "job", metric: "cpu_us", what: "CPU use", least: 0.1e6},
		{set: "cpu", metric: "user_ms", what: "CPU use", least: 0.25e3},
		{set: "job", metric: "memory_bytes", what: "memory use", least: 16 * megabyte},
		{set: "infiniband", metric: "tx_bytes", what: "fabric traffic", least: megabyte},
		{set: "slingshot", metric: "tx_bytes", what: "fabric traffic", least: megabyte},
		{set: "netdev", metric: "tx_bytes", what: "network traffic", least: megabyte},
		{set: "memory_bandwidth", metric: "total_bytes", what: "memory traffic", least: 100 * megabyte},
		{set: "rapl", metric: "energy_uj", what: "power", least: 5e6},
		{set: "nvidia_gpu", metric: "utilization_pct", what: "GPU use", least: 5},
		{set: "amd_gpu", metric: "utilization_pct", what: "GPU use", least: 5},
	}
}

func (r *reader) periods(ctx context.Context, result *Result) error {
	covered := map[string]bool{}
	for _, a := range activities() {
		if covered[a.what] && !a.named {
			continue
		}
		group := together
		if a.named {
			group = apart
		}
		signals, err := r.read(ctx, a.set, []string{a.metric}, group)
		if err != nil {
			return err
		}
		covered[a.what] = r.found
		for _, key := range sorted(signals) {
			if spread(signals[key]) >= a.least {
				r.addPeriod(result, key, signals[key], a.what+key.instance, a.writes)
			}
		}
	}
	signals, err := r.read(ctx, appset.Schema.Set, nil, acrossRanks)
	for _, key := range sorted(signals) {
		if key.metric == mainColumn(signals, key.instance) {
			r.addPeriod(result, key, signals[key], key.instance, false)
		}
	}
	return err
}

func sorted(signals map[name][]float64) []name {
	return slices.SortedFunc(maps.Keys(signals), func(a, b name) int { return cmp.Compare(a.instance, b.instance) })
}

// spread passes over what is unknown.
func spread(values []float64) float64 {
	known := sortedKnown(values)
	return known[len(known)-1] - known[0]
}

func (r *reader) addPeriod(result *Result, key name, values []float64, what string, writes bool) {
	bins, strength, values := findPeriodDespiteOutliers(values)
	if bins == 0 {
		return
	}
	share, rises := episodes(detrend(values))
	p := Period{
		Subject: Subject{key.set, key.instance, key.metric}, Seconds: bins * r.grid.step.Seconds(), Strength: strength,
		SharePct: 100 * share, AtMost: share*bins < 2, Rises: rises,
	}
	verb, bound := "dips", ""
	if rises {
		verb = "rises"
	}
	if p.AtMost {
		p.SharePct, bound = 100*min(0.5, max(share, 2/bins)), "at most "
	}
	p.Message = fmt.Sprintf("%s %s every %s, for %s%s%% of the time", what, verb, units.FormatSeconds(p.Seconds), bound, strconv.FormatFloat(p.SharePct, 'g', 2, 64))
	if writes && rises {
		p.Message += ", as for a checkpoint"
	}
	result.Periods = append(result.Periods, p)
}
