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
