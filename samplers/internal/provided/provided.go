// Package provided declares the sets whose rows come from the daemon itself.
// They have no Open, and are configured and documented like the rest.
package provided

import (
	"strobe/metric/appset"
	"strobe/metric/selfset"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers.
func Definitions() []source.Definition {
	return []source.Definition{{
		Name: appset.Schema.Set, Metrics: appset.Schema.Metrics, NeverBlocks: true, Pushed: true,
		Help:     "What applications publish through a client library or `strobe publish`.",
		Instance: "a name and its tags: `residual{rank=3,solver=cg}`",
	}, {
		Name: selfset.Node.Set, Metrics: selfset.Node.Metrics, NeverBlocks: true, MinInterval: selfset.Every, Eager: true,
		Help: "The daemon's report on itself.",
	}, {
		Name: selfset.Samplers.Set, Metrics: selfset.Samplers.Metrics, NeverBlocks: true, MinInterval: selfset.Every, Eager: true,
		Help: "The daemon's report on each sampler whose source the host has.", Instance: "the sampler",
	}}
}
