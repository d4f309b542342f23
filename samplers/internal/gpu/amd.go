package gpu

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const drmDir = "sys/class/drm"

type amdOptions struct {
	// ECC is off by default: each read has the driver collect and clear the
	// hardware's error registers.
	ECC bool `toml:"ecc"`
}

const (
	amdEnergy = firstVendorColumn + iota
	amdHotspotTemperature
)

func amdGPU() source.Definition {
	return source.Definition{
		Name:     "amd_gpu",
		Help:     "AMD GPUs, from /sys/class/drm. Error counts are read only with `ecc = true`.",
		Instance: instanceHelp,
		Metrics: append(commonMetrics(),
			source.Counter("energy", "uj", "Energy used, where the driver publishes it"),
			source.FloatGauge("hotspot_temperature", "celsius", "Temperature of the chip's hottest point; some models give no other"),
		),
		// Most reads are messages to the GPU's power controller.
		MinInterval: time.Second,
		Options:     func() any { return &amdOptions{} },
		New:         source.OpenGroup(scanCards, "AMD GPUs", drmDir),
	}
}

func scanCards(env source.Env) (*metric.Schema, []source.Member, error) {
	entries, err := source.EntryNames(env.Path(drmDir))
	var members []source.Member
	for _, entry := range entries {
		// Connectors, such as card0-DP-1, and render nodes repeat a card.
		if strings.TrimRight(entry, "0123456789") != "card" {
			continue
		}
		device := env.Path(drmDir, entry, "device")
		m := source.Member{Instance: cmp.Or(source.DeviceName(device), entry)}
		if !env.Filter.Keeps(m.Instance) {
			continue
		}
		// Only amdgpu has these files, and not for a partition of a GPU.
		m.Add(utilization, source.Times(1), filepath.Join(device, "gpu_busy_percent"))
		m.Add(memoryUsed, source.Times(1), filepath.Join(device, "mem_info_vram_used"))
		m.Add(memoryTotal, source.Times(1), filepath.Join(device, "mem_info_vram_total"))
		if len(m.Attributes) > 0 {
			addDetails(&m, device, env.Options.(*amdOptions))
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b source.Member) int { return strings.Compare(a.Instance, b.Instance) })
	return env.Schema, members, err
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
	m.Add(power, source.Times(1), in("power1_average"), in("power1_input"))
	m.Add(powerLimit, source.ZeroIsUnknown(source.Times(1)), in("power1_cap"))
	m.Add(amdEnergy, source.Times(1), in("energy1_input"))
	for i, column := range []int{temperature, amdHotspotTemperature, memoryTemperature} {
		m.Add(column, source.Thousandths, in(fmt.Sprintf("temp%d_input", i+1)))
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
