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
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{client(), osc(), ost(), mdt(), jobs(), lnet()}
}
