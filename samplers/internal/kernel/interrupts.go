package kernel

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const (
	deviceColumn = iota
	systemColumn
	interruptColumns
)

const (
	// maxInterruptSources bounds the rows where a driver's names hide its queues.
	maxInterruptSources = 256
	otherDevices        = "other"
	// The file can have megabytes, so it is streamed. These hold a line for 1,024 CPUs, and for 8,192.
	usualLineBytes, interruptLineBytes = 12 << 10, 96 << 10
)

func interrupts() source.Definition {
	return source.Definition{
		Name: "interrupts",
		Help: "Interrupts, from /proc/interrupts, added up once by CPU and once by source. " +
			"The kernel's time to print that file grows with CPUs times lines.",
		Instance: "a CPU, `cpu0`; a kind of the kernel's own interrupts, `system/LOC`; " +
			"or a device with all its queues, `device/nvme0q`. Past 256 sources, devices go to `device/other`",
		MinInterval: time.Minute,
		Metrics: []metric.Metric{
			source.Counter("device", "events", "Interrupts on numbered lines: devices, and on Arm the timer"),
			source.Counter("system", "events", "Interrupts on named lines: the timer, calls between CPUs, and so on. A few lines overlap, such as NMI and PMI"),
		},
		New: openInterrupts,
	}
}

func openInterrupts(env source.Env) (source.Sampler, error) {
	file, err := source.OpenFile(env.Path("proc/interrupts"))
	if err != nil {
		return nil, err
	}
	return &interruptSampler{env: env, file: file, buf: make([]byte, usualLineBytes), byName: map[string]*interruptRow{}}, nil
}

type interruptSampler struct {
	env  source.Env
	file *source.File
	buf  []byte

	heading []byte
	cpus    []*interruptRow
	sources []*interruptRow
	byName  map[string]*interruptRow

	// Of this reading:
	sawHeading, wellFormed bool
	counts                 []uint64
	name                   []byte
}

type interruptRow struct {
	name string
	kept bool
	sums [interruptColumns]interruptSum
}

// interruptSum adds up counts that are 32 bits each, so that it falls when one
// wraps, and that come and go with their CPUs, so that it can leap as well.
type interruptSum struct {
	total source.RunningTotal
	// Of this reading:
	sum              uint64
	present, unknown bool
}

func (s *interruptSampler) Sample(t *metric.Table) error {
	t.Reset(s.env.Schema)
	s.sawHeading, s.wellFormed = false, true
	for row := range s.rows {
		for i := range row.sums {
			sum := &row.sums[i]
			sum.sum, sum.present, sum.unknown = 0, false, false
		}
	}
	err := s.file.Stream(s.buf, s.parseLines)
	if errors.Is(err, source.ErrLongLine) && len(s.buf) < interruptLineBytes {
		s.buf = make([]byte, interruptLineBytes)
		return s.Sample(t)
	}
	if err != nil {
		return err
	}
	if !s.sawHeading {
		return s.file.Fail(source.ErrMalformed)
	}
	s.sources = slices.DeleteFunc(s.sources, func(row *interruptRow) bool {
		gone := !row.sums[deviceColumn].present && !row.sums[systemColumn].present
		if gone {
			delete(s.byName, row.name)
		}
		return gone
	})
	for row := range s.rows {
		if row.kept {
			values := t.Add(row.name)
			for column := range row.sums {
				if sum := &row.sums[column]; sum.present && !sum.unknown {
					counter, _ := sum.total.Follow(sum.sum, 0)
					values.SetUint(column, counter)
				}
			}
		}
	}
	if !s.wellFormed {
		return s.file.Fail(source.ErrMalformed)
	}
	return nil
}

func (s *interruptSampler) rows(yield func(*interruptRow) bool) {
	for _, list := range [...][]*interruptRow{s.cpus, s.sources} {
		for _, row := range list {
			if !yield(row) {
				return
			}
		}
	}
}

func (s *interruptSampler) parseLines(data []byte) (more bool) {
	if !s.sawHeading {
		var line []byte
		line, data = source.NextLine(data)
		s.sawHeading = len(s.cpus) > 0 && bytes.Equal(line, s.heading) || s.parseHeading(line)
		if !s.sawHeading {
			return false
		}
	}
	for line := range bytes.Lines(data) {
		s.parseCounts(line)
	}
	return true
}

