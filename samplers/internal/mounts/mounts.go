// Package mounts samples mounted file systems: their capacity, and the traffic
// of NFS.
package mounts

import (
	"errors"

	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{nfs(), nfsRPC(), filesystem()}
}

var errMalformed = errors.New("unexpected content")
