package fabric

import (
	"bytes"
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// The columns that come before the port counters.
const (
	portState = iota
	portPhysicalState
	portRate
	portLinkLayer
	firstPortCounter
)

func infiniband() source.Definition {
	const name = "infiniband"
	counters, defaults := portCounters(), infinibandDefaults()
	standard := []metric.Metric{
		portState:         code("state", "1 down, 2 waiting for the subnet manager, 3 armed, 4 active"),
		portPhysicalState: code("physical_state", "1 asleep, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering"),
		portRate:          linkRate("Link rate in each direction; a port that is not active may show any rate"),
		portLinkLayer:     source.Text("link_layer", "InfiniBand, which covers Omni-Path, or Ethernet"),
	}
	for _, c := range counters {
		standard = append(standard, c.metric)
	}
	return source.Definition{
		Name: name,
		Help: "InfiniBand, Omni-Path and RoCE ports, from /sys/class/infiniband. " +
			"A counter that has stopped at its highest value is null.",
		Instance: "the device and port: `mlx5_0/1`",
		Metrics:  slices.Concat(standard, defaults.metrics()),
		Extra: "A counter for each file that `hw_counters` selects; " + driverNaming +
			". Those of a whole device are on its first port.",
		Describe: describeDriverCounter,
		// Each standard counter is a query to the device's firmware.
		MinInterval: 100 * time.Millisecond,
		Options:     func() any { return &options{HWCounters: defaults.patterns()} },
		Open: func(env source.Env) (source.Sampler, error) {
			s := &portScanner{
				class:    env.Path("sys/class/infiniband"),
				filter:   env.Filter,
				counters: counters,
				driver: selection{
					columns:  source.NewColumns(name, standard...),
					known:    defaults,
					patterns: env.Options.(*options).HWCounters,
					decode:   saturating(64, 1),
				},
			}
			return source.OpenGroup(s.scan, "no ports to sample in "+s.class)
		},
	}
}

type portScanner struct {
	class    string
	filter   source.Filter
	counters []portCounter
	driver   selection
}

func (s *portScanner) scan() (*metric.Schema, []source.Member, error) {
	var members []source.Member
	devices, firstErr := source.EntryNames(s.class)
	// Include may name single ports, so only Exclude can rule out a device.
	exclusions := source.Filter{Exclude: s.filter.Exclude}
	for _, device := range devices {
		if !exclusions.Keeps(device) {
			continue
		}
		ports, err := source.EntryNames(filepath.Join(s.class, device, "ports"))
		firstErr = cmp.Or(firstErr, err)
		for i, port := range ports {
			if s.filter.Keeps(device + "/" + port) {
				member, err := s.port(device, port, i == 0)
				members, firstErr = append(members, member), cmp.Or(firstErr, err)
			}
		}
	}
	return s.driver.columns.Schema(), members, firstErr
}

func (s *portScanner) port(device, port string, isFirst bool) (source.Member, error) {
	m := source.Member{Instance: device + "/" + port}
	dir := filepath.Join(s.class, device, "ports", port)
	// Traffic is read first, so that it is closest to the row's time.
	for i := range s.counters {
		s.counters[i].addTo(&m, firstPortCounter+i, dir)
	}
	m.Add(portState, numberBefore(":"), filepath.Join(dir, "state"))
	m.Add(portPhysicalState, numberBefore(":"), filepath.Join(dir, "phys_state"))
	m.Add(portRate, source.ZeroIsUnknown(decodeRate), filepath.Join(dir, "rate"))
	if layer, err := source.ReadString(filepath.Join(dir, "link_layer")); err == nil {
		m.AddText(portLinkLayer, layer)
	}
	dirs := []string{filepath.Join(dir, "hw_counters")}
	if isFirst {
		dirs = append(dirs, filepath.Join(s.class, device, "hw_counters"))
	}
	err := s.driver.addTo(&m, dirs...)
	return m, err
}

// decodeRate reads "400 Gb/sec (4X NDR)" or "2.5 Gb/sec (1X SDR)".
func decodeRate(content []byte) (metric.Value, bool) {
	number, _, found := bytes.Cut(content, []byte(" Gb/sec"))
	gigabits, ok := source.ParseFloat(number)
	rate := math.Round(gigabits * bytesPerGigabit)
	return metric.UintValue(uint64(rate)), found && ok && rate >= 0 && rate < math.MaxInt64
}
