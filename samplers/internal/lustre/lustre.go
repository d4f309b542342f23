// Package lustre samples Lustre clients, servers and LNet.
//
// Lustre has moved its files between procfs, sysfs and debugfs over the years,
// and vendors move them at other times, so each is looked for in all three and
// the version is ignored.
//
// No file stays open between reads. An open debugfs file keeps the Lustre
// modules from unloading, and before Linux 4.7 it outlives the memory behind it.
package lustre

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{client(), osc(), ost(), mdt(), jobs(), lnet()}
}

const (
	procRoot  = "proc/fs/lustre"
	sysRoot   = "sys/fs/lustre"
	debugRoot = "sys/kernel/debug/lustre"
)

// withoutLustre relies on the first of Lustre's modules, which makes these directories.
func withoutLustre(env source.Env) bool { return env.HasNone(sysRoot, procRoot) }

// tree finds Lustre's files. Each device has a directory, TYPE/NAME, in one or
// more of the roots.
type tree struct{ source.Env }

var roots = []string{procRoot, sysRoot, debugRoot}

// devices returns the sorted names of the devices of one type. A root that
// cannot be listed is passed over: debugfs is closed to most users whether or
// not there is Lustre, and every device shows in another root too.
func (t tree) devices(deviceType string) []string {
	var names []string
	for _, root := range roots {
		entries, _ := os.ReadDir(t.Path(root, deviceType))
		for _, entry := range entries {
			if !entry.Type().IsRegular() {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// find returns a device's file from the first root that has it, or nil.
func (t tree) find(deviceType, device, name string) *file {
	for _, root := range roots {
		if path := t.Path(root, deviceType, device, name); source.Exists(path) {
			return newFile(path)
		}
	}
	return nil
}

// hidden says why a device that sysfs shows has no such file in any root. It
// returns nil if sysfs does not show the device.
func (t tree) hidden(deviceType, device, name string) error {
	if !source.Exists(t.Path(sysRoot, deviceType, device)) {
		return nil
	}
	return debugfsError(t.Path(debugRoot, deviceType, device, name))
}

// debugfsError explains why a file that should be in debugfs is out of sight.
func debugfsError(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrPermission) {
		return source.Blocked(fmt.Errorf("%s is in debugfs, which is closed to this user", path), source.FixReadAccess)
	}
	return source.Blocked(fmt.Errorf("%s is missing: Lustre keeps it in debugfs", path),
		"mount -t debugfs none /sys/kernel/debug (systemd: systemctl start sys-kernel-debug.mount)")
}

// file is a source.File that is closed after each read, and whose denials come
// with their fix.
type file struct {
	*source.File
	// failed is set if the last read failed, so the file may have moved.
	failed bool
	// blocked explains denial, and is kept so as not to allocate on each tick.
	denial, blocked error
}

func newFile(path string) *file { return &file{File: source.NewFile(path)} }

// needsFinding reports whether the file, which may be nil, should be looked for again.
func (f *file) needsFinding() bool { return f == nil || f.failed }

func (f *file) stream(buf []byte, consume func(lines []byte) bool) error {
	defer f.Close()
	return f.explain(f.Stream(buf, consume))
}

func (f *file) line() ([]byte, error) {
	defer f.Close()
	line, err := f.ReadLine()
	return line, f.explain(err)
}

// checkAccess returns an error only if the file is denied to us.
func (f *file) checkAccess() error {
	opened, err := source.OpenFile(f.Path())
	if err == nil {
		opened.Close()
	}
	if blocked, ok := errors.AsType[*source.BlockedError](err); ok {
		return f.explain(blocked.Cause)
	}
	return nil
}

func (f *file) explain(err error) error {
	f.failed = err != nil
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if !errors.Is(err, f.denial) {
		f.denial, f.blocked = err, explainDenial(f.Path(), err)
	}
	return f.blocked
}

func explainDenial(path string, err error) error {
	switch {
	case !strings.Contains(path, "sys/kernel/debug/"):
		return source.Classify(err)
	case errors.Is(err, unix.EPERM):
		return source.Blocked(fmt.Errorf("kernel lockdown closes debugfs, even to root: %w", err),
			"boot without lockdown= and with Secure Boot off (see /sys/kernel/security/lockdown)")
	}
	return source.Blocked(fmt.Errorf("debugfs is closed to this user: %w", err), source.FixReadAccess)
}
