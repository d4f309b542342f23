package perf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const msrSet = "msr"

func msr() source.Definition {
	return source.Definition{
		Name: msrSet,
		Help: "The model-specific registers of x86 CPUs that the configuration lists, from /dev/cpu/N/msr, " +
			"which is opened read-only. Each value read interrupts its CPU.",
		Instance:    "`cpu0` or `socket0`, as a register's `per` says",
		Extra:       "Each of `[[samplers.msr.registers]]` is a column: its `name`, followed by its unit.",
		MinInterval: 10 * time.Second,
		// The quickest counters in common use, those of energy, wrap in a few minutes.
		MaxInterval: time.Minute,
		Options:     func() any { return &msrOptions{} },
		New:         openMSR,
		Lacking:     func(env source.Env) bool { return len(env.Options.(*msrOptions).Registers) == 0 },
	}
}

type msrSampler struct {
	env       source.Env
	registers []register
	columns   []column
	schema    *metric.Schema
	online    []int
	rows      []*msrRow
}

type msrRow struct {
	instance string
	scope    scope
	device   msrDevice
	counters []source.RunningTotal
}

func openMSR(env source.Env) (source.Sampler, error) {
	options := env.Options.(*msrOptions)
	if len(options.Registers) == 0 {
		return nil, source.Absent("no register is configured; add [[samplers.msr.registers]] with name and address")
	}
	s := &msrSampler{env: env, registers: options.Registers, columns: options.columns()}
	s.schema = schemaOf(msrSet, s.columns)
	if err := s.Rescan(); err != nil {
		return nil, err
	}
	var fault error
	for _, row := range s.rows {
		if row.device.err == nil {
			return s, nil
		}
		fault = cmp.Or(fault, row.device.err)
	}
	if errors.Is(fault, fs.ErrNotExist) && env.IsLive() && runtime.GOARCH == "amd64" {
		return nil, source.Blocked(fault, fixMSRDriver)
	}
	return nil, cmp.Or(source.Classify(fault), source.Absent("there is no instance that include and exclude let through"))
}

func (s *msrSampler) Rescan() error {
	online, err := s.env.OnlineCPUs()
	if errors.Is(err, fs.ErrNotExist) {
		online, err = source.ListNumbered(s.env.Path("dev/cpu"), "")
	}
	if err != nil {
		return source.Classify(err)
	}
	if !slices.Equal(online, s.online) {
		rows, err := s.planRows(online)
		if err != nil {
			return err
		}
		s.adopt(rows)
		s.online = online
	}
	for _, row := range s.rows {
		row.device.open()
	}
	return nil
}

// planRows reads each socket through its first CPU.
func (s *msrSampler) planRows(online []int) ([]*msrRow, error) {
	var rows []*msrRow
	for _, per := range []scope{perSocket, perCPU} {
		if !slices.ContainsFunc(s.registers, func(r register) bool { return r.scope() == per }) {
			continue
		}
		covered := map[string]bool{}
		for _, cpu := range online {
			instance := cpuInstance(cpu)
			if per == perSocket {
				var err error
				instance, err = s.env.SocketOf(cpu)
				if err != nil {
					return nil, err
				}
			}
			if !covered[instance] && s.env.Filter.Keeps(instance) {
				covered[instance] = true
				rows = append(rows, &msrRow{
					instance: instance,
					scope:    per,
					device:   msrDevice{path: s.env.Path("dev/cpu", strconv.Itoa(cpu), "msr"), fd: -1, refusals: map[uint32]error{}},
					counters: make([]source.RunningTotal, len(s.registers)),
				})
			}
		}
	}
	return rows, nil
}

func (s *msrSampler) adopt(rows []*msrRow) {
	s.Close()
	for _, row := range rows {
		if i := slices.IndexFunc(s.rows, func(old *msrRow) bool { return old.instance == row.instance }); i >= 0 {
			row.counters = s.rows[i].counters
		}
	}
	s.rows = rows
}

func (s *msrSampler) Sample(t *metric.Table) error {
	t.Reset(s.schema)
	var fault error
	for _, row := range s.rows {
		values := t.Add(row.instance)
		for i := range s.registers {
			r := &s.registers[i]
			if r.scope() != row.scope {
				continue
			}
			whole, err := row.device.read(*r.Address)
			if err != nil {
				fault = cmp.Or(fault, err)
				row.counters[i].MarkGap() // it may wrap twice before the next read
				continue
			}
			value := r.Bits.extract(whole)
			// A counter of 64 bits never wraps: if it falls, it was reset.
			if largest := r.Bits.largest(); r.Kind == metric.Counter && largest < math.MaxUint64 {
				value, _ = row.counters[i].Follow(value, largest+1)
			}
			values.Set(i, s.columns[i].value(value))
		}
	}
	return fault
}

func (s *msrSampler) Close() {
	for _, row := range s.rows {
		row.device.close()
	}
}

const (
	fixMSRDriver = "run modprobe msr, and add msr to /etc/modules-load.d; under systemd, PrivateDevices must be off"
	fixMSRAccess = "grant CAP_SYS_RAWIO and CAP_DAC_READ_SEARCH (systemd: AmbientCapabilities=CAP_SYS_RAWIO CAP_DAC_READ_SEARCH, " +
		"and DeviceAllow=char-cpu/msr r if devices are restricted)"
)

// msrDevice is one CPU's registers, each at the offset that is its address.
type msrDevice struct {
	buf  [8]byte
	path string
	fd   int
	// err is why the device is not open.
	err error
	// refusals saves making the same errors on every tick.
	refusals map[uint32]error
}

// open does nothing if the device is open.
func (d *msrDevice) open() {
	if d.fd >= 0 {
		return
	}
	fd, err := unix.Open(d.path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil {
		d.fd, d.err = fd, nil
		return
	}
	d.err = &fs.PathError{Op: "open", Path: d.path, Err: err}
	if errors.Is(err, fs.ErrPermission) {
		d.err = source.Blocked(d.err, fixMSRAccess)
	}
}

func (d *msrDevice) read(address uint32) (uint64, error) {
	if d.fd < 0 {
		return 0, d.err
	}
	n, err := unix.Pread(d.fd, d.buf[:], int64(address))
	if err == nil && n == len(d.buf) {
		return binary.LittleEndian.Uint64(d.buf[:]), nil
	}
	err = cmp.Or(err, io.ErrUnexpectedEOF)
	if !errors.Is(d.refusals[address], err) {
		hint := ""
		if errors.Is(err, unix.EIO) {
			hint = ", which this CPU may not have"
		}
		d.refusals[address] = fmt.Errorf("%s: register %#x%s: %w", d.path, address, hint, err)
	}
	return 0, d.refusals[address]
}

func (d *msrDevice) close() {
	if d.fd >= 0 {
		unix.Close(d.fd)
		d.fd = -1
	}
}
