package energy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

const crayDir = "sys/cray/pm_counters"

func crayPM() source.Definition {
	return source.Definition{
		Name:     "cray_pm",
		Help:     "Energy and power as an HPE Cray node's controller measures them, from /sys/cray/pm_counters.",
		Instance: "the domain: `node`, which includes all others, `cpu`, `memory`, `accel0`; or a socket, `cpu0`",
		Metrics: []metric.Metric{
			sensorEnergy:      source.Counter("energy", "uj", "Energy used, in steps of one joule"),
			sensorPower:       source.Gauge("power", "uw", "Power at the controller's last scan"),
			sensorLimit:       source.Gauge("power_limit", "uw", "Power cap; null if there is none"),
			sensorTemperature: source.FloatGauge("temperature", "celsius", "Temperature"),
		},
		// The controller updates the files ten times a second.
		MinInterval: 100 * time.Millisecond,
		New:         source.OpenGroup(scanCray, "counters", crayDir),
		Lacking:     source.Without(crayDir),
	}
}

func scanCray(env source.Env) (*metric.Schema, []source.Member, error) {
	files, err := source.EntryNames(env.Path(crayDir))
	domains, micro := map[string]source.Member{}, source.Times(1e6)
	// A file's name is its domain, then the suffix of what it measures.
	for _, quantity := range []struct {
		suffix string
		column int
		decode source.Decoder
	}{
		{"_energy", sensorEnergy, inUnit("J", micro)},
		{"_power", sensorPower, inUnit("W", micro)},
		{"_power_cap", sensorLimit, source.ZeroIsUnknown(inUnit("W", micro))},
		{"_temp", sensorTemperature, inUnit("C", decodeFloat)},
	} {
		for _, file := range files {
			// The node's own files have no domain in their names.
			domain, found := strings.CutSuffix("_"+file, quantity.suffix)
			domain = cmp.Or(strings.TrimPrefix(domain, "_"), "node")
			if m := domains[domain]; found && env.Filter.Keeps(domain) {
				m.Instance = domain
				m.Add(quantity.column, quantity.decode, env.Path(crayDir, file))
				domains[domain] = m
			}
		}
	}
	members := slices.Collect(maps.Values(domains))
	smallsort.Stable(members, func(a, b source.Member) int { return strings.Compare(a.Instance, b.Instance) })
	return env.Schema, members, err
}

// inUnit decodes "1360621494 J", which a timestamp may follow.
func inUnit(want string, decode source.Decoder) source.Decoder {
	return func(content []byte) (metric.Value, bool) {
		number, rest := source.NextField(content)
		unit, _ := source.NextField(rest)
		value, ok := decode(number)
		return value, ok && string(unit) == want
	}
}

func decodeFloat(content []byte) (metric.Value, bool) {
	number, ok := source.ParseFloat(content)
	return metric.FloatValue(number), ok
}
