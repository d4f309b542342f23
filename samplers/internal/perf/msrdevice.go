package perf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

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
