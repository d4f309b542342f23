package energy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const hwmonDir = "sys/class/hwmon"

type hwmonOptions struct {
	// Cores has the sensors of single cores read, which interrupts each core.
	Cores bool `toml:"cores"`
	// Disks has the temperatures of SATA disks read, which can wake them or keep them spinning.
	Disks bool `toml:"disks"`
}

func hwmon() source.Definition {
	return source.Definition{
		Name: "hwmon",
		Help: "Power, energy and temperature sensors, from /sys/class/hwmon. Sensors overlap, so do not add them up. " +
			"A sensor that is faulty or disabled, or gives an error value, is null.",
		Instance: "the chip, its device and the sensor: `coretemp.0/temp1`, `k10temp-0000:00:18.3/temp1`",
		Metrics: []metric.Metric{
			sensorEnergy:      source.Counter("energy", "uj", "Energy used"),
			sensorPower:       source.Gauge("power", "uw", "Power; the sensor's own average if it has no other reading"),
			sensorLimit:       source.Gauge("power_limit", "uw", "Power cap; null if there is none"),
			sensorTemperature: source.FloatGauge("temperature", "celsius", "Temperature"),
			sensorLabel:       source.Text("label", "What the driver or firmware calls the sensor"),
		},
		// A read may be a command to a drive, or go over I2C or IPMI.
		MinInterval: 10 * time.Second,
		Options:     func() any { return &hwmonOptions{} },
		New:         source.OpenGroup(scanChips, "sensors", hwmonDir),
		Lacking:     source.Without(hwmonDir),
	}
}

type chip struct {
	// dir holds the sensors' files.
	dir, device  string
	driver, name string
}

func scanChips(env source.Env) (*metric.Schema, []source.Member, error) {
	entries, firstErr := source.EntryNames(env.Path(hwmonDir))
	slices.SortFunc(entries, source.ShortestFirst)
	var members []source.Member
	count := map[string]int{}
	for _, entry := range entries {
		c := identifyChip(env.Path(hwmonDir, entry))
		count[c.name]++
		if count[c.name] > 1 {
			c.name = fmt.Sprintf("%s-%d", c.name, count[c.name])
		}
		// Asking a disk for its temperature can spin it up, or keep it spinning.
		if c.driver == "drivetemp" && !env.Options.(*hwmonOptions).Disks {
			continue
		}
		files, err := source.EntryNames(c.dir)
		firstErr = cmp.Or(firstErr, err)
		for _, sensor := range sensorNames(files) {
			if m, wanted := c.sensor(env, sensor); wanted {
				members = append(members, m)
			}
		}
	}
	return env.Schema, members, firstErr
}

// identifyChip names a chip by its device, as hwmon numbers change at boot.
func identifyChip(dir string) chip {
	c := chip{dir: dir, device: filepath.Join(dir, "device")}
	// Old drivers keep their files with the device.
	for _, place := range []string{dir, c.device} {
		if driver, _ := source.ReadString(filepath.Join(place, "name")); driver != "" {
			c.dir, c.driver = place, driver
			break
		}
	}
	device := source.DeviceName(c.device)
	switch {
	case device == "":
		c.name = cmp.Or(c.driver, filepath.Base(dir))
	case strings.HasPrefix(device, c.driver):
		c.name = device
	default:
		c.name = c.driver + "-" + device
	}
	return c
}

// sensorNames returns "temp1" for "temp1_input", and so on.
func sensorNames(files []string) []string {
	var sensors []string
	for _, file := range files {
		if sensor, item, _ := strings.Cut(file, "_"); item == "input" || item == "average" {
			sensors = append(sensors, sensor)
		}
	}
	slices.SortFunc(sensors, source.ShortestFirst)
	return slices.Compact(sensors)
}

func (c chip) sensor(env source.Env, sensor string) (m source.Member, wanted bool) {
	m.Instance = c.name + "/" + sensor
	if !env.Filter.Keeps(m.Instance) {
		return m, false
	}
	stem := filepath.Join(c.dir, sensor)
	switch strings.TrimRight(sensor, "0123456789") {
	case "temp":
		m.Add(sensorTemperature, source.Celsius, stem+"_input")
	case "energy":
		m.Add(sensorEnergy, source.Microjoules, stem+"_input")
	case "power":
		m.Add(sensorPower, source.Microwatts, stem+"_input", stem+"_average")
		m.Add(sensorLimit, source.ZeroIsUnknown(source.Microwatts), stem+"_cap")
	default:
		return m, false
	}
	label, err := source.ReadString(stem + "_label")
	if err != nil {
		// ACPI power meters, as on Grace, have their label here.
		label, _ = source.ReadString(stem + "_oem_info")
	}
	// Reading a core's sensor interrupts that core. The labels are those of
	// coretemp and amd_energy.
	isCore := strings.HasPrefix(label, "Core ") && c.driver == "coretemp" || strings.HasPrefix(label, "Ecore")
	if isCore && !env.Options.(*hwmonOptions).Cores {
		return m, false
	}
	m.AddText(sensorLabel, label)
	m.SkipWhile(stem+"_fault", "1")
	m.SkipWhile(stem+"_enable", "0")
	m.SkipWhileSuspended(c.device)
	return m, true
}