// parseHeading learns the CPUs from "CPU0 CPU1 CPU8".
func (s *interruptSampler) parseHeading(line []byte) bool {
	previous := map[string]*interruptRow{}
	for _, row := range s.cpus {
		previous[row.name] = row
	}
	var cpus []*interruptRow
	taken := map[string]bool{}
	for field := range bytes.FieldsSeq(line) {
		digits, isCPU := bytes.CutPrefix(field, []byte("CPU"))
		name := "cpu" + string(digits)
		if _, isNumber := source.ParseUint(digits); !isCPU || !isNumber || taken[name] {
			return false
		}
		row := previous[name]
		if row == nil {
			row = s.newRow(name)
		}
		cpus, taken[name] = append(cpus, row), true
	}
	if len(cpus) == 0 {
		return false
	}
	// A CPU that comes back brings all its old counts with it.
	if !slices.Equal(cpus, s.cpus) {
		for _, row := range s.sources {
			row.sums[deviceColumn].total.MarkGap()
			row.sums[systemColumn].total.MarkGap()
		}
	}
	s.heading, s.cpus = bytes.Clone(line), cpus
	return true
}

func (s *interruptSampler) newRow(name string) *interruptRow {
	return &interruptRow{name: name, kept: s.env.Filter.Keeps(name)}
}

// parseCounts reads "24: 1 0  IO-APIC 5-edge  timer" or "LOC: 1 0  Local timer interrupts".
func (s *interruptSampler) parseCounts(line []byte) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return
	}
	label, rest, hasLabel := bytes.Cut(line, []byte(":"))
	if !hasLabel {
		s.invalidate(deviceColumn)
		s.invalidate(systemColumn)
		return
	}
	s.counts = s.counts[:0]
	for range s.cpus {
		field, after := source.NextField(rest)
		count, ok := source.ParseUint(field)
		if !ok {
			break
		}
		s.counts, rest = append(s.counts, count), after
	}

	column := systemColumn
	if _, numbered := source.ParseUint(label); numbered {
		column, s.name = deviceColumn, appendDeviceName(append(s.name[:0], "device/"...), rest)
	} else {
		s.name = append(append(s.name[:0], "system/"...), label...)
	}
	sum := &s.sourceRow(column).sums[column]
	sum.present = true
	switch {
	case column == systemColumn && len(s.counts) == 1 && len(rest) == 0:
		// Lines such as ERR have one count for the whole node.
		sum.sum += s.counts[0]
	case len(s.counts) < len(s.cpus):
		sum.unknown = true
		s.invalidate(column)
	default:
		for i, count := range s.counts {
			ofCPU := &s.cpus[i].sums[column]
			ofCPU.sum, ofCPU.present = ofCPU.sum+count, true
			sum.sum += count
		}
	}
}

// invalidate makes a column unknown for all CPUs, whose sums lack a line.
func (s *interruptSampler) invalidate(column int) {
	s.wellFormed = false
	for _, row := range s.cpus {
		row.sums[column].unknown = true
	}
}

// sourceRow returns the row for s.name.
func (s *interruptSampler) sourceRow(column int) *interruptRow {
	row := s.byName[string(s.name)]
	limit := maxInterruptSources
	if column == systemColumn {
		limit *= 2 // these lines come last, and must not be crowded out
	}
	if row == nil && len(s.sources) >= limit {
		s.name = append(s.name[:bytes.IndexByte(s.name, '/')+1], otherDevices...)
		row = s.byName[string(s.name)]
	}
	if row == nil {
		row = s.newRow(string(s.name))
		s.sources, s.byName[row.name] = append(s.sources, row), row
	}
	return row
}

func (s *interruptSampler) Close() { s.file.Close() }

// appendDeviceName appends the name that all queues of a device share, given
// what follows the counts on a numbered line of /proc/interrupts:
// "IR-PCI-MSI 524289-edge      mlx5_comp7@pci:0000:3b:00.0" belongs to
// "mlx5_comp@pci:0000:3b:00.0".
func appendDeviceName(dst, description []byte) []byte {
	// The fields before the handlers vary, and handlers' names may hold a
	// blank, but two blanks always come between the two.
	handlers := bytes.TrimSpace(description)
	if gap := bytes.LastIndex(handlers, []byte("  ")); gap >= 0 {
		handlers = handlers[gap+2:]
	}
	name, _, _ := bytes.Cut(handlers, []byte(", "))
	if len(name) == 0 {
		return append(dst, otherDevices...)
	}
	var address []byte
	if at := bytes.IndexByte(name, '@'); at >= 0 {
		name, address = name[:at], name[at:]
	}
	// The number in "nvme0q7" and "eth0-rx-7" is a queue; that in "eth0" is not.
	const digits = "0123456789"
	stem := bytes.TrimRight(name, digits)
	if bare := bytes.TrimRight(stem, "-_. "); len(bare) > 0 && (len(bare) < len(stem) || bytes.ContainsAny(stem, digits)) {
		name = bare
	}
	return append(append(dst, name...), address...)
}
