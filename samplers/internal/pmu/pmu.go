// Package pmu reads how sysfs describes a performance monitoring unit, and
// turns events written as perf(1) writes them into the numbers that
// perf_event_open(2) takes. It opens no event itself.
package pmu

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"strobe/internal/disk"
	"strobe/samplers/internal/source"
)

// Dir holds a directory for each PMU, relative to the root.
const Dir = "sys/bus/event_source/devices"

// PMU is one performance monitoring unit.
type PMU struct {
	Name string
	Type uint32
	// Shared PMUs each serve many CPUs, and name one of them for each socket or
	// die. Opening an event on any more would count it again.
	Shared bool
	// CPUs are those on which events are opened.
	CPUs []int

	dir string
}

// Load reads a PMU's type and CPUs. One that lists none counts on all that are online.
func Load(env source.Env, name string, online []int) (*PMU, error) {
	p := &PMU{Name: name, dir: env.Path(Dir, name)}
	text, err := source.ReadString(filepath.Join(p.dir, "type"))
	if err != nil {
		return nil, err
	}
	number, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%s: %.40q is not a PMU type", filepath.Join(p.dir, "type"), text)
	}
	p.Type = uint32(number)

	p.CPUs, err = source.ReadCPUList(filepath.Join(p.dir, "cpumask"))
	p.Shared = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		// Where cores are of several kinds, each kind has a PMU that lists them.
		p.CPUs, err = source.ReadCPUList(filepath.Join(p.dir, "cpus"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		p.CPUs, err = online, nil
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// readOptional returns the content of a file, or "" if there is none.
func (p *PMU) readOptional(dir, name string) (string, error) {
	text, err := source.ReadString(filepath.Join(p.dir, dir, name))
	return text, disk.IgnoreNotExist(err)
}
