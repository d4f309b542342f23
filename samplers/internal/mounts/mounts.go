// Package mounts samples mounted file systems: their capacity, and the traffic
// of NFS.
package mounts

import (
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{nfs(), nfsRPC(), filesystem()}
}
