// Package provided declares the sets whose rows come from the daemon itself.
// They have no Open, and are configured and documented like the rest.
package provided

import (
	"strobe/internal/appset"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers.
func Definitions() []source.Definition {
	return []source.Definition{{
		Name: appset.Schema.Set, Metrics: appset.Schema.Metrics, NeverBlocks: true, Pushed: true,
		Help:     "What applications publish through a client library or `strobe publish`.",
		Instance: "a name and its tags: `residual{rank=3,solver=cg}`",
	}}
}
