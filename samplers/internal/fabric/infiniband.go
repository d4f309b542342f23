package fabric

import (
	"bytes"
	"cmp"
	"math"
	"path/filepath"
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

const infinibandDir = "sys/class/infiniband"

func infiniband() source.Definition {
	standard := []metric.Metric{
		portState:         metric.NewGauge("state", "", "1 down, 2 waiting for the subnet manager, 3 armed, 4 active"),
		portPhysicalState: metric.NewGauge("physical_state", "", "1 asleep, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering"),
		portRate:          linkRate("Link rate in each direction; a port that is not active may show any rate"),
		portLinkLayer:     source.Text("link_layer", "InfiniBand, which covers Omni-Path, or Ethernet"),
	}
	for _, c := range portCounters() {
		standard = append(standard, c.metric)
	}
	return infinibandDefaults.define(source.Definition{
		Name: "infiniband",
		Help: "InfiniBand, Omni-Path and RoCE ports, from /sys/class/infiniband. " +
			"A counter that has stopped at its highest value is null.",
		Instance: "the device and port: `mlx5_0/1`",
		Metrics:  standard,
		Extra: "A counter for each file that `hw_counters` selects; " + driverNaming +
			". Those of a whole device are on its first port.",
		// Each standard counter is a query to the device's firmware.
		MinInterval: 100 * time.Millisecond,
	}, saturating(64, 1), scanPorts, "ports", infinibandDir)
}

func scanPorts(env source.Env, driver *selection) ([]source.Member, error) {
	var members []source.Member
	devices, firstErr := source.EntryNames(env.Path(infinibandDir))
	// Include may name single ports, so only Exclude can rule out a device.
	exclusions := source.Filter{Exclude: env.Filter.Exclude}
	for _, device := range devices {
		if !exclusions.Keeps(device) {
			continue
		}
		ports, err := source.EntryNames(env.Path(infinibandDir, device, "ports"))
		firstErr = cmp.Or(firstErr, err)
		for i, port := range ports {
			if env.Filter.Keeps(device + "/" + port) {
				member, err := scanPort(env.Path(infinibandDir, device), port, i == 0, driver)
				members, firstErr = append(members, member), cmp.Or(firstErr, err)
			}
		}
	}
	return members, firstErr
}

func scanPort(deviceDir, port string, isFirst bool, driver *selection) (source.Member, error) {
	m := source.Member{Instance: filepath.Base(deviceDir) + "/" + port}
	dir := filepath.Join(deviceDir, "ports", port)
	// Traffic is read first, so that it is closest to the row's time.
	for i, c := range portCounters() {
		c.addTo(&m, firstPortCounter+i, dir)
	}
	m.Add(portState, numberBefore(":"), filepath.Join(dir, "state"))
	m.Add(portPhysicalState, numberBefore(":"), filepath.Join(dir, "phys_state"))
	m.Add(portRate, source.ZeroIsUnknown(decodeRate), filepath.Join(dir, "rate"))
	if layer, err := source.ReadString(filepath.Join(dir, "link_layer")); err == nil {
		m.AddText(portLinkLayer, layer)
	}
	dirs := []string{filepath.Join(dir, "hw_counters")}
	if isFirst {
		dirs = append(dirs, filepath.Join(deviceDir, "hw_counters"))
	}
	err := driver.addTo(&m, dirs...)
	return m, err
}

// decodeRate reads "400 Gb/sec (4X NDR)" or "2.5 Gb/sec (1X SDR)".
func decodeRate(content []byte) (metric.Value, bool) {
	number, _, found := bytes.Cut(content, []byte(" Gb/sec"))
	gigabits, ok := source.ParseFloat(number)
	rate := math.Round(gigabits * bytesPerGigabit)
	return metric.UintValue(uint64(rate)), found && ok && rate >= 0 && rate < math.MaxInt64
}
