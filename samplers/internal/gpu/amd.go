package gpu

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const drmDir = "sys/class/drm"

type amdOptions struct {
	// ECC has the counts of memory errors read. Each read makes the driver collect and clear the hardware's error registers.
	ECC bool `toml:"ecc"`
}

const (
	amdEnergy = firstVendorColumn + iota
	amdHotspotTemperature
	amdSecondDie
	amdThrottle
	amdPCIeWidth
	amdPCIeGeneration
	amdPCIeReplays
	amdXGMIReceived
	amdXGMISent
	amdXGMIUp
	amdXGMIDown
	amdLost
)

func amdGPU() source.Definition {
	return source.Definition{
		Name:     "amd_gpu",
		Help:     "AMD GPUs, from /sys/class/drm and each one's `gpu_metrics`. Error counts are read only with `ecc = true`.",
		Instance: instanceHelp,
		Metrics: append(commonMetrics(),
			source.Counter("energy", "uj", "Energy used: the GPU's own count on MI200 and later, and otherwise its power, added up"),
			source.FloatGauge("hotspot_temperature", "celsius", "Temperature of the chip's hottest point; some models give no other"),
			source.Gauge("second_die", "state", "1 on the second die of an MI250, whose power and energy are null because the first die has those of the board"),
			source.Gauge("throttle_reasons", "mask", "What lowers the clocks, in the bits of `nvidia_gpu`: 4 a limit of power or current, 8 the board's signal (PROCHOT), 32 heat"),
			source.Gauge("pcie_width", "lanes", "Width of the PCIe link"),
			source.Gauge("pcie_generation", "value", "Generation of the PCIe link, which an idle GPU may lower"),
			source.Counter("pcie_replay", "errors", "PCIe packets that had to be sent again; MI300 and later"),
			source.Counter("xgmi_rx", "bytes", "Data read over all XGMI (Infinity Fabric) links; MI300 and later"),
			source.Counter("xgmi_tx", "bytes", "Data written over them"),
			source.Gauge("xgmi_up", "links", "XGMI links that are active"),
			source.Gauge("xgmi_down", "links", "XGMI links that are not"),
			source.Gauge("lost", "state", "0 if the GPU answers, and 2 if a read has hung for 10 seconds"),
		),
		// Most reads are messages to the GPU's power controller.
		MinInterval: time.Second,
		Options:     func() any { return &amdOptions{} },
		New:         openAMD,
		Lacking:     source.WithoutModule("amdgpu"),
	}
}

// findCards returns the device directories of the cards that are not excluded, by instance.
func findCards(env source.Env) (map[string]string, error) {
	entries, err := source.EntryNames(env.Path(drmDir))
	devices := map[string]string{}
	for _, entry := range entries {
		// Connectors, such as card0-DP-1, and render nodes repeat a card.
		if strings.TrimRight(entry, "0123456789") != "card" {
			continue
		}
		device := env.Path(drmDir, entry, "device")
		if instance := cmp.Or(source.DeviceName(device), entry); env.Filter.Keeps(instance) {
			devices[instance] = device
		}
	}
	return devices, err
}

// scanCard finds the files of one card that hold one value each.
func scanCard(instance, device string) source.Scan {
	return func(env source.Env) (*metric.Schema, []source.Member, error) {
		m := source.Member{Instance: instance}
		// Only amdgpu has these files, and not for a partition of a GPU.
		m.Add(utilization, source.Times(1), filepath.Join(device, "gpu_busy_percent"))
		m.Add(memoryUsed, source.Times(1), filepath.Join(device, "mem_info_vram_used"))
		m.Add(memoryTotal, source.Times(1), filepath.Join(device, "mem_info_vram_total"))
		if len(m.Attributes) == 0 {
			return env.Schema, nil, nil
		}
		addDetails(&m, device, env.Options.(*amdOptions))
		return env.Schema, []source.Member{m}, nil
	}
}

func addDetails(m *source.Member, device string, options *amdOptions) {
	m.Add(memoryBusy, source.Times(1), filepath.Join(device, "mem_busy_percent"))
	chips, _ := source.EntryNames(filepath.Join(device, "hwmon")) // a virtual function has none
	if len(chips) > 0 {
		addSensors(m, filepath.Join(device, "hwmon", chips[0]))
	}
	if options.ECC {
		counts := filepath.Join(device, "ras/umc_err_count")
		if m.Add(eccCorrected, errorCount("ce:"), counts) {
			m.Attributes[len(m.Attributes)-1].Whole = true
			m.Add(eccUncorrected, errorCount("ue:"), counts) // the first line
		}
	}
	id, _ := source.ReadString(filepath.Join(device, "unique_id"))
	m.AddText(uuid, id)
	name, _ := source.ReadString(filepath.Join(device, "product_name"))
	m.AddText(model, name)
	m.SkipWhileSuspended(device)
}

// addSensors goes by number, which amdgpu keeps the same on every model.
func addSensors(m *source.Member, dir string) {
	in := func(file string) string { return filepath.Join(dir, file) }
	m.Add(power, source.Microwatts, in("power1_average"), in("power1_input"))
	m.Add(powerLimit, source.Microwatts, in("power1_cap"))
	for i, column := range []int{temperature, amdHotspotTemperature, memoryTemperature} {
		m.Add(column, source.Celsius, in(fmt.Sprintf("temp%d_input", i+1)))
	}
	m.Add(coreClock, source.Times(1), in("freq1_input"))
	m.Add(memoryClock, source.Times(1), in("freq2_input"))
}

// errorCount decodes one line of "ue: 0\nce: 2\n".
func errorCount(key string) source.Decoder {
	marker := []byte(key)
	return func(content []byte) (metric.Value, bool) {
		_, rest, _ := bytes.Cut(content, marker)
		field, _ := source.NextField(rest)
		count, ok := source.ParseUint(field)
		return metric.UintValue(count), ok
	}
}
