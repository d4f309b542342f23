package kernel

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// cpufreqColumns lists, in column order, the files of a CPU that give each
// value for the CPU and for its socket. The first that exists is used.
var cpufreqColumns = [...]struct {
	ofCPU, ofSocket []string
	scale           uint64
}{
	// cpuinfo_cur_freq asks the hardware, which on most drivers interrupts the CPU.
	{[]string{"cpufreq/scaling_cur_freq", "cpufreq/cpuinfo_cur_freq"}, nil, 1000},
	{[]string{"cpufreq/scaling_max_freq"}, nil, 1000},
	{[]string{"thermal_throttle/core_throttle_count"}, []string{"thermal_throttle/package_throttle_count"}, 1},
	{[]string{"thermal_throttle/core_throttle_total_time_ms"}, []string{"thermal_throttle/package_throttle_total_time_ms"}, 1},
}

func cpufreq() source.Definition {
	return source.Definition{
		Name: "cpufreq",
		Help: "CPU frequency and thermal throttling, from /sys/devices/system/cpu. On x86 before Linux 5.19, " +
			"reading a CPU's frequency interrupts that CPU, and may wait 10 ms.",
		Instance:    "each CPU that is online, `cpu0`; and `socket0` for throttling of a whole socket",
		MinInterval: 30 * time.Second,
		Metrics: []metric.Metric{
			source.Gauge("current", "hz", "Frequency: on x86 as measured over the last few milliseconds, elsewhere as last requested"),
			source.Gauge("limit", "hz", "Highest frequency that the governor may ask for"),
			source.Counter("throttle", "events", "Times that the core or socket was slowed for heat; threads of a core repeat it (Intel only)"),
			source.Counter("throttle", "ms", "Time spent so, counted as each spell ends (Intel only)"),
		},
		New: openCPUFreq,
	}
}

func openCPUFreq(env source.Env) (source.Sampler, error) {
	s := &cpufreqSampler{env: env}
	if err := s.Rescan(); len(s.rows) == 0 {
		return nil, cmp.Or(err, source.Absent("no CPU to read in %s has cpufreq or thermal_throttle", env.Path("sys/devices/system/cpu")))
	}
	return s, nil
}

type cpufreqSampler struct {
	env     source.Env
	online  []int
	drivers cpuDrivers
	// schema has only the columns that this host offers, and offered their
	// positions among those declared.
	schema  *metric.Schema
	offered []int
	rows    []cpufreqRow
	denial  source.Denial
}

type cpufreqRow struct {
	instance string
	files    [len(cpufreqColumns)]*source.File
}

// cpuDrivers tells which drivers are loaded.
type cpuDrivers struct{ frequency, thermal bool }

func (s *cpufreqSampler) Rescan() error {
	online, err := s.env.OnlineCPUs()
	if err != nil || len(online) == 0 {
		return source.Classify(err)
	}
	// Looking at every CPU costs as much as a reading, and a driver serves all
	// of them or none. That need not hold in a copy.
	drivers := cpuDrivers{source.Exists(s.env.CPUPath(online[0], "cpufreq")), source.Exists(s.env.CPUPath(online[0], "thermal_throttle"))}
	if s.env.IsLive() && drivers == s.drivers && (slices.Equal(online, s.online) || drivers == cpuDrivers{}) {
		return nil
	}
	s.online, s.drivers = online, drivers
	s.findRows()
	s.chooseColumns()
	return nil
}

func (s *cpufreqSampler) findRows() {
	s.rows = nil
	covered := map[string]bool{}
	for _, cpu := range s.online {
		s.addRow("cpu"+strconv.Itoa(cpu), cpu, false)
	}
	for _, cpu := range s.online {
		if !source.Exists(s.env.CPUPath(cpu, "thermal_throttle")) {
			continue
		}
		if socket, err := s.env.SocketOf(cpu); err == nil && !covered[socket] {
			covered[socket] = s.addRow(socket, cpu, true)
		}
	}
}

func (s *cpufreqSampler) addRow(instance string, cpu int, isSocket bool) (added bool) {
	if !s.env.Filter.Keeps(instance) {
		return false
	}
	row := cpufreqRow{instance: instance}
	for i, column := range cpufreqColumns {
		names := column.ofCPU
		if isSocket {
			names = column.ofSocket
		}
		for _, name := range names {
			if path := s.env.CPUPath(cpu, name); source.Exists(path) {
				row.files[i], added = source.NewFile(path), true
				break
			}
		}
	}
	if added {
		s.rows = append(s.rows, row)
	}
	return added
}

func (s *cpufreqSampler) chooseColumns() {
	schema := &metric.Schema{Set: s.env.Schema.Set}
	var offered []int
	for i, m := range s.env.Schema.Metrics {
		if slices.Contains(s.offered, i) || slices.ContainsFunc(s.rows, func(row cpufreqRow) bool { return row.files[i] != nil }) {
			offered, schema.Metrics = append(offered, i), append(schema.Metrics, m)
		}
	}
	if !slices.Equal(offered, s.offered) {
		s.offered, s.schema = offered, schema
	}
}

func (s *cpufreqSampler) Sample(t *metric.Table) error {
	t.Reset(s.schema)
	var fault error
	for _, row := range s.rows {
		values := t.Add(row.instance)
		for column, i := range s.offered {
			file := row.files[i]
			if file == nil {
				continue
			}
			text, err := file.ReadLine()
			// Each open file would hold a page of kernel memory until the next, distant reading.
			file.Close()
			if err == nil && !source.SetScaled(values, column, text, cpufreqColumns[i].scale) && string(text) != "<unknown>" {
				err = file.Fail(source.ErrMalformed)
			}
			fault = cmp.Or(fault, err)
		}
	}
	return s.denial.Explain(fault)
}

// Close has nothing to release, as no file stays open.
func (s *cpufreqSampler) Close() {}
