package energy

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// The columns of cray_pm and of hwmon.
const (
	sensorEnergy = iota
	sensorPower
	sensorLimit
	sensorTemperature
	sensorLabel
)

func crayPM() source.Definition {
	def := source.Definition{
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
	}
	def.Open = func(env source.Env) (source.Sampler, error) {
		dir, schema := env.Path("sys/cray/pm_counters"), def.Schema()
		return source.OpenGroup(func() (*metric.Schema, []source.Member, error) {
			members, err := scanCray(dir, env.Filter)
			return schema, members, err
		}, "no counters to sample in "+dir)
	}
	return def
}

// crayQuantity is what a file measures. Its name is the domain, then suffix.
type crayQuantity struct {
	suffix string
	column int
	decode source.Decoder
}

func crayQuantities() []crayQuantity {
	micro := source.Times(1e6)
	return []crayQuantity{
		{"_energy", sensorEnergy, inUnit("J", micro)},
		{"_power", sensorPower, inUnit("W", micro)},
		{"_power_cap", sensorLimit, source.ZeroIsUnknown(inUnit("W", micro))},
		{"_temp", sensorTemperature, inUnit("C", decodeFloat)},
	}
}

func scanCray(dir string, filter source.Filter) ([]source.Member, error) {
	files, err := source.EntryNames(dir)
	domains := map[string]source.Member{}
	for _, quantity := range crayQuantities() {
		for _, file := range files {
			// The node's own files have no domain in their names.
			domain, found := strings.CutSuffix("_"+file, quantity.suffix)
			domain = cmp.Or(strings.TrimPrefix(domain, "_"), "node")
			if m := domains[domain]; found && filter.Keeps(domain) {
				m.Instance = domain
				m.Add(quantity.column, quantity.decode, filepath.Join(dir, file))
				domains[domain] = m
			}
		}
	}
	byInstance := func(a, b source.Member) int { return strings.Compare(a.Instance, b.Instance) }
	return slices.SortedFunc(maps.Values(domains), byInstance), err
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
